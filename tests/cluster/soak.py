"""Eight writers, two readers and two `gc`s on four simulated nodes, with a purge and SIGKILL."""

import argparse
import collections
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from rigs import JITSTASH, PYTHON, Cluster, files_in

PROGRAMS = Path(__file__).parent / "programs"
KEYS_FOR_ONE_READER = 5000


def litter_in(tier):
    return [
        p for p in files_in(tier) if p.suffix not in (".pack", ".usage") and p.name != "horizon"
    ]


class Soak:
    """After run(), `counts` says what happened, and `failures` what should not have."""

    def __init__(self, root):
        self.cluster = Cluster(root)
        self.counts, self.failures = collections.Counter(), []
        for program in PROGRAMS.glob("soak_*.py"):
            shutil.copy(program, self.cluster.server / "common")
        self._common = self.cluster.shared / "common"

    def run(self, seed, seconds, rounds):
        published = []
        for half in ("rough", "calm"):
            rank = (
                PYTHON,
                self._common / "soak_rank.py",
                JITSTASH,
                half,
                seed,
                seconds / 2,
                rounds,
            )
            flags = ["--keep-local", "--latency-ms", 0.2, "--timeout", seconds + 600]
            for result in self._job(*rank, nodes=4, ranks=3, flags=flags):
                self.counts.update(result["json"]["counts"])
                self.failures += result["json"]["failures"]
                published += result["json"]["published"]
        self._clear_up()
        self._read_back(published)
        for name in ("wrong values", "lost entries", "litter after gc"):
            if self.counts[name]:
                self.failures.append(f"{name}: {self.counts[name]}")

    def _job(self, *command, **options):
        report = self.cluster.job(*command, **options)
        if not report["ok"]:
            output = "".join(rank["stdout"] + rank["stderr"] for rank in report["ranks"])
            raise RuntimeError(f"{command[:3]} failed:\n{output}")
        return report["ranks"]

    def _clear_up(self):
        tier = self.cluster.shared / "scratch/tier"
        self.counts["litter before gc"] = len(litter_in(self.cluster.tier))
        # gc spares an unfinished file for two timeouts, since its writer may be alive.
        self._job(JITSTASH, "gc", tier, JITSTASH_TIMEOUT=0.001)
        self.counts["litter after gc"] = len(litter_in(self.cluster.tier))
        self._job(JITSTASH, "verify", tier)

    def _read_back(self, keys):
        self.counts["entries read back"], self.counts["lost entries"] = len(keys), 0
        for start in range(0, len(keys), KEYS_FOR_ONE_READER):
            some = keys[start : start + KEYS_FOR_ONE_READER]
            (reader,) = self._job(PYTHON, self._common / "soak_client.py", "read", *some)
            hits, wrong = map(int, reader["last_line"].split())
            self.counts.update({"lost entries": len(some) - hits, "wrong values": wrong})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    if reason := Cluster.why_not():
        sys.exit(f"cannot soak: {reason}")
    if options.seconds <= 0:
        parser.error("--seconds must be above 0")
    print(f"seed {options.seed}", flush=True)
    with tempfile.TemporaryDirectory() as root:
        soak = Soak(root)
        soak.run(options.seed, options.seconds, rounds=2)
    print(json.dumps(soak.counts, indent=2, sort_keys=True), *soak.failures, sep="\n")
    sys.exit(bool(soak.failures))


if __name__ == "__main__":
    main()
