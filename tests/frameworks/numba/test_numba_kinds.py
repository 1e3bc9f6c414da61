"""Every kind of Numba function gives the stock result, cold and warm."""

import json
import shutil

import pytest
from kernel_rigs import sampled
from rigs import programs_of

REASONS = (
    "object mode",
    "over 1 MB",
    "objmode block",
    "address as a number",
    "compiled for before",
)


@pytest.mark.parametrize("mode", sampled(["all", "marked"], 2))
def test_a_moved_program_on_a_fresh_node_compiles_only_what_is_refused(site, mode):
    def run(directory, threads, seed):
        program = shutil.copy(
            programs_of("numba") / "kinds.py", site.write(directory + "/x", "").parent
        )
        variables = {"JITSTASH_CACHE": mode, "MARK": int(mode == "marked")}
        variables |= {"NUMBA_NUM_THREADS": threads, "PYTHONHASHSEED": seed}
        result = site.python(program, env=variables)
        shutil.rmtree(site.app / directory)
        assert result.stderr == ""
        return json.loads(result.stdout), result.report

    stock = site.stock(programs_of("numba") / "kinds.py", env={"NUMBA_NUM_THREADS": 2})
    expected = {name: case["value"] for name, case in json.loads(stock.stdout).items()}
    cold, _ = run("first", threads=2, seed=1)
    assert {name: case["value"] for name, case in cold.items()} == expected

    warm, report = run("second", threads=3, seed=2)
    expected["parallel_and_thread_count"] = "(45, 3)"
    assert {name: case["value"] for name, case in warm.items()} == expected
    uncached = ("refused", "unmarked") if mode == "marked" else "refused"
    if mode == "marked":
        del warm["jitted_class"]  # Numba 0.60 compiles an unmarked accessor for it.
    compiled = [name for name, case in warm.items() if case["compiles"]]
    assert compiled == [name for name in warm if name.startswith(uncached)]
    reasons = [entry["uncacheable"] for entry in report["compiled"]]
    assert all(part in reason for part, reason in zip(REASONS, reasons, strict=True)), reasons
    assert report["published"] == 0
