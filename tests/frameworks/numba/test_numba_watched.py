"""Real compiles, watched from outside the adapter: an entry covers all that its compile did."""

import json

import pytest
from numba_differential import RUNNER, batches
from numba_programs import program_of
from rigs import make_environment, programs_of

WATCH = programs_of("numba") / "watch_compiles.py"


@pytest.fixture(scope="module")
def python(tmp_path_factory, find_python):
    """Return a Python that has sys.monitoring, and Numba."""
    directory = tmp_path_factory.mktemp("monitoring")
    return make_environment(directory, find_python("3.12", "3.13", "3.14"), "numba") / "python"


def watch(site, python, *program, **variables):
    variables |= {"JITSTASH_CACHE": "all", "NUMBA_NUM_THREADS": 2}
    site.run(python, WATCH, *program, env=variables)
    return json.loads((site.app / "watched.json").read_text())


def generated(site, programs):
    return RUNNER, site.write("programs.json", json.dumps(programs)), 11, 12


def test_no_stored_compile_runs_or_reads_what_its_entry_lacks(site, python):
    for program in (generated(site, next(batches(3))), [programs_of("numba") / "kinds.py"]):
        watched = watch(site, python, *program)
        assert watched["findings"] == []
        assert set(watched["counts"]) == {"entries", "asked", "global", "cell", "attribute"}
        assert watched["counts"]["entries"] > 40


@pytest.mark.parametrize(
    ("blind", "finding"),
    [
        ("templates", "Template.generic ran outside a callback"),
        ("globals", "VALUE in <lambda> is not in the key"),
    ],
)
def test_the_watch_finds_what_a_blinded_adapter_misses(site, python, blind, finding):
    programs = {way: program_of(way, "source", "directly", "all") for way in ("template", "global")}
    assert watch(site, python, *generated(site, programs), BLIND=blind)["findings"] == [finding]
