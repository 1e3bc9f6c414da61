"""One rank of the soak. It starts job after job, kills some, and prints one line of JSON.

`soak_rank.py JITSTASH (rough | calm) SEED SECONDS ROUNDS` goes on until both the seconds and the
rounds are over. Only a rough half evicts and purges, so a calm one may lose nothing.
"""

import collections
import contextlib
import ctypes
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Three ranks to a node.
ROLES = ("write", "write", "read", "write", "write", "gc") * 2
CLIENT = Path(__file__).with_name("soak_client.py")
COMMON_KEYS = 200
KILLED_SHARE = 0.3
HUNG_SECONDS = 120
PR_SET_CHILD_SUBREAPER = 36


class Rank:
    def __init__(self, jitstash, half, seed):
        self.jitstash, self.half = jitstash, half
        self.number = int(os.environ["SLURM_PROCID"])
        self.role = ROLES[self.number]
        self.random = random.Random(f"{seed} {half} {self.number}")
        self.tier = os.path.expandvars(os.environ["JITSTASH_PATH"])
        self.counts = collections.Counter()
        self.failures, self.published = [], []
        # What the latest whole job took: in all, and after its program had printed.
        self.took = {False: 0.1, True: 0.02}

    def job(self, command, name, **variables):
        """Return the status, stdout and stderr. The status is None if the job was killed."""
        environment = os.environ | variables
        environment |= {"SLURM_JOB_ID": name, "SLURM_JOB_NUM_NODES": "1"}
        environment |= dict.fromkeys(("SLURM_NODEID", "SLURM_LOCALID", "SLURM_PROCID"), "0")
        kill, share = self.random.random() < KILLED_SHARE, self.random.random()
        # Most of a job is Python's start, so two kills in three are aimed at the publishing.
        late = self.random.random() < 2 / 3 and self.role == "write"
        began = printed = time.monotonic()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen(command, env=environment, process_group=0, **pipes) as process:
            signal.signal(signal.SIGALRM, lambda *_: os.killpg(process.pid, signal.SIGKILL))
            signal.alarm(HUNG_SECONDS)
            first = b""
            if late or not kill:
                first, printed = process.stdout.readline(), time.monotonic()
            if kill:
                time.sleep(share * self.took[late])
                os.killpg(process.pid, signal.SIGKILL)
            out, err = process.communicate()
            with contextlib.suppress(ChildProcessError):
                while True:
                    os.wait()  # The killed launcher's children, which would stay as zombies.
            signal.alarm(0)
        killed = kill and process.returncode == -signal.SIGKILL
        if not kill:
            self.took = {False: time.monotonic() - began, True: time.monotonic() - printed}
        self.counts[f"{self.role} jobs"] += 1
        self.counts["killed"] += killed
        return None if killed else process.returncode, (first + out).decode(), err.decode()

    def use(self, name):
        keys = [f"common-{self.random.randrange(COMMON_KEYS)}" for _ in range(20)]
        own = [f"{name}-{n}" for n in range(2)] if self.role == "write" else []
        command = [self.jitstash, "run", "--", sys.executable, CLIENT, self.role, *keys, *own]
        variables = {"JITSTASH_LOCAL_MAX_SIZE": self.random.choice(["1M", "2G"])}
        if self.half == "rough":
            variables["JITSTASH_MAX_SIZE"] = self.random.choice(["3M", "5G"])
        # On a node directory of its own, no other job that is killed can be its publisher.
        alone = self.random.random() < 0.5
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as fresh:
            variables |= {"JITSTASH_LOCAL_DIR": fresh} if alone else {}
            status, out, err = self.job(command, name, **variables)
        if out.endswith("\n"):
            hits, wrong = map(int, out.split())
            self.counts.update({"lookups": len(keys + own), "hits": hits, "wrong values": wrong})
        for line in err.splitlines():
            self.counts[re.sub(r"/[^\s:]+", "PATH", line.partition(";")[0])] += 1
        if status not in (None, 0) or "damaged" in err:
            self.failures.append(f"{self.role} {name}: status {status}: {err}")
        if status == 0 and alone and not err and self.half == "calm":
            self.published += own

    def collect(self, name):
        limit = self.random.choice(["1M", "2M", "5G"]) if self.half == "rough" else "5G"
        status, out, err = self.job([self.jitstash, "gc", self.tier, "--max-size", limit], name)
        purged = re.search("there is no tier|no such file|stale file", out + err)
        if status not in (None, 0) and not (self.half == "rough" and purged):
            self.failures.append(f"gc {name}: status {status}: {out}{err}")

    def purge(self):
        shutil.rmtree(self.tier, ignore_errors=True)
        self.counts["purges"] += 1

    def run(self, seconds, rounds):
        began, done = time.monotonic(), 0
        purges = self.half == "rough" and self.number == 0
        while (progress := min((time.monotonic() - began) / seconds, done / rounds)) < 1:
            if purges and progress >= 0.5 and not self.counts["purges"]:
                self.purge()
            (self.collect if self.role == "gc" else self.use)(f"{self.half}-{self.number}-{done}")
            done += 1
        return {"counts": self.counts, "failures": self.failures, "published": self.published}


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    jitstash, half, seed, seconds, rounds = sys.argv[1:]
    print(json.dumps(Rank(jitstash, half, seed).run(float(seconds), int(rounds))))
