"""Compares generated programs with and without jitstash: numba_differential.py [COUNT [SEED]].

Each program reaches one piece of state, which changes within a job and between jobs. It exits 1
if any result differs, and then counts the differences by the way in which the state was reached.
"""

import collections
import itertools
import json
import random
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from numba_programs import ROUTES, STATES, WAYS, program_of
from rigs import Site, programs_of

RUNNER = programs_of("numba") / "generated.py"
# A job has a number for each of a program's two calls. The last job is the first again.
JOBS = ((11, 12), (12, 13), (11, 12))


@dataclass
class Outcome:
    about: list[str]
    stock: list[list[str]]
    cached: list[list[str]]
    hits_in_last_job: int


def batches(seed):
    """Yield programs by name without end. A batch has each way once."""
    generator = random.Random(seed)
    while True:
        programs = {}
        for number, way in enumerate(generator.sample(list(WAYS), len(WAYS))):
            rest = (generator.choice(list(some)) for some in (STATES, ROUTES, ("all", "top")))
            programs[f"program{number}"] = program_of(way, *rest)
        yield programs


def compare(site, programs, mode):
    listing = site.write("programs.json", json.dumps(programs))
    common = {"NUMBA_NUM_THREADS": 2}

    def output(run, numbers, **variables):
        return json.loads(run(RUNNER, listing, *numbers, env=common | variables).stdout)

    stock = {numbers: output(site.stock, numbers) for numbers in set(JOBS)}
    cached = [output(site.python, numbers, JITSTASH_CACHE=mode) for numbers in JOBS]
    return [
        Outcome(
            [*program["about"], mode],
            [stock[numbers][at][0] for numbers in JOBS],
            [job[at][0] for job in cached],
            cached[-1][at][1],
        )
        for at, program in enumerate(programs.values())
    ]


def compare_apart(programs, mode):
    with tempfile.TemporaryDirectory() as root:
        outcomes = compare(Site(root), programs, mode)
    for outcome in outcomes:
        if outcome.stock != outcome.cached:
            print(outcome, flush=True)
    return outcomes


def main(count=2000, seed=1):
    some = itertools.islice(batches(seed), -(-count // len(WAYS)))
    done = ThreadPoolExecutor(2).map(compare_apart, some, itertools.cycle(("marked", "all")))
    outcomes = [outcome for batch in done for outcome in batch]
    wrong = collections.Counter(one.about[0] for one in outcomes if one.stock != one.cached)
    for way, times in wrong.most_common():
        print(f"{times:5} wrong: {way}")
    changed = sum(one.stock[0] != one.stock[1] for one in outcomes)
    loaded = sum(one.hits_in_last_job > 0 for one in outcomes)
    print(
        f"{len(outcomes)} programs, {wrong.total()} wrong. The change shows in {changed}, "
        f"and {loaded} were loaded when the first job was repeated."
    )
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
