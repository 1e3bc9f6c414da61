"""Settings as people type and save them, and unusual places to run in."""

import json
import os

import pytest
from rigs import CLIENT, JITSTASH, PYTHON

RUN = (JITSTASH, "run", "--")
APP = (PYTHON, "-c", CLIENT, "a")
FILE = 'path = ["{tier}"]\ncache = "all"\nmax_size = "1G"\n\n[framework.x]\nvariable = "X"\n'


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("path", "PATH").replace("max_size", "Max-Size"),
        lambda text: text.replace('"all"', '" ALL "').replace("1G", "1 gib"),
        lambda text: text.replace('"]', '//", ""]').replace("framework.x", "Framework.X"),
    ],
    ids=["BOM", "CRLF", "keys", "values", "slashes"],
)
def test_a_saved_file_reads_like_a_clean_one(site, save):
    (site.app / "site.toml").write_bytes(save(FILE.format(tier=site.tier)).encode())
    env = {"JITSTASH_CONFIG": "site.toml", "JITSTASH_PATH": "", "SCRATCH": site.root / "wrong"}
    script = '[ -d "$X" ] && exec "$@"'
    assert site.call(*RUN, "sh", "-c", script, "sh", *APP, env=env).stderr == ""
    assert site.labels() == ["a"]


@pytest.mark.parametrize("typed", ["{}/", " {} ", ":{}::", '"{}"', "{}\r"])
def test_a_typed_path_reads_like_a_clean_one(site, typed):
    site.client("a", env={"JITSTASH_PATH": typed.format(site.tier)})
    assert site.labels() == ["a"]


@pytest.mark.parametrize("launcher", [RUN, ()], ids=["run", "enable"])
def test_a_relative_path_with_awkward_text_survives_a_chdir(site, launcher):
    name = 'my "tier" é\'s 日本'
    code = "import os; os.chdir('/')\n" + CLIENT
    code = code if launcher else f"import jitstash; jitstash.enable(path={name!r})\n{code}"
    env = {"JITSTASH_PATH": name, "JITSTASH_LOCAL_DIR": f"{name} local"}
    assert site.call(*launcher, PYTHON, "-c", code, "a", env=env).stderr == ""
    assert site.labels(site.app / name) == ["a"]


@pytest.mark.parametrize(
    ("variables", "line", "message"),
    [
        ({"JITSTASH_PAHT": "/x"}, "", "did you mean JITSTASH_PATH?"),
        ({"JITSTASH_Trust": "everyone"}, "", "did you mean JITSTASH_TRUST?"),
        ({}, "max_sise = '1G'", 'did you mean "max_size"?'),
        ({}, "max_size = 5", "write 5G"),
        ({}, "cache =\u00a0'all'", "no-break spaces"),
        ({}, "path = é", "site.toml:1"),
        ({"JITSTASH_TRUST": "alice"}, "", "is not user:NAME"),
        ({"JITSTASH_TRUST": "user:no-such-user"}, "", "is no user on this machine"),
        ({"JITSTASH_CREATE": "group:"}, "", "is not private, shared or group:NAME"),
        ({"JITSTASH_MEMORY_LIMIT": "0.5"}, "", "25%"),
        ({"JITSTASH_ON_MISS": "error"}, "", "use one of compile, warn, fail"),
    ],
)
def test_a_mistake_is_named_before_the_command_starts(site, variables, line, message):
    env = variables | {"JITSTASH_CONFIG": site.write("site.toml", line)}
    result = site.call(*RUN, "echo", "ran", env=env, status=125)
    assert result.stdout == ""
    assert message in result.stderr


def test_it_runs_with_no_home_no_account_and_a_strict_umask(cluster):
    command = ("env", "-u", "HOME", "sh", "-c", 'umask 077; exec "$@"', "sh", *RUN, *APP)
    ranks = [cluster.job(*command, uid=54321)["ranks"][0] for _ in range(2)]
    assert [(rank["stdout"], rank["stderr"]) for rank in ranks] == [
        ("compiled: a\n", ""),
        ("compiled:\n", ""),
    ]


def test_it_runs_within_itself(site):
    site.run(*RUN, *APP)
    assert len(site.packs()) == 1
    inner = site.root / "inner"
    site.run(JITSTASH, "run", "--path", inner, "--report", "inner.json", "--", *APP)
    assert (site.labels(inner), json.loads((site.app / "inner.json").read_text())["compiles"]) == (
        ["a"],
        1,
    )
    hooks = site.run(*RUN, "printenv", "PYTHONPATH").stdout
    assert len(hooks.split(os.pathsep)) == 1


def test_an_inner_run_turns_on_what_an_outer_one_turned_off(site):
    show = ("sh", "-c", 'echo "$POCL_KERNEL_CACHE|$CUDA_CACHE_DISABLE"')
    outer = {"JITSTASH_CACHE": "none", "CUDA_CACHE_DISABLE": "1"}
    assert site.run(*show, env=outer).stdout == "0|1\n"
    assert site.run(JITSTASH, "run", "--cache", "all", "--", *show, env=outer).stdout == "|1\n"


def test_config_shows_each_setting_with_its_origin(site):
    file = site.write("site.toml", 'timeout = 3\ncache = "none"\nshare = "none"')
    env = {"JITSTASH_CONFIG": file, "JITSTASH_CACHE": "all", "JITSTASH_SHARE": "read"}
    env |= {"JITSTASH_PATH": "~/a:$WORK/b", "WORK": "/work", "JITSTASH_LIB": "the site's own"}
    settings = site.json("config", "--cache", "marked", env=env)["settings"]
    expected = {
        "cache": ("marked", "flag"),
        "share": ("read", "variable"),
        "timeout": ("3", "file"),
        "path": (f"{site.home}/a:/work/b", "variable"),
        "max_size": ("5 GiB", "default"),
        "report": (None, "default"),
    }
    assert {key: (settings[key]["value"], settings[key]["origin"]) for key in expected} == expected
    assert settings["timeout"]["source"] == f"{file}:1: timeout"
    rows = site.call(JITSTASH, "config", env=env).stdout.splitlines()[1:]
    assert [row.split()[0] for row in rows] == [*settings]

    (site.root / "local").mkdir()
    chosen = site.json("config", env={"JITSTASH_LOCAL_DIR": "", "TMPDIR": site.root / "local"})
    assert chosen["settings"]["local_dir"]["value"] == str(site.root / "local")
