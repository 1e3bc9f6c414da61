"""Builds simfs below build/, once for each state of its sources."""

import fcntl
import hashlib
import subprocess
import sys
from pathlib import Path

from job import SimulationError

SOURCES = Path(__file__).resolve().with_name("simfs")
BUILT = SOURCES.parents[3] / "build/simfs"


def build_simfs():
    text = b"".join(path.read_bytes() for path in sorted(SOURCES.iterdir()))
    program = BUILT / f"simfs-{hashlib.sha256(text).hexdigest()[:16]}"
    BUILT.mkdir(parents=True, exist_ok=True)
    with (BUILT / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            _compile(BUILT / "unfinished")
            (BUILT / "unfinished").replace(program)
    return program


def _compile(output):
    try:
        flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "fuse3"], text=True)
        command = ["g++", "-std=c++20", "-O1", "-pthread", SOURCES / "main.cpp", "-o", output]
        subprocess.run([*command, *flags.split()], stdout=sys.stderr, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        fix = "apt-get install g++ pkg-config libfuse3-dev fuse3"
        raise SimulationError(f"cannot build simfs ({error}); run {fix}") from error
