"""The simulated cluster behaves as docs/testing.md says, so that the other tests mean something."""

import contextlib
import os
import shutil
import signal
import subprocess
import textwrap
import time
from pathlib import Path

import pytest
from rigs import PYTHON, Cluster, clean_environment

# Each rank's script starts with this. Ranks meet in a directory outside the simulated mounts.
PRELUDE = f"""
import ctypes, errno, fcntl, json, os, signal, subprocess, sys, threading, time
from pathlib import Path
root, rank = Path(os.environ["SCRATCH"]).parents[1], int(os.environ["SLURM_PROCID"])
os.chdir(root / "shared")
def post(name): (root / "meet" / name).touch()
def wait(name):
    while not (root / "meet" / name).exists(): time.sleep(0.01)
def attempt(action, *arguments):
    try: action(*arguments)
    except OSError as error: return errno.errorcode[error.errno]
    return "ok"
def set_faults(*faults):
    subprocess.check_call([sys.executable, "{Cluster.PROGRAM}", "fault", "--root", root, *faults])
def say(*values): print(json.dumps(values))
def put(path, text="x"): Path(path).write_text(text)
def get(path): return Path(path).read_text()
"""


class Jobs:
    """Runs scripts as root, with the simulation's flags given as one string."""

    def __init__(self, cluster):
        self.cluster, self.root = cluster, cluster.root
        self.scratch, self.meet = cluster.server / "scratch", cluster.root / "meet"

    def _python(self, script):
        shutil.rmtree(self.meet, ignore_errors=True)
        self.meet.mkdir()
        return PYTHON, "-ISc", PRELUDE + textwrap.dedent(script)

    def python(self, script, flags="", **options):
        flags = ["--timeout", 120, *flags.split()]
        return self.cluster.job(*self._python(script), flags=flags, uid=0, **options)

    def answers(self, script, flags="", **options):
        report = self.python(script, flags, **options)
        assert report["ok"], report["ranks"]
        return [rank["json"] for rank in report["ranks"]]

    def shell(self, script, flags="", uid=0, **options):
        return self.cluster.job("sh", "-c", script, flags=flags.split(), uid=uid, **options)

    def lines(self, script, flags="", **options):
        return [rank["last_line"] for rank in self.shell(script, flags, **options)["ranks"]]

    def start(self, script, flags=""):
        words = [PYTHON, Cluster.PROGRAM, "run", "--root", self.root, *flags.split(), "--"]
        return subprocess.Popen([*words, *self._python(script)], env=clean_environment())

    def processes_on_nodes(self):
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if bytes(self.root) in (process / "mountinfo").read_bytes():
                    found.append(process.name)
        return found


@pytest.fixture
def jobs(cluster):
    jobs = Jobs(cluster)
    yield jobs
    assert jobs.processes_on_nodes() == []
    assert str(cluster.root) not in Path("/proc/self/mounts").read_text()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_each_rank_knows_its_place_and_has_its_exit_code_reported(jobs):
    script = "echo $WHO $SLURM_LOCALID $SLURM_NTASKS $(uname -n); exit $SLURM_NODEID"
    report = jobs.shell(script, "--parallel 1", nodes=2, ranks=2, WHO="r$SLURM_PROCID")
    assert not report["ok"]
    assert report["exit_codes"] == [0, 0, 1, 1]
    assert report["ranks"][3]["last_line"] == "r3 1 4 node1"


def test_a_nodes_storage_is_private_and_fresh_while_shared_files_stay(jobs):
    note = 'echo $SLURM_NODEID >> "$JITSTASH_LOCAL_DIR/n"; echo $(cat "$JITSTASH_LOCAL_DIR/n")'
    assert jobs.lines(note + '; echo a > "$HOME/f"', nodes=2) == ["0", "1"]
    assert jobs.lines(note, "--keep-local", nodes=2) == ["0 0", "1 1"]
    assert jobs.lines(note, nodes=2) == ["0", "1"]
    assert jobs.lines('cat "$HOME/f"') == ["a"]


def test_common_is_read_only_and_each_area_is_a_file_system(jobs):
    script = """
        put("scratch/a")
        say(attempt(put, "common/a"), os.access("common", os.W_OK),
            attempt(os.rename, "scratch/a", "home/a"))
    """
    assert jobs.answers(script) == [["EROFS", False, "EXDEV"]]
    assert jobs.answers(script, "--login") == [["ok", True, "EXDEV"]]


def test_the_counts_are_exact(jobs):
    (jobs.scratch / "a").write_text("12345")
    script = """
        for _ in range(3): get("scratch/a"); os.stat("scratch/a"); os.path.exists("scratch/b")
        put("home/0/c", "abc"); os.makedirs("home/0/d", exist_ok=True)
    """
    report = jobs.python(script, "--parallel 1", nodes=2)
    for node in report["nodes"]:
        assert node["areas"]["scratch"]["operations"] == {"lookup": 2, "open": 3, "read": 1}
        assert node["areas"]["scratch"]["metadata"] == 5
    assert report["home"] == {"files": 1, "dirs": 1, "bytes": 6}


def test_a_listing_costs_one_operation_for_128_entries_and_brings_their_attributes(jobs):
    for number in range(1000):
        (jobs.scratch / f"{number:060}").touch()
    report = jobs.python('say(len({entry.stat().st_ino for entry in os.scandir("scratch")}))')
    assert report["ranks"][0]["json"] == [1000]
    assert report["areas"]["scratch"]["operations"] == {"opendir": 1, "readdir": 8}


def test_cached_attributes_and_names_go_stale_but_an_open_and_a_listing_are_fresh(jobs):
    for name in ("grows", "replaced"):
        (jobs.scratch / name).write_text("old")
    (jobs.scratch / "d").mkdir()
    script = """
        if rank == 0:
            get("scratch/grows"), get("scratch/replaced"), os.path.exists("scratch/d/new")
            post("cached"); wait("changed")
            say(os.stat("scratch/grows").st_size, get("scratch/grows"), get("scratch/replaced"),
                os.path.exists("scratch/d/new"), os.listdir("scratch/d"), get("scratch/d/new"))
        else:
            wait("cached")
            put("scratch/grows", "longer"); put("scratch/d/new"); put("scratch/t", "new")
            os.rename("scratch/t", "scratch/replaced"); post("changed")
    """
    assert jobs.answers(script, nodes=2)[0] == [3, "longer", "new", False, ["new"], "x"]


def test_a_race_has_one_winner_and_readers_see_whole_files(jobs):
    script = """
        won = whole = 0
        for number in range(100):
            os.makedirs(f"scratch/{number}/d", exist_ok=True)
            won += attempt(open, f"scratch/{number}/d/once", "x") == "ok"
            put(f"scratch/t{rank}", str(rank) * 5000)
            try:
                os.rename(f"scratch/t{rank}", "scratch/f")
                text = get("scratch/f")
            except OSError as error:
                assert error.errno == errno.ESTALE
            else:
                assert text == text[0] * 5000
                whole += 1
        say(won, whole)
    """
    won, whole = map(sum, zip(*jobs.answers(script, nodes=2, ranks=2), strict=True))
    assert won == 100
    assert whole > 0


def test_owners_groups_and_the_sticky_bit_bind(jobs):
    team = jobs.scratch / "team"
    team.mkdir()
    os.chown(team, 0, 2000)
    team.chmod(0o2770)
    jobs.shell('cd "$SCRATCH"; echo a > mine; echo a > team/ours', "--group 2000", uid=1001)
    made = [(jobs.scratch / name).stat() for name in ("mine", "team/ours")]
    assert [(status.st_uid, status.st_gid) for status in made] == [(1001, 1001), (1001, 2000)]
    script = """cd "$SCRATCH"
        for command in "cat mine" "rm -f mine" "mv mine m" "tee mine" "ls team" "chmod 666 mine" \
            "ls ../home/1001"; do $command >&2 && printf y || printf n; done"""
    assert jobs.lines(script, uid=1002) == ["ynnnnnn"]


def test_of_a_closed_directory_a_user_sees_only_what_is_exposed(jobs):
    closed = jobs.root / "closed"
    for name in ("shown", "hidden"):
        (closed / name).mkdir(parents=True)
        (closed / name / "file").write_text(name)
    closed.chmod(0o700)
    script = f"cat {closed}/shown/file {closed}/hidden/file"
    assert jobs.lines(script, uid=1001) == [""]
    assert jobs.lines(script, f"--expose {closed}/shown", uid=1001) == ["shown"]
    assert closed.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("faults", "expected"), [([], ["ok"] + ["EAGAIN"] * 3), (["no-lock"], ["ENOLCK"] * 4)]
)
def test_a_lock_binds_all_nodes_unless_there_are_none(jobs, faults, expected):
    script = """
        files = [open(f"scratch/{name}", "a") for name in "ab"]
        if rank: wait("held")
        how = fcntl.LOCK_EX | fcntl.LOCK_NB
        say(attempt(fcntl.lockf, files[0], how), attempt(fcntl.flock, files[1], how))
        if rank: post(f"tried{rank}")
        else: post("held"); [wait(f"tried{other}") for other in (1, 2, 3)]
    """
    answers = jobs.answers(script, nodes=2, ranks=2, faults=faults)
    assert answers == [[outcome, outcome] for outcome in expected]


def test_locks_guard_a_counter_across_nodes(jobs):
    (jobs.scratch / "n").write_text("0")
    script = """
        for _ in range(25):
            with open("scratch/n", "r+") as file:
                fcntl.lockf(file, fcntl.LOCK_EX)
                count = int(file.read()); file.seek(0); file.write(str(count + 1)); file.flush()
    """
    jobs.answers(script, "--latency-ms 0.5", nodes=2, ranks=2)
    assert (jobs.scratch / "n").read_text() == "100"


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("no-lock", "ok ok ok ok EINVAL"),
        ("erofs", "ok EROFS"),
        ("eio", "EIO EIO"),
        ("eio-data", "EIO ok EIO ok EINVAL"),
        ("quota", "ok ok EDQUOT ok EINVAL"),
        ("quota-close", "ok ok ok EDQUOT EINVAL"),
        ("quota-files", "ok EDQUOT"),
    ],
)
def test_a_fault_strikes_its_operations_in_its_area(jobs, fault, expected):
    (jobs.scratch / "old").write_text("x")
    script = """
        put("home/unaffected")
        def rename_without_replacing(old, new):
            if ctypes.CDLL(None, use_errno=True).renameat2(-100, old, -100, new, 1):
                raise OSError(ctypes.get_errno(), "")
        steps = [attempt(get, "scratch/old"), attempt(open, "scratch/new", "w")]
        if steps[1] == "ok":
            file = os.open("scratch/new", os.O_WRONLY)
            steps += [attempt(os.write, file, b"abc"), attempt(os.close, file),
                      attempt(rename_without_replacing, b"scratch/new", b"scratch/renamed")]
        say(*steps)
    """
    assert jobs.answers(script, faults=[f"{fault}:scratch"]) == [expected.split()]


def test_an_open_file_is_stale_only_if_another_node_deleted_it(jobs):
    script = """
        if rank == 0:
            put("scratch/theirs"); put("scratch/mine")
            files = [os.open(f"scratch/{name}", os.O_RDONLY) for name in ("theirs", "mine")]
            os.unlink("scratch/mine"); post("open"); wait("gone")
            say(*[attempt(os.read, file, 1) for file in files])
        else:
            wait("open"); os.unlink("scratch/theirs"); post("gone")
    """
    assert jobs.answers(script, nodes=2)[0] == ["ESTALE", "ok"]


def test_a_fault_can_begin_during_a_job_and_on_one_node(jobs):
    script = """
        before = attempt(put, "scratch/a"); post(f"before{rank}")
        if rank == 0: wait("before1"); set_faults("erofs@1"); post("set")
        wait("set"); say(before, attempt(put, "scratch/a"))
    """
    assert jobs.answers(script, nodes=2) == [["ok", "ok"], ["ok", "EROFS"]]


def test_a_hang_outlasts_a_handled_signal_and_ends_when_it_is_cleared(jobs):
    script = """
        signal.signal(signal.SIGUSR1, lambda *_: None)
        def signal_then_clear():
            time.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            time.sleep(0.2)
            post("clearing"); set_faults()
        os.chdir("/")
        threading.Thread(target=signal_then_clear).start()
        status = ctypes.CDLL(None).mkdir(bytes(root / "shared/scratch/d"), 0o755)
        say(status, (root / "meet/clearing").exists())
    """
    assert jobs.answers(script, faults=["hang:scratch"]) == [[0, True]]


def test_a_process_that_hangs_can_be_killed_or_exit(jobs):
    script = """
        children = []
        for name in "ab":
            children.append(subprocess.Popen(["cat", f"scratch/{name}"])); time.sleep(0.3)
        put("home/works")
        for child in reversed(children): child.terminate(); child.wait()
        threading.Thread(target=get, args=["scratch/c"], daemon=True).start(); time.sleep(0.3)
        say(*[child.returncode for child in children])
    """
    assert jobs.answers(script, "--timeout 60", faults=["hang:scratch"]) == [[-15, -15]]


def test_the_timeout_ends_a_rank_that_waits_behind_its_hung_child(jobs):
    script = 'mkdir "$SCRATCH/a" & sleep 0.3; exec mkdir "$SCRATCH/b"'
    report = jobs.shell(script, "--timeout 1", ranks=2, faults=["hang"])
    assert report["timed_out"]
    assert report["exit_codes"] == [-9, -9]
    assert [*jobs.scratch.iterdir()] == []


def test_processes_that_outlive_their_ranks_are_killed_and_counted(jobs):
    report = jobs.shell("setsid sleep 1000 &", ranks=2)
    assert report["ok"]
    assert report["strays_killed"] == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["SIGINT", "SIGKILL"])
def test_a_simulation_that_is_killed_leaves_no_process(jobs, number):
    with jobs.start('post(str(rank)); get("home/a")', "--nodes 2 --fault hang") as simulation:
        wait_until(lambda: len([*jobs.meet.iterdir()]) == 2)
        assert jobs.processes_on_nodes() != []
        simulation.send_signal(number)
    wait_until(lambda: not jobs.processes_on_nodes())


def test_a_second_job_gets_other_nodes(jobs):
    with jobs.start('post("up"); wait("over")'):
        try:
            wait_until((jobs.meet / "up").exists)
            assert jobs.lines("uname -n") == ["node1"]
        finally:
            (jobs.meet / "over").touch()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fault eoi", "choose from"),
        ("--fault eio:scrach", "choose from"),
        ("--nodes 0", "at least 1"),
        ("--root /tmp", "under a temporary directory"),
    ],
)
def test_a_wrong_flag_is_refused(site, cluster, flags, message):
    command = (PYTHON, Cluster.PROGRAM, "run", "--root", cluster.root, *flags.split(), "true")
    assert message in site.call(*command, status=2).stderr
