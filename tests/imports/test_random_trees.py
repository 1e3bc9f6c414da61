"""Two equal trees get the same random edits. Stock Python imports one, and jitstash the other."""

import os
import random
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parent / "programs/tree_edits.py"


@pytest.mark.parametrize("seed", range(int(os.environ.get("DIFFERENTIAL_SEEDS", 1))))
def test_imports_give_what_stock_gives(packages, seed):
    chance, served = random.Random(seed), 0
    packages.path = packages.site.root / "ours"
    for number in range(24):
        flags = chance.choice([[], [], [], ["-O"]])
        edits = 12 if number == 0 else chance.choice([0, 0, 1, 2, 3])
        words = (chance.randrange(10**6), edits, chance.choice([1, 1, 3]))
        env = {
            "PYTHONPATH": "",
            "PYTHONDONTWRITEBYTECODE": chance.choice(["", "1"]) if not flags else "1",
            "SLURM_JOB_ID": 1,
            "SLURM_STEP_ID": number // 4,
        }
        stock = packages.stock(*flags, PROGRAM, packages.site.root / "stock", *words, env=env)
        ours = packages.run(
            *flags, PROGRAM, packages.path, *words, env=env, node=chance.choice(["a", "a", None])
        )
        assert (ours.stdout, ours.stderr) == (stock.stdout, stock.stderr), number
        served += len(ours.served)
    assert served > 5
