"""What imports ask of a file server, and who gets whose bytecode."""

import json
import os
import shutil
import subprocess

import pytest
from import_rigs import ON, install
from rigs import JITSTASH, PROJECT, PYTHON, clean_environment, operations

FILES = {
    f"lib/p{package}/{name}.py": f"SECRET = 'text of {package}'"
    for package in range(4)
    for name in ("__init__", *(f"m{number}" for number in range(25)))
} | {"lib/__init__.py": ""}
PROGRAM = (
    "import importlib\n"
    "print(len([importlib.import_module(f'lib.p{p}.m{m}') for p in range(4) for m in range(25)]))"
)
PATH = {"PYTHONPATH": "$COMMON/site-packages"}


@pytest.fixture
def environment(cluster):
    install(cluster.server / "common/site-packages", FILES)
    return cluster.server / "common/site-packages"


def job(cluster, *before, **options):
    command = (*before, JITSTASH, "run", "--", PYTHON, "-c", PROGRAM)
    report = cluster.job(*command, **ON | PATH | options)
    assert {rank["stdout"] for rank in report["ranks"]} == {"100\n"}, report["ranks"]
    return report


def labels(cluster, tier=None):
    command = [JITSTASH, "ls", "--json", "--trust", "everyone", tier or cluster.tier]
    listing = json.loads(subprocess.check_output(command, env=clean_environment()))
    return [entry["label"] for entry in listing["tiers"][0]["entries"]]


def test_a_node_lists_each_directory_once_and_opens_no_module(cluster, environment):
    job(cluster)
    [stock], [one], [four] = (
        operations(job(cluster, **options), "common")
        for options in ({"JITSTASH_IMPORTS": "off"}, {}, {"ranks": 4})
    )
    assert stock > 200 and one < 30
    assert four - one <= 3 * 4  # Each rank lists its PYTHONPATH before jitstash starts.
    assert max(operations(job(cluster, nodes=2, ranks=2))) <= 30
    # The standard library lies on this machine's disk, and its entries would serve no other.
    assert len(labels(cluster)) == len(FILES)


def test_sources_without_bytecode_are_read_once_on_each_node(cluster, environment):
    for directory in [*environment.rglob("__pycache__")]:
        shutil.rmtree(directory)
    job(cluster)
    [one], [four] = (
        operations(job(cluster, ranks=ranks, JITSTASH_ON_MISS="fail"), "common") for ranks in (1, 4)
    )
    assert one < len(FILES) + 30 and four - one <= 3 * 4


def test_a_module_that_another_node_adds_within_the_step_is_found(cluster):
    install(cluster.server / "scratch/site-packages", {"lib/__init__.py": "", "lib/old.py": ""})
    os.chown(cluster.server / "scratch/site-packages/lib", 1001, 1001)
    # The signals go through /tmp, which the nodes share without a cache.
    signals = cluster.root / "signals"
    signals.mkdir()
    signals.chmod(0o777)
    script = f"""
        await() {{ until [ -e {signals}/$1 ]; do sleep 0.02; done; }}
        if [ $SLURM_NODEID = 1 ]; then
            await listed; echo 'print("new")' > $SCRATCH/site-packages/lib/new.py
            touch {signals}/written
        else
            {PYTHON} -Bc 'import lib.old'; touch {signals}/listed
            await written; {PYTHON} -Bc 'import lib.new'
        fi"""
    variables = ON | {"PYTHONPATH": "$SCRATCH/site-packages"}
    report = cluster.job(JITSTASH, "run", "--", "sh", "-c", script, nodes=2, **variables)
    assert report["ranks"][0]["stdout"] == "new\n", report["ranks"][0]["stderr"]


@pytest.mark.parametrize("fault", ["hang:scratch", "eio:scratch"])
def test_a_tier_that_fails_costs_one_warning(cluster, environment, fault):
    job(cluster)
    report = job(cluster, ranks=2, faults=[fault], JITSTASH_TIMEOUT=0.5)
    assert report["ok"] and sum(rank["stderr"].count("jitstash:") for rank in report["ranks"]) == 1


def test_another_users_bytecode_runs_only_if_it_is_trusted(cluster, environment):
    subprocess.run(
        [JITSTASH, "init", cluster.tier, "--shared"], check=True, env=clean_environment()
    )
    job(cluster)
    counts = [
        operations(job(cluster, uid=1002, JITSTASH_SHARE="read", **trust), "common")[0]
        for trust in ({}, {"JITSTASH_TRUST": "user:1001"})
    ]
    assert counts[0] > 200 > 30 > counts[1]


def close_file(package):
    for source in package.glob("*.py"):
        os.chown(source, 1001, 1001)
        source.chmod(0o600)


def close_directory(package):
    os.chown(package, 1001, 1001)
    package.chmod(0o700)


def close_to_group(package):
    os.chown(package, 1001, 1002)
    package.chmod(0o705)


def link_to_closed_directory(package):
    closed = package.parents[2] / "closed"
    closed.mkdir()
    package.rename(closed / "p0")
    package.symlink_to("../../closed/p0")
    close_directory(closed)


@pytest.mark.parametrize(
    ("close", "compiled"),
    [
        (close_file, True),
        (close_file, False),
        (close_directory, True),
        (close_to_group, True),
        (link_to_closed_directory, False),
    ],
)
def test_bytecode_of_a_private_source_stays_out_of_a_shared_tier(cluster, close, compiled):
    install(cluster.server / "common/site-packages", FILES, compiled=compiled)
    close(cluster.server / "common/site-packages/lib/p0")
    job(cluster, JITSTASH_CREATE="shared")
    assert {label.split("/lib/")[1][:2] for label in labels(cluster)} == {"__", "p1", "p2", "p3"}


def test_a_private_tier_keeps_it_and_export_and_promote_leave_it_out(cluster, environment):
    close_directory(environment / "lib/p0")
    job(cluster)
    assert len(labels(cluster)) == len(FILES)
    for command in ("export {0}/tier -o {0}/file", "promote {0}/tier {0}/promoted"):
        words = command.format(cluster.shared / "scratch").split()
        [rank] = cluster.job(JITSTASH, *words)["ranks"]
        assert "left out the bytecode of 26 modules" in rank["stdout"]
        copied = labels(cluster, cluster.server / "scratch" / os.path.basename(words[-1]))
        assert len(copied) == len(FILES) - 26 and "/p0/" not in "".join(copied)


@pytest.mark.parametrize("imports", ["on", "off"])
def test_a_further_rank_reads_few_files_of_jitstashs_own_install(cluster, imports):
    [wheel] = PROJECT.glob("build/wheels/*.whl")
    pip = [PYTHON, "-m", "pip", "install", "-q", "--ignore-installed", "--no-warn-script-location"]
    subprocess.run([*pip, "--target", cluster.server / "common/install", wheel], check=True)
    program = "import jitstash.adapters.numba.interception, jitstash.adapters.common.headers"
    command = (cluster.shared / "common/install/bin/jitstash", "run", "--", PYTHON, "-c", program)
    one, three = (cluster.job(*command, ranks=ranks, JITSTASH_IMPORTS=imports) for ranks in (1, 3))
    assert one["ok"] and three["ok"]
    assert operations(three, "common")[0] - operations(one, "common")[0] <= 2 * 8
