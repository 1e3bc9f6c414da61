"""The launcher is invisible: CMD's status, signals and descriptors are as without it."""

import importlib.metadata
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from rigs import JITSTASH, PREFIX, PYTHON

RUN = (JITSTASH, "run", "--")
PUT = "import jitstash, os, signal, sys; jitstash.Cache('lib').put(b'k', b'v', label='kept')\n"

# Real-time signals queue, and the rest are taken as they come, so a second delivery shows.
COUNTER = """
import os, signal, sys
wanted = {int(sys.argv[1])}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), flush=True)
count = 1 if signal.sigtimedwait(wanted, 60) else 0
while signal.sigtimedwait(wanted, 0.5):
    count += 1
print("count", count)
"""


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def wait_for_witness(launcher):
    while len(children_of(launcher)) < 2:
        os.sched_yield()


@pytest.mark.parametrize("status", [0, 1, 42, 125, 255])
def test_the_exit_status_is_the_commands(site, status):
    assert site.call(*RUN, "sh", "-c", f"exit {status}", status=status).stderr == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV])
def test_death_by_signal_is_repeated(site, number):
    site.call(*RUN, "sh", "-c", f"ulimit -c 0; kill -{int(number)} $$", status=-number)


def test_a_command_that_cannot_run_gives_the_statuses_of_env(site):
    assert "no such file" in site.call(*RUN, "no-such-program", status=127).stderr
    assert "permission denied" in site.call(*RUN, site.write("plain", ""), status=126).stderr


@pytest.mark.parametrize(
    ("words", "variables", "message"),
    [
        (["--cache", "yes"], {}, "marked, all, none"),
        (["--pth", "/a"], {}, "--pth"),
        ([], {"JITSTASH_TIMEOUT": "soon"}, "JITSTASH_TIMEOUT"),
        ([], {"JITSTASH_SHAER": "none"}, "did you mean JITSTASH_SHARE?"),
    ],
)
def test_a_mistyped_setting_stops_the_run_before_it_starts(site, words, variables, message):
    result = site.call(JITSTASH, "run", *words, "--", "echo", "ran", env=variables, status=125)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("separator", [["--"], []])
def test_the_commands_words_arrive_as_they_are(site, separator):
    words = ["-v", "--", "--help", "", "[a,b]", "++", "ls", "two words", "--path=x"]
    result = site.call(JITSTASH, "run", *separator, "printf", "<%s>", *words)
    assert result.stdout == "".join(f"<{word}>" for word in words)


def test_stdin_and_inherited_descriptors_are_the_commands_alone(site):
    reader, writer = os.pipe()
    code = f"import os; os.write({writer}, b'hello'); os.close({writer}); print(input())"
    with site.start(*RUN, PYTHON, "-c", code, pass_fds=[writer]) as process:
        os.close(writer)
        with open(reader, "rb") as pipe:
            assert pipe.read() == b"hello"  # The end comes while the command still runs.
        assert process.communicate("typed\n")[0] == "typed\n"


def test_ignored_and_blocked_signals_and_open_files_are_as_without_the_launcher(site):
    def arrange():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})

    for command in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        expected = site.call(*command, preexec_fn=arrange).stdout
        assert site.call(*RUN, *command, preexec_fn=arrange).stdout == expected


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN])
@pytest.mark.parametrize("target", ["launcher", "group", "every process"])
def test_a_signal_arrives_once(site, number, target):
    with site.start(*RUN, PYTHON, "-c", COUNTER, int(number), start_new_session=True) as process:
        process.stdout.readline()
        wait_for_witness(process.pid)
        if target == "group":
            os.killpg(process.pid, number)
        else:
            others = children_of(process.pid) if target == "every process" else []
            for pid in (process.pid, *others):
                os.kill(pid, number)
        assert process.communicate()[0] == "count 1\n"


def test_ctrl_c_arrives_once(site):
    keyboard, terminal = pty.openpty()

    def take_terminal():
        os.close(os.open(os.ttyname(terminal), os.O_RDWR))

    options = {"stdin": terminal, "start_new_session": True, "preexec_fn": take_terminal}
    with site.start(*RUN, PYTHON, "-c", COUNTER, int(signal.SIGINT), **options) as process:
        process.stdout.readline()
        wait_for_witness(process.pid)
        os.write(keyboard, b"\x03")
        assert process.communicate()[0] == "count 1\n"
    os.close(keyboard)
    os.close(terminal)


def test_a_stopped_command_stops_the_launcher_and_both_go_on(site):
    command = (*RUN, "sh", "-c", "echo up; read line; echo $line")
    with site.start(*command, preexec_fn=os.setpgrp) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        process.send_signal(signal.SIGCONT)
        assert process.communicate("on\n")[0] == "on\n"


def test_nothing_outlives_a_killed_launcher(site):
    with site.start(*RUN, "sh", "-c", "echo up; exec sleep 600") as process:
        process.stdout.readline()
        process.kill()
        assert process.communicate(timeout=60) == ("", "")  # Nobody holds the pipes any more.


def test_a_killed_python_still_publishes(site):
    result = site.python("-c", PUT + "os.kill(os.getpid(), 9)", status=-9)
    assert site.labels() == ["kept"]
    assert (result.report["exit_status"], result.report["published"]) == (137, 1)


def test_sigterm_publishes_while_the_command_still_runs(site):
    code = PUT + "signal.signal(15, signal.SIG_IGN); print(flush=True); input()"
    with site.start(*RUN, PYTHON, "-c", code) as process:
        process.stdout.readline()
        process.terminate()
        while not site.packs():
            assert process.poll() is None
        process.communicate("\n")
    assert site.labels() == ["kept"]


def test_the_last_launcher_of_a_step_publishes_for_all(site):
    code = "import jitstash, sys; jitstash.Cache('lib').put(sys.argv[1].encode(), b''); input('>')"
    step = {"node": "one", "env": {"SLURM_JOB_ID": 1, "SLURM_STEP_ID": 0}}
    ranks = [site.start(*RUN, PYTHON, "-c", code, rank, **step) for rank in range(3)]
    assert [rank.stdout.read(1) for rank in ranks] == [">"] * 3
    for rank in ranks:
        assert site.packs() == []
        rank.communicate("\n")
    assert (len(site.packs()), len(site.labels())) == (1, 3)


def test_verbose_prints_one_line_and_the_report_has_the_rank(site):
    code = "import jitstash; jitstash.Cache('lib').get_or_compute(b'k', bytes, label='x')"
    command = (JITSTASH, "run", "-v", "--report", "new/%r.json", "--", PYTHON, "-c", code)
    assert site.call(*command).stderr == "jitstash: 0 hits, 1 compile (0.0 s), 0.0 s saved\n"
    warm = site.call(*command, env={"PMI_RANK": 3})
    assert warm.stderr == "jitstash: 1 hit, 0 compiles, 0.0 s saved\n"
    assert json.loads((site.app / "new/0.json").read_text())["compiled"][0]["label"] == "x"
    assert json.loads((site.app / "new/3.json").read_text())["namespaces"]["lib"]["hits"] == 1


def test_without_a_node_directory_the_command_runs_with_one_warning(site):
    blocked = {"JITSTASH_LOCAL_DIR": site.write("file", "") / "below"}
    result = site.call(*RUN, PYTHON, "-c", PUT + "print('ran')", env=blocked)
    assert result.stdout == "ran\n"
    assert result.stderr.count("JITSTASH_LOCAL_DIR") == 1


def test_a_relative_path_survives_chdir_and_nesting(site):
    code = "import os; os.chdir('/')\n" + PUT
    site.call(JITSTASH, "run", "--path", "my tier", "--", *RUN, PYTHON, "-c", code)
    assert site.labels(site.app / "my tier") == ["kept"]


@pytest.mark.parametrize("launcher_first", [True, False])
def test_mpi_works_inside_and_outside(site, launcher_first):
    code = PUT + (
        "from mpi4py import MPI\n"
        "total = MPI.COMM_WORLD.allreduce(MPI.COMM_WORLD.rank + 1)\n"
        "MPI.COMM_WORLD.rank or print(total)"
    )
    mpiexec = (PREFIX / "bin/mpiexec", "-n", "2")
    words = (*RUN, *mpiexec) if launcher_first else (*mpiexec, *RUN)
    assert site.call(*words, PYTHON, "-c", code).stdout == "3\n"
    assert len(site.packs()) == 1


def test_help_has_examples_and_the_versions_agree(site):
    for command in ([], ["run"], ["env"], ["ls"]):
        assert "Examples:" in site.call(JITSTASH, *command, "--help").stdout
    version = site.call(PYTHON, "-c", "import jitstash; print(jitstash.__version__)").stdout
    assert subprocess.check_output([JITSTASH, "--version"], text=True) == f"jitstash {version}"
    assert importlib.metadata.version("jitstash") == version.strip()
