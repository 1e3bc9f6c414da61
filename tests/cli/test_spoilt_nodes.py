"""One job cannot spoil a node or a site for the next, and a bad node costs only compiles."""

import os
import signal
import stat
import time
from pathlib import Path

import pytest
from kernel_rigs import needs, needs_pocl, printed
from rigs import CLIENT, JITSTASH, PYTHON, programs_of, unprivileged

RUN = (JITSTASH, "run", "--")
REMOVE_NODE = "import os, shutil; shutil.rmtree(os.environ['JITSTASH_LOCAL_DIR'])"


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def wait_until_stopped(pid):
    while Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "T":
        time.sleep(0.01)


@pytest.mark.parametrize("launcher_first", [True, False])
def test_a_launcher_that_was_suspended_and_resumed_ends_with_its_command(site, launcher_first):
    program = """
import os, signal, sys
signal.signal(signal.SIGTSTP, lambda *_: print("warned", flush=True))
print(os.getpid(), flush=True)
sys.exit(int(input()))"""
    # The kernel does not stop a process group that no shell could resume.
    with site.start(*RUN, PYTHON, "-c", program, preexec_fn=os.setpgrp) as launcher:
        try:
            both = [launcher.pid, int(launcher.stdout.readline())]
            launcher.send_signal(signal.SIGTSTP)
            assert launcher.stdout.readline() == "warned\n"
            for pid in both:
                os.kill(pid, signal.SIGSTOP)
                wait_until_stopped(pid)
            for pid in both if launcher_first else reversed(both):
                os.kill(pid, signal.SIGCONT)
                time.sleep(0.2)
            launcher.communicate("7\n", 60)
        finally:
            launcher.kill()
    assert launcher.returncode == 7


@pytest.mark.parametrize("umask", [0o177, 0o277, 0o477, 0o777])
def test_a_jobs_umask_does_not_reach_the_next(site, umask):
    command = (*unprivileged(), *RUN, PYTHON, "-c", CLIENT)
    assert site.call(*command, "a", node="one", umask=umask).stderr == ""
    for node in ("one", "two"):
        done = site.call(*command, "a", node, node=node)
        assert (done.stdout, done.stderr) == (f"compiled: {node}\n", "")


@needs_pocl
@needs("pyopencl")
def test_nor_through_what_its_framework_has_made(site):
    command = (*unprivileged(), *RUN, PYTHON, programs_of("opencl") / "opencl_fill.py")
    site.call(*command, node="one", umask=0o177, status=1)
    assert printed(site.call(*command, node="one"))["value"] == 140


def test_a_job_that_removes_its_scratch_directory_does_not_get_it_back(site):
    variables = {"JITSTASH_LOCAL_DIR": site.app / "scratch/node"}
    site.call(*RUN, "sh", "-c", f'{PYTHON} -c "$0" a; rm -r scratch', CLIENT, env=variables)
    assert not (site.app / "scratch").exists()


def test_a_node_directory_with_wrong_modes_is_mended(site):
    command = (*unprivileged(), *RUN, PYTHON, "-c", CLIENT)
    site.call(*command, "a", node="one")
    [own] = (site.root / "node-one").iterdir()
    for path in (*own.glob("*/locks"), *own.glob("*/spaces"), *own.iterdir(), own):
        path.chmod(0)
    assert site.call(*command, "b", node="one").stderr == ""
    assert site.labels() == ["a", "b"]


def test_parents_that_a_job_makes_are_open_to_the_sites_other_users(site):
    (common := site.root / "common").mkdir()
    common.chmod(0o1777)
    places = {"JITSTASH_LOCAL_DIR": common / "local/ada", "JITSTASH_PATH": common / "tiers/ada"}
    site.client("a", env=places | {"USER": "ada"}, umask=0o077)
    assert [mode_of(common / name) for name in ("local", "tiers")] == [0o1777, 0o1777]
    assert mode_of(common / "tiers/ada") == 0o700
    site.client("a", env={"JITSTASH_PATH": common / "project/cache"})
    assert mode_of(common / "project") == 0o700

    site.client("a", env={"JITSTASH_PATH": site.root / "lab/tier", "JITSTASH_CREATE": "shared"})
    assert mode_of(site.root / "lab") == 0o1777
    site.call(JITSTASH, "init", "--shared", common / "admin/tier")
    assert mode_of(common / "admin") == 0o755


@pytest.mark.parametrize("launcher", [(JITSTASH, "run", "-v", "--"), ()])
def test_a_node_directory_that_is_removed_and_made_again_by_a_framework_goes_on(site, launcher):
    program = f"""{CLIENT}
import glob
[subtree] = glob.glob(os.environ["JITSTASH_LOCAL_DIR"] + "/*/*")
{REMOVE_NODE}
os.makedirs(subtree + "/frameworks/tool")
cache.put(b"after", b"value", label="after")"""
    done = site.call(*launcher, PYTHON, "-c", program, "before", node="one", umask=0o002)
    assert not launcher or "2 compiles" in done.stderr
    assert site.labels() == ["after"]
    assert site.client("next", node="one") == ["next"]
    assert site.labels() == ["after", "next"]


@needs_pocl
@needs("pyopencl")
@pytest.mark.parametrize("before", ["program = cl.Program", "cl.Kernel("])
def test_pocl_outlives_its_directory(site, before):
    source = (programs_of("opencl") / "opencl_fill.py").read_text()
    main = site.write("main.py", source.replace(before, f"{REMOVE_NODE}; {before}"))
    assert printed(site.python(main))["value"] == 140


@needs_pocl
@needs("pyopencl")
@pytest.mark.parametrize("free", [0, 40])
def test_pocl_gets_another_directory_on_a_full_node(site, free):
    if site.call("unshare", "-m", "true", status=None).returncode != 0:
        pytest.skip("this machine allows no mount namespace")
    script = f"""set -e; mkdir full other; mount -t tmpfs -o size=1m none full
        mount -t tmpfs none other; head -c {1024 - free}k /dev/zero > full/filler; exec "$@" """
    variables = {"JITSTASH_LOCAL_DIR": site.app / "full", "TMPDIR": site.app / "other"}
    command = (
        "unshare",
        "-m",
        "sh",
        "-c",
        script,
        "sh",
        *RUN,
        PYTHON,
        programs_of("opencl") / "opencl_fill.py",
    )
    assert printed(site.call(*command, env=variables))["value"] == 140
