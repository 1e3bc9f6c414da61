"""jitstash env and jitstash ls."""

import json
import shutil

import pytest
from rigs import JITSTASH, PYTHON

AWKWARD = '/tmp/it\'s "a" `b` [c] {d} !e \\f é;#/$SCRATCH'
SHOW = "printenv PYTHONPATH; printenv JITSTASH_PATH"
SHELLS = {
    "sh": ("sh", "-c", f". ./settings; {SHOW}"),
    "csh": ("tcsh", "-fc", f"source settings; {SHOW}"),
    "fish": ("fish", "--no-config", "-c", f"source settings; {SHOW}"),
}
# The languages of module files, with the commands that jitstash uses of them.
MODULES = {
    "lmod": (
        "lua5.4",
        "function setenv(_, v) print(v) end prepend_path = setenv append_path = setenv\n"
        "function help() end whatis = help dofile('settings')",
    ),
    "tcl": (
        "tclsh",
        "foreach name {setenv prepend-path append-path} {proc $name {n v} {puts $v}}\n"
        "proc module-whatis {text} {}; source settings",
    ),
}


def write_settings(site, shell, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    text = site.call(JITSTASH, "env", "--shell", shell, "--path", AWKWARD).stdout
    (site.app / "settings").write_text(text)
    assert "LOCAL_DIR" not in text


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("earlier", [None, "", "/a b:/c"])
def test_a_shell_reads_back_what_was_given(site, shell, earlier):
    write_settings(site, shell, SHELLS[shell][0])
    variables = {"LC_ALL": "C.UTF-8", "HOME": site.root}
    variables |= {} if earlier is None else {"PYTHONPATH": earlier}
    search_path, tiers = site.call(*SHELLS[shell], env=variables).stdout.splitlines()
    assert search_path.endswith("/_hook:/a b:/c" if earlier else "/_hook")
    assert tiers == AWKWARD


@pytest.mark.parametrize("shell", MODULES)
def test_a_module_file_holds_what_was_given(site, shell):
    program, script = MODULES[shell]
    write_settings(site, shell, program)
    hook, *values = site.call(program, stdin=script, env={"LC_ALL": "C.UTF-8"}).stdout.splitlines()
    assert hook.endswith("/_hook")
    assert AWKWARD in values


def test_ls_shows_entries_as_text_and_names_damage(site):
    code = "import jitstash; jitstash.Cache('my lib').put(b'k', b'value', label='a\\x1b[2Jb')"
    site.python("-c", code)
    table = site.call(JITSTASH, "ls").stdout
    assert "1 entry in 1 pack" in table
    assert "my lib" in table
    assert "a\\x1b[2Jb" in table

    pack = site.packs()[0]
    pack.write_bytes(pack.read_bytes().replace(b"value", b"VALUE"))
    tier = json.loads(site.call(JITSTASH, "ls", "--json").stdout)["tiers"][0]
    assert tier["entries"] == []
    assert tier["skipped"][0]["path"] == str(pack)


def test_ls_makes_nothing_and_fails_only_for_a_named_tier_that_is_missing(site):
    assert "0 entries" in site.call(JITSTASH, "ls").stdout
    assert "no such file" in site.call(JITSTASH, "ls", site.tier, status=1).stdout
    assert not site.tier.exists()


def test_env_gives_a_shell_the_cache_without_a_launcher(site):
    site.write("app.py", "import jitstash; jitstash.Cache('lib').put(b'k', b'v', label='kept')")
    script = f'eval "$("{JITSTASH}" env --path here --report r.json)"; cd /; "{PYTHON}" "$0"'
    site.call("sh", "-c", script, site.app / "app.py")
    assert site.labels(site.app / "here") == ["kept"]
    assert json.loads((site.app / "r.json").read_text())["published"] == 1


def test_the_usual_ways_to_ask_for_help_work(site):
    usage = site.call(JITSTASH, "--help").stdout
    assert [site.call(JITSTASH, *words).stdout for words in ((), ("help",))] == [usage] * 2
    assert 'did you mean "clear"' in site.call(JITSTASH, "help", "claer", status=125).stderr


def test_python_runs_the_command_as_a_module(site):
    ignored = ("grep", "SigIgn", "/proc/self/status")
    through_python = site.call(
        PYTHON, "-m", "jitstash", "run", "--", *ignored, env={"PATH": "/bin"}
    )
    assert through_python.stdout == site.call(*ignored).stdout
    site.call(PYTHON, "-m", "jitstash", "run", "--", "sh", "-c", "exit 7", status=7)


def test_gc_verify_and_clear_default_to_the_tier_that_jobs_write(site):
    site.client("seeded")
    site.call(JITSTASH, "promote", site.tier, site.root / "seed")
    path = {"JITSTASH_PATH": f"{site.root}/seed:{site.tier}"}
    for command in ("gc", "verify", "clear"):
        assert site.json(command, env=path)["path"] == str(site.tier)
    only_seed = {"JITSTASH_PATH": site.root / "seed"}
    assert "name the tier" in site.call(JITSTASH, "gc", env=only_seed, status=125).stderr
    assert site.labels(site.root / "seed") == ["seeded"]
    assert site.json("verify", env={"JITSTASH_PATH": site.root / "new"})["entries"] == 0
