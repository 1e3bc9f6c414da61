"""`--on-miss fail` passes only a run that was seen to be warm, and a report is this run's."""

import json
import os
import signal

import pytest
from rigs import CLIENT, JITSTASH, PYTHON, WITHOUT_HOOK

PROVE = (JITSTASH, "run", "--on-miss", "fail", "--")
NUMBA = "import numba\nnumba.njit(cache=True)(lambda x: x + 1)(1)"


@pytest.fixture
def warm(site):
    site.client("a")
    site.call(*PROVE, PYTHON, "-c", CLIENT, "a")
    return site


def test_an_entry_that_the_node_cannot_store_is_a_miss(warm):
    limited = ("sh", "-c", 'ulimit -f 4; exec "$@"', "sh")
    done = warm.call(*PROVE, *limited, PYTHON, "-c", CLIENT, "a", "cold:5000", status=123)
    assert "1 compile (cold)" in done.stderr


@pytest.mark.parametrize(
    "before_the_compile",
    [
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))",
        "import shutil; shutil.rmtree(os.environ['JITSTASH_LOCAL_DIR'])",
    ],
)
def test_a_compile_is_not_lost_with_the_journal(warm, before_the_compile):
    program = f"{CLIENT}\n{before_the_compile}\ncache.put(b'cold', b'value')"
    warm.call(*PROVE, PYTHON, "-c", program, "a", status=123)


@pytest.mark.parametrize(("python", "mode"), [(WITHOUT_HOOK, "marked"), ([PYTHON], "none")])
def test_a_run_that_was_not_seen_proves_nothing(site, python, mode):
    program = site.write("main.py", NUMBA)
    done = site.call(*PROVE, *python, program, env={"JITSTASH_CACHE": mode}, status=123)
    assert "nothing shows that the cache is warm" in done.stderr


def test_nor_does_one_that_was_seen_in_part(warm):
    script = f'{PYTHON} -c "$0" a && {" ".join(WITHOUT_HOOK)} {warm.write("main.py", NUMBA)}'
    assert "numba compiled" in warm.call(*PROVE, "sh", "-c", script, CLIENT, status=123).stderr


@pytest.mark.parametrize("setting", ["JITSTASH_SHARE=read", "JITSTASH_CACHE=none"])
def test_nor_one_with_a_step_under_other_settings(warm, setting):
    script = f'{PYTHON} -c "$0" a && {setting} {PYTHON} -c "$0" cold'
    done = warm.call(*PROVE, "sh", "-c", script, CLIENT, node="one", status=123)
    assert "other settings" in done.stderr
    assert not [*warm.root.glob("node-one/*/unseen*")]


def test_nor_one_whose_directory_cache_is_empty_or_the_users_own(warm):
    variables = {"JITSTASH_STAGE": "pocl"}
    warm.call(*PROVE, "true", env=variables, status=123)
    own = variables | {"POCL_CACHE_DIR": warm.root}
    warm.call(*PROVE, PYTHON, "-c", CLIENT, "a", env=own, status=123)


def test_nor_one_whose_adapter_has_failed(warm):
    program = f"{CLIENT}\njitstash._core.peek_or_lock = None\n{NUMBA}"
    warm.call(*PROVE, PYTHON, warm.write("main.py", program), "a", status=123)


def test_a_report_follows_the_commands_output_in_a_pipe_or_a_file(site):
    run = f"{JITSTASH} run --report"
    printed = site.call("sh", "-c", f"{run} /dev/stdout -- echo first").stdout
    site.call("sh", "-c", f"{run} /dev/stdout -- echo first > log")
    assert printed == (site.app / "log").read_text()
    assert json.loads(printed.removeprefix("first"))["exit_status"] == 0
    site.call("sh", "-c", f"ln -s /dev/stdout link; {run} link -- echo first >> log")
    assert 2 * printed == (site.app / "log").read_text()
    for script in (f"{run} /dev/fd/3 -- true 3>&1", f"{run} >(cat) -- true; wait $!"):
        assert json.loads(site.call("bash", "-c", script).stdout)["hits"] == 0


def test_a_report_goes_to_a_named_pipe(site):
    os.mkfifo(site.app / "pipe")
    script = f"cat pipe & {JITSTASH} run --report pipe -- true; wait"
    assert json.loads(site.call("sh", "-c", script).stdout)["hits"] == 0


def test_a_descriptor_that_was_not_inherited_gets_no_report(site):
    assert "bad file" in site.call(JITSTASH, "run", "--report", "/dev/fd/4", "true").stderr


@pytest.mark.parametrize("launcher", [(JITSTASH, "run", "-v", "--"), ()])
def test_with_no_node_directory_the_report_has_the_warning(site, launcher):
    report = site.write("report.json", "earlier")
    variables = {"JITSTASH_LOCAL_DIR": report / "x", "JITSTASH_REPORT": report}
    done = site.call(*launcher, PYTHON, "-c", CLIENT, "a", env=variables)
    assert "no node-local directory" in json.loads(report.read_text())["warnings"][0]
    assert ("0 hits" in done.stderr) == bool(launcher)


def test_a_launcher_that_is_killed_leaves_no_earlier_report(site):
    report = site.write("report.json", "earlier")
    command = (JITSTASH, "run", "--report", report, "sh", "-c", "kill -KILL $PPID")
    site.call(*command, status=-signal.SIGKILL)
    assert report.read_text() == ""


def test_a_second_try_does_not_pass_on_what_the_first_has_compiled(site):
    check = (
        JITSTASH,
        "run",
        "--share",
        "read",
        "--on-miss",
        "fail",
        "--",
        PYTHON,
        "-c",
        CLIENT,
        "a",
    )
    site.call(*check, node="a", status=123)
    assert "only on this node" in site.call(*check, node="a", status=123).stderr
    site.client("a")
    site.call(*check, node="a")
