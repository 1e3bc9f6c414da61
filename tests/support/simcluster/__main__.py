"""Runs a command on simulated nodes that share an NFS-like file system, and prints a JSON report.

It exits 0, or 1 if a rank failed, or 2 if the simulation did. docs/testing.md describes the model.
"""

import argparse
import contextlib
import json
import math
import os
import signal
import sys
import time
from pathlib import Path

from faults import SYNTAX, parse_fault, write_faults
from job import Job, SimulationError
from layout import claim_hosts, claim_job_number, prepare_node, prepare_root, prepare_user
from node import STOP_SIGNALS, run_nodes
from report import build_report
from simfs_build import build_simfs


def run(options):
    root = prepare_root(options.root)
    prepare_user(root, options.uid)
    simfs = build_simfs()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    with contextlib.ExitStack() as held:
        hosts = claim_hosts(root, options.nodes, held)
        job = Job(options, root, claim_job_number(root), hosts, simfs)
        for host in hosts:
            prepare_node(root / "nodes" / host, options)
        start = time.monotonic()
        run_nodes(job)
        report = build_report(job, time.monotonic() - start)
    print(json.dumps(report, indent=1 if sys.stdout.isatty() else None))
    return 0 if report["ok"] else 1


def init(options):
    prepare_root(options.root)
    build_simfs()
    return 0


def fault(options):
    nodes = list(options.root.glob("nodes/node*"))
    if not nodes:
        raise SimulationError(f"no job has started in {options.root}; name a running job's root")
    for node in nodes:
        write_faults(node, options.fault)
    return 0


def at_least(lowest, kind=int):
    def number(text):
        if not lowest <= kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"must be a finite number, at least {lowest}")
        return kind(text)

    return number


def parse_variable(text):
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def parse_arguments():
    parser = argparse.ArgumentParser(prog="simcluster", description=__doc__)
    commands = parser.add_subparsers(required=True)

    def add_command(action, text):
        command = commands.add_parser(action.__name__, help=text, description=text)
        command.set_defaults(action=action)
        command.add_argument("--root", type=Path, required=True, help="holds the cluster's state")
        return command.add_argument

    add_command(init, "build the file system and make the root, without running a job")
    add = add_command(fault, "replace the faults of the running jobs")
    add("fault", nargs="*", type=parse_fault, help=SYNTAX)
    add = add_command(run, "run one job and print its report")
    repeated = {"action": "append", "default": []}
    add("--nodes", type=at_least(1), default=1)
    add("--ranks", type=at_least(1), default=1, help="processes on each node")
    add("--parallel", type=at_least(1), help="nodes that run at a time (default: all)")
    add("--latency-ms", type=at_least(0, float), default=0, help="added to each round trip")
    add("--fault", **repeated, type=parse_fault, help=SYNTAX)
    add("--uid", type=at_least(0), default=0, help="the user and group id of the ranks")
    add("--group", **repeated, type=at_least(0), help="a further group id")
    add("--env", **repeated, type=parse_variable, help="NAME=VALUE, in which $OTHER is expanded")
    add("--expose", **repeated, type=Path, help="a directory that any --uid must reach")
    add("--timeout", type=at_least(0, float), default=600, help="seconds until a node is killed")
    add("--keep-local", action="store_true", help="keep what earlier jobs left on the nodes")
    add("--login", action="store_true", help="make $COMMON writable, as on a login node")
    add("command", nargs="+", metavar="-- COMMAND")
    return parser.parse_args()


def main():
    options = parse_arguments()
    try:
        if os.geteuid() != 0:
            raise SimulationError("it needs root, to make mount namespaces and act as other users")
        return options.action(options)
    except (SimulationError, OSError) as error:
        print(f"simcluster: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
