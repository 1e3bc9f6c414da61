"""Runs a job's nodes. Each is a child process with its own mounts, host name and simfs."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import linux
from job import SimulationError

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def _start_simfs(job, host):
    places = (job.root / "server", job.root / "shared", job.root / "nodes" / host / "faults")
    simfs = subprocess.Popen(
        [job.simfs, *places, str(job.options.latency_ms)],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: linux.signal_when_parent_ends(signal.SIGTERM),
    )
    if simfs.stdout.readline() != "mounted\n":
        raise SimulationError("simfs could not mount; it needs /dev/fuse and the fuse3 package")
    return simfs


def _start_rank(job, node, local_rank):
    log = job.logs / f"rank{node * job.options.ranks + local_rank}"
    with log.with_suffix(".out").open("wb") as out, log.with_suffix(".err").open("wb") as err:
        return subprocess.Popen(
            # Popen waits for the exec. With env between, one that hangs blocks only the rank.
            ["/usr/bin/env", "--", *job.options.command],
            env=job.environment(node, local_rank),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            user=job.options.uid,
            group=job.options.uid,
            extra_groups=job.options.group,
            start_new_session=True,
            preexec_fn=lambda: linux.signal_when_parent_ends(signal.SIGKILL),
        )


def _run_ranks(job, node, simfs, stop_requests):
    deadline = time.monotonic() + job.options.timeout
    ranks = [_start_rank(job, node, number) for number in range(job.options.ranks)]
    timed_out = False
    while None in [rank.poll() for rank in ranks]:
        if stop_requests or time.monotonic() > deadline:
            timed_out = True
            linux.kill_descendants(spare=simfs.pid)
        time.sleep(0.01)
    return {"exit_codes": [rank.returncode for rank in ranks], "timed_out": timed_out}


def _run_node(job, node):
    host, stop_requests = job.hosts[node], []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: stop_requests.append(received))
    os.setsid()
    linux.signal_when_parent_ends(signal.SIGTERM)
    linux.adopt_orphans()
    linux.unshare_mounts_and_host_name()
    socket.sethostname(host)
    try:
        linux.bind(job.root / "nodes" / host / "local", job.root / "local")
        simfs = _start_simfs(job, host)
        if not job.options.login:
            linux.bind(job.root / "shared/common", job.root / "shared/common", read_only=True)
        if job.options.uid != 0:
            linux.expose(job.options.expose)
        result = _run_ranks(job, node, simfs, stop_requests)
        result["strays_killed"] = linux.end_descendants(spare=simfs.pid)
        simfs.terminate()
        counts, _ = simfs.communicate(timeout=30)
        if simfs.returncode != 0:
            raise SimulationError(f"simfs ended with status {simfs.returncode}")
        return result | {"counts": json.loads(counts)}
    finally:
        linux.end_descendants()  # The mounts go with the last process in the namespace.


def _fork_node(job, node):
    if pid := os.fork():
        return pid
    status = 2
    try:
        (job.logs / f"{job.hosts[node]}.json").write_text(json.dumps(_run_node(job, node)))
        status = 0
    except Exception as error:
        print(f"simcluster: {job.hosts[node]}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(status)


def run_nodes(job):
    """Run all nodes to their end. Each leaves its result in the job's logs, as HOST.json."""
    waiting, running = list(range(len(job.hosts))), set()
    try:
        while waiting or running:
            if waiting and len(running) < (job.options.parallel or len(job.hosts)):
                running.add(_fork_node(job, waiting.pop(0)))
                continue
            pid, status = os.wait()
            running.discard(pid)
            if status != 0:
                raise SimulationError("a node failed; see the message above")
    finally:
        for pid in running:
            os.kill(pid, signal.SIGTERM)
        for pid in running:
            os.waitpid(pid, 0)
