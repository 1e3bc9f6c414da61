"""One job, and the variables that its ranks get."""

import argparse
import os
import string
from dataclasses import dataclass
from pathlib import Path

# Each is a top-level directory of the shared mount, and acts as a file system of its own.
AREAS = ("home", "scratch", "common")


class SimulationError(Exception):
    """The simulation could not do what was asked. The job is not at fault."""


@dataclass(frozen=True)
class Job:
    options: argparse.Namespace
    root: Path
    number: int
    hosts: list[str]
    simfs: Path

    @property
    def logs(self):
        return self.root / "jobs" / str(self.number)

    def environment(self, node, local_rank):
        options, shared, local = self.options, self.root / "shared", self.root / "local"
        nodes, ranks = options.nodes, options.ranks
        own = {
            "HOME": shared / "home" / str(options.uid),
            "SCRATCH": shared / "scratch",
            "COMMON": shared / "common",
            "JITSTASH_LOCAL_DIR": local / f"jitstash-{options.uid}",
            "TMPDIR": local / "tmp",
            "SLURM_JOB_ID": self.number,
            "SLURM_JOBID": self.number,
            "SLURM_JOB_UID": options.uid,
            "SLURM_STEP_ID": 0,
            "SLURM_JOB_NODELIST": ",".join(self.hosts),
            "SLURM_NODELIST": ",".join(self.hosts),
            "SLURM_JOB_NUM_NODES": nodes,
            "SLURM_NNODES": nodes,
            "SLURM_NTASKS": nodes * ranks,
            "SLURM_NPROCS": nodes * ranks,
            "SLURM_NTASKS_PER_NODE": ranks,
            "SLURM_TASKS_PER_NODE": f"{ranks}(x{nodes})" if nodes > 1 else ranks,
            "SLURM_NODEID": node,
            "SLURM_LOCALID": local_rank,
            "SLURM_PROCID": node * ranks + local_rank,
            "SLURMD_NODENAME": self.hosts[node],
        }
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "SLURM"))}
        variables |= {name: str(value) for name, value in own.items()}
        for name, value in options.env:
            variables[name] = string.Template(value).safe_substitute(variables)
        return variables
