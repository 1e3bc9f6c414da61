"""Runs one librosa job twice, each time as if on a new node, and shows the time saved."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOB = Path(__file__).with_name("beats.py")


def run_on(node: str, cluster: Path) -> tuple[float, str]:
    settings = ["--path", str(cluster / "tier"), "--local-dir", str(cluster / node)]
    start = time.perf_counter()
    job = subprocess.run(
        ["jitstash", "run", "-v", *settings, "--", sys.executable, str(JOB)],
        env={name: value for name, value in os.environ.items() if "JITSTASH" not in name},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    seconds = time.perf_counter() - start
    print(f"{job.stdout.strip()}, in {seconds:.1f} s\n", flush=True)
    return seconds, job.stdout


def main() -> None:
    with tempfile.TemporaryDirectory() as cluster:
        print(f"$ jitstash run -v -- python {JOB.name}    # cold", flush=True)
        cold, first = run_on("node1", Path(cluster))
        print(f"$ jitstash run -v -- python {JOB.name}    # warm, on a fresh node", flush=True)
        warm, second = run_on("node2", Path(cluster))
    if first != second:
        sys.exit("The two runs disagree.")
    print(f"The same result, {cold - warm:.1f} s sooner ({cold / warm:.1f} times as fast).")


if __name__ == "__main__":
    main()
