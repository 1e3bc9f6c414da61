"""What the launcher and the import hook add to a start. Exits 1 if a target is missed."""

import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from rigs import JITSTASH, PYTHON, Site

Command = tuple[list[str], dict[str, str]]


def medians(commands: list[Command], rounds: int) -> list[float]:
    """Take turns, in a shuffled order, so that a busy machine slows all commands alike."""
    seconds: list[list[float]] = [[] for _ in commands]
    shuffler = random.Random(0)
    for _ in range(rounds):
        for index in shuffler.sample(range(len(commands)), len(commands)):
            words, variables = commands[index]
            start = time.perf_counter()
            _, status = os.waitpid(os.posix_spawn(words[0], words, variables), 0)
            seconds[index].append(time.perf_counter() - start)
            if status != 0:
                sys.exit(f"{words} failed")
    return [statistics.median(times) for times in seconds]


def compare(title: str, plain: Command, ours: Command, rounds: int, target: float) -> bool:
    before, after = medians([plain, ours], rounds)
    ratio = after / before
    print(f"{title}: {before * 1e3:.2f} ms, {after * 1e3:.2f} ms, {ratio:.2f}x (at most {target})")
    return ratio <= target


def main() -> int:
    with tempfile.TemporaryDirectory() as root:
        site = Site(root)
        variables = site.environment()
        hook = site.call(JITSTASH, "run", "printenv", "PYTHONPATH").stdout.strip()
        env = ([shutil.which("env") or "", "true"], variables)
        launcher = ([JITSTASH, "run", "--", "true"], variables)
        python = ([PYTHON, "-c", "pass"], variables)
        hooked = (python[0], variables | {"PYTHONPATH": hook})
        met = [
            compare("env true, jitstash run -- true", env, launcher, 2000, 3),
            compare("python -c pass, with the hook", python, hooked, 500, 1.2),
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
