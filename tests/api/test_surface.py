"""What released programs and stored data rely on. These lists may grow, and never shrink."""

import json
import os
import re
import shutil

import pytest
from rigs import JITSTASH, PREFIX, PROJECT, PYTHON

SETTINGS = """--path --write --create --local-dir --cache --share --trust --stage --imports
    --max-size --local-max-size --timeout --on-miss --report --log --memory-limit --max-handles
    --config"""
# Each command's help shows these. One that shows a setting accepts all of them.
COMMANDS = {
    "run": f"--verbose {SETTINGS}",
    "env": f"--shell {SETTINGS}",
    "broadcast": "--verbose --via --path --trust --local-dir --local-max-size --timeout --config",
    "init": "--shared --group",
    "promote": "--from-user --json --config",
    "export": "--output --from-user --json --config",
    "gc": """--older-than --usage-from --dry-run --force --json --path --write --max-size --timeout
        --config""",
    "clear": "--framework --label --user --dry-run --json --path --write --config",
    "verify": "--repair --json --path --write --config",
    "ls": "--json --path --trust --timeout --config",
    "stats": "--usage-from --since --all-users --html --json --path --timeout --config",
    "explain": "--job --list --json --path --trust --timeout --config",
    "config": f"--json {SETTINGS}",
    "doctor": """--json --path --write --local-dir --cache --share --trust --timeout --memory-limit
        --config""",
    "selftest": "--json --python --path --local-dir --config",
}
PYTHON_SURFACE = {
    "enable": "**settings",
    "stats": "",
    "cpu_key": "",
    "Cache": "name",
    "Cache.get": "self key",
    "Cache.put": "self key value label",
    "Cache.get_or_compute": "self key compile label",
    "MemoryCache": "name limit getsizeof",
    "set_memory_limit": "limit",
    "memory_limit": "",
    "memory_usage": "",
    "cloudvolume.open": "path lru_bytes **options",
    "mpi.preload": "comm",
}
C_FUNCTIONS = (
    "open close get put get_or_compute free last_error put_with_label get_or_compute_with_label "
    "cpu_key"
)


def complete(site, *words):
    script = f"""source {PREFIX}/share/bash-completion/completions/jitstash
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _jitstash "$1"; echo "${{COMPREPLY[@]}}" """
    return set(site.call("bash", "-c", script, "bash", JITSTASH, *words).stdout.split())


def words_in(roff):
    return set(re.findall(r"[\w-]+", re.sub(r"\\f[BIRP]", " ", roff).replace("\\-", "-")))


def test_the_commands_and_their_options_are_completed_and_documented(site):
    assert complete(site, "") == {*COMMANDS, "help", "--help", "--version"}
    assert complete(site, "run", "--cache", "=", "a") == {"all"}
    man_page = (PREFIX / "share/man/man1/jitstash.1").read_text()
    # A command needs a paragraph of its own, since "run" is in many sentences.
    assert {*COMMANDS} - {*re.findall(r"^\.TP\n\.BR? (\w+)", man_page, re.MULTILINE)} == set()
    manual = "".join(page.read_text() for page in PROJECT.glob("docs/*.md"))
    for command, options in COMMANDS.items():
        assert complete(site, command, "--") == {"--help", *options.split()}
        assert {*options.split()} - words_in(man_page) == set()
        shown = site.call(JITSTASH, "help", command).stdout
        assert shown == site.call(JITSTASH, command, "--help").stdout
        assert {*re.findall(r"^  (?:-\w,)?(--[\w-]+)", shown, re.MULTILINE)} == {
            "--help",
            *options.split(),
        }
    keys = {flag[2:].replace("-", "_") for flag in SETTINGS.split()}
    assert {key for key in keys if f"`{key}`" not in manual} == set()


def test_a_command_accepts_the_settings_that_its_help_leaves_out(site):
    for command in ("ls", "stats", "explain"):
        site.call(JITSTASH, command, "--max-handles", "5", "--local-dir", site.root / "node")


# It types a line into an interactive zsh, presses Tab, and prints what the line has become.
ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u -D"
zpty -w shell 'show() { print -r -- "<$BUFFER>" >> lines; BUFFER=; }; zle -N show; bindkey ^G show'
for line in $@[2,-1]; do zpty -w -n shell $line$'\t\a'; done
zpty -w shell exit
while zpty -r shell unused; do :; done
"""


@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed")
def test_zsh_completes(site):
    site.write("a-tier/file", "")
    lines = {
        "jitstash cle": "jitstash clear ",
        "jitstash gc --older": "jitstash gc --older-than ",
        "jitstash run --cache a": "jitstash run --cache all ",
        "jitstash run --share=no": "jitstash run --share=none ",
        "jitstash run --trust us": "jitstash run --trust user:",
        "jitstash clear --user roo": "jitstash clear --user root ",
        "jitstash verify a-t": "jitstash verify a-tier/",
        "jitstash run -v -- jitstash expl": "jitstash run -v -- jitstash explain ",
    }
    env = {"PATH": f"{PREFIX}/bin:{os.environ['PATH']}", "TERM": "dumb"}
    functions = PREFIX / "share/zsh/site-functions"
    site.call("zsh", "-f", "-c", ZSH, "zsh", functions, *lines, env=env, timeout=60, status=None)
    assert (site.app / "lines").read_text().splitlines() == [f"<{one}>" for one in lines.values()]


def test_the_python_interface(site):
    code = f"""
import inspect, jitstash, json, operator
def parameters(name):
    found = inspect.signature(operator.attrgetter(name)(jitstash)).parameters.values()
    return " ".join("**" * (one.kind == one.VAR_KEYWORD) + one.name for one in found)
print(json.dumps([jitstash.__all__, {{name: parameters(name) for name in {[*PYTHON_SURFACE]}}}]))
"""
    exported, signatures = json.loads(site.call(PYTHON, "-c", code).stdout)
    assert signatures == PYTHON_SURFACE
    assert set(exported) == {name for name in PYTHON_SURFACE if "." not in name}


def test_the_c_interface(site):
    symbols = site.call("nm", "-D", "--defined-only", PREFIX / "lib/libjitstash.so").stdout
    assert set(re.findall(r" jitstash_(\w+)", symbols)) == set(C_FUNCTIONS.split())


def test_the_reports_fields(site):
    totals = "hits compiles uncacheable published seconds_saved seconds_compiling"
    totals += " unmarked seconds_unmarked"
    fields = f"version exit_status {totals} namespaces compiled memory warnings"
    assert list(site.run("true").report) == fields.split()


@pytest.mark.parametrize("sample", ["format-1", "format-1.jitstash"])
def test_stored_data_of_format_1_opens_whole(site, sample):
    source, tier = PROJECT / "tests/data" / sample, site.root / sample
    (shutil.copytree if source.is_dir() else shutil.copy)(source, tier)
    site.call("chmod", "-R", "go-w", tier)
    verified = site.json("verify", tier)
    assert (verified["entries"], verified["damaged"], verified["skipped"]) == (2, [], [])
    code = "import jitstash; print(jitstash.Cache('demo').get(b'key'))"
    reading = {"JITSTASH_PATH": tier, "JITSTASH_SHARE": "read"}
    assert site.python("-c", code, env=reading).stdout == "b'value'\n"


def test_a_usage_record_of_format_1_opens_whole(site):
    ledger = site.tier / "v1/1001/.usage"
    ledger.mkdir(parents=True)
    shutil.copy(PROJECT / "tests/data/format-1.usage", ledger / f"{'0' * 32}.usage")
    stats = site.json("stats", "--all-users")
    assert (stats["jobs"], stats["hits"], stats["compiles"], stats["skipped"]) == (2, 1, 2, [])
    assert {miss["label"] for miss in stats["costliest_misses"]} == {"a", "b"}
