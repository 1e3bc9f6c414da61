"""Schedulers, file systems and module systems as sites have them."""

from pathlib import Path

import pytest
from rigs import CLIENT, JITSTASH, PREFIX, PYTHON

IS_AGREED = "from jitstash.adapters.common.store import Store; print(Store('lib').is_agreed)"
LMOD = Path("/usr/share/lmod/lmod/init/bash")
# No file system at hand refuses chmod, so this library does it for the tier.
REFUSES_CHMOD = """
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int fchmod(int descriptor, unsigned mode) {
  char link[64], path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  if (readlink(link, path, sizeof path - 1) < 0 || !strstr(path, "/tier")) {
    return syscall(SYS_fchmod, descriptor, mode);
  }
  errno = strcmp(getenv("REFUSAL"), "EPERM") ? ENOTSUP : EPERM;
  return -1;
}
"""


def flux_launch(name, nodes=1):
    return {"FLUX_JOB_ID": name, "FLUX_JOB_ID_PATH": f"/fA/{name}", "FLUX_JOB_NNODES": nodes}


@pytest.mark.parametrize("scheduler", ["slurm", "pbs", "lsf", "flux"])
@pytest.mark.parametrize("allocated", [1, 2])
def test_a_preload_serves_the_next_launch_if_it_reached_every_node(site, scheduler, allocated):
    site.client("a")
    hosts = site.write("hosts", "".join(f"n{node}\n" * 4 for node in range(allocated)))
    site.write("bin/flux", f"#!/bin/sh\necho {allocated}").chmod(0o755)
    first, second = {
        "slurm": [{"SLURM_JOB_ID": 7, "SLURM_JOB_NUM_NODES": allocated}] * 2,
        "pbs": [{"PBS_JOBID": "7.s", "PBS_NODEFILE": hosts}] * 2,
        "lsf": [{"LSB_JOBID": 7, "LSB_DJOB_HOSTFILE": hosts}] * 2,
        "flux": [flux_launch("fB") | {"PATH": site.app / "bin"}, flux_launch("fC")],
    }[scheduler]
    site.call(PYTHON, "-m", "jitstash.mpi", node="a", env=first)
    assert site.call(PYTHON, "-c", IS_AGREED, node="a", env=second).stdout == f"{allocated == 1}\n"


def test_a_preload_on_a_narrowed_host_file_does_not_serve_the_whole_job(site):
    site.client("a")
    part = {"PBS_JOBID": "7.s", "PBS_NODEFILE": site.write("part", "n0\n")}
    whole = part | {"PBS_NODEFILE": site.write("whole", "n0\nn1\n")}
    site.call(PYTHON, "-m", "jitstash.mpi", node="a", env=part)
    assert site.call(PYTHON, "-c", IS_AGREED, node="a", env=whole).stdout == "False\n"


def test_a_launch_on_more_nodes_than_the_preload_does_not_rely_on_it(site):
    site.client("a")
    site.call(PYTHON, "-m", "jitstash.mpi", node="a", env=flux_launch("fB") | {"PATH": ""})
    for nodes in (1, 2):
        found = site.call(PYTHON, "-c", IS_AGREED, node="a", env=flux_launch("fC", nodes))
        assert found.stdout == f"{nodes == 1}\n"


@pytest.mark.parametrize(("first_rank", "records"), [(0, 1), (2, 0)])
def test_the_first_node_leaves_a_usage_record_though_rank_0_ends_first(site, first_rank, records):
    def rank(local):
        places = {"FLUX_TASK_RANK": first_rank + local, "FLUX_TASK_LOCAL_ID": local}
        return {"node": "a", "env": flux_launch("fB", 2) | places}

    command = (JITSTASH, "run", "--", PYTHON, "-uc")
    with site.start(*command, CLIENT + "input()", "a", **rank(1)) as last:
        assert last.stdout.readline() == "compiled: a\n"
        site.call(*command, CLIENT, "a", **rank(0))
        last.communicate("\n")
    assert len([*site.tier.rglob("*.usage/*.usage")]) == records


def test_a_broadcast_reaches_each_component_of_a_heterogeneous_job(site, in_slurm):
    site.client("a")
    site.write("agreed.py", IS_AGREED)
    site.write(
        "job.sh",
        f"""
        {JITSTASH} broadcast -v --via {site.app}
        for group in 0 1; do srun --het-group=$group {JITSTASH} run -- {PYTHON} agreed.py; done
        """,
    )
    result = in_slurm(f"""
        export JITSTASH_LOCAL_DIR='{site.root}/node-$SLURMD_NODENAME'
        salloc -Q -N1 -w n1 : -N1 -w n2 sh -e job.sh
    """)
    assert result.stdout.split() == ["True", "True"]
    assert "to 2 nodes" in result.stderr


@pytest.mark.parametrize("refusal", ["EPERM", "ENOTSUP"])
@pytest.mark.parametrize("umask", [0o007, 0o027, 0o077])
def test_a_tier_that_refuses_chmod_takes_entries(site, umask, refusal):
    site.call("cc", "-shared", "-fPIC", site.write("refuse.c", REFUSES_CHMOD), "-o", "refuse.so")
    refusing = {"LD_PRELOAD": site.app / "refuse.so", "REFUSAL": refusal}
    assert site.client("a", env=refusing, umask=umask) == ["a"]
    assert site.packs()[0].stat().st_mode & 0o004 == 0, "the chmod was not refused"
    assert site.client("a", env=refusing, umask=umask) == []


@pytest.mark.root
def test_a_containers_overlay_serves_where_dev_shm_is_small_and_noexec(site):
    for name in ("image", "upper", "work", "tmp"):
        (site.root / name).mkdir()
    layers = f"lowerdir={site.root}/image,upperdir={site.root}/upper,workdir={site.root}/work"
    script = f"""
        mount -t overlay -o {layers} overlay $TMPDIR
        mount -t tmpfs -o size=64m,noexec tmpfs /dev/shm
        {JITSTASH} run -- printenv TRITON_CACHE_DIR
        for _ in 1 2; do {JITSTASH} run --share none -- {PYTHON} -c "$0" a; done
    """
    inside = {"JITSTASH_LOCAL_DIR": "", "TMPDIR": site.root / "tmp"}
    done = site.call("unshare", "--mount", "sh", "-ec", script, CLIENT, env=inside)
    place, *jobs = done.stdout.splitlines()
    assert place.startswith(f"{site.root}/tmp/")
    assert (jobs, done.stderr) == (["compiled: a", "compiled:"], "")


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("srun -n 4 ./mitsuba scene.xml", 'Write "srun ... jitstash run -- PROGRAM ..."'),
        ("srun apptainer exec image app", 'Write "srun ... jitstash run -- apptainer ..."'),
        ("docker run image python", '"docker ... IMAGE jitstash run'),
        ("srun -n 4 ./other", ""),
        ("srun python app.py mitsuba", ""),
        ("srun jitstash run -- ./mitsuba", ""),
        ("docker run image jitstash run -- python", ""),
    ],
)
def test_a_program_out_of_the_launchers_reach_gets_the_command_that_works(site, words, advice):
    command, *rest = words.split()
    stand_in = site.write(command, "#!/bin/sh")
    stand_in.chmod(0o755)
    said = site.run(stand_in, *rest).stderr.splitlines()
    assert len(said) == bool(advice)
    assert all(advice in line for line in said)


@pytest.mark.skipif(not LMOD.exists(), reason="Lmod is not installed")
@pytest.mark.parametrize(("shell", "name"), [("lmod", "cache.lua"), ("tcl", "cache")])
def test_a_module_has_help_and_the_command_and_serves_a_user_without_scratch(site, shell, name):
    site.client("a")
    path = f"{site.tier}:$SCRATCH/cache"
    site.write(
        f"modules/{name}", site.call(JITSTASH, "env", "--shell", shell, "--path", path).stdout
    )
    script = f"""
        source {LMOD}; module use modules; module help cache; module load cache
        command -v jitstash; echo "$MANPATH"; {PYTHON} -c "$0" a
    """
    user = {"PATH": "/usr/bin:/bin", "MANPATH": "", "SCRATCH": "", "HOME": site.app}
    done = site.call("bash", "-ec", script, CLIENT, env=user | {"JITSTASH_PATH": ""})
    command, pages, job = done.stdout.splitlines()
    assert (command, job) == (JITSTASH, "compiled:")
    assert {f"{PREFIX}/share/man", ""} <= {*pages.split(":")}
    assert "jitstash doctor" in " ".join(done.stderr.split())
    assert "jitstash:" not in done.stderr
