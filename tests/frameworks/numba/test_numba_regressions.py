"""Situations from public bug reports, in which Numba's own cache is stale, useless or fatal."""

import os
import time

import pytest
from rigs import JITSTASH, PYTHON, files_in, unprivileged

TRIANGLE = """
    from numba import njit

    @njit(cache=True)
    def triangle(n):
        total = 0
        for i in range(n + 1):
            total += i
        return total

    print(triangle(100), triangle.stats.cache_misses.total())
"""
OPERATIONS = """
    from numba import njit
    double = njit(cache=True)(lambda x: 2 * x)
    triple = njit(cache=True)(lambda x: 3 * x)
"""


@pytest.fixture(params=["marked", pytest.param("all", marks=pytest.mark.large)])
def mode(request):
    return {"JITSTASH_CACHE": request.param}


@pytest.fixture
def job(site, mode):
    """Return a function that runs main.py, bound by file modes, and gives its numbers."""

    def job(*arguments, node=None):
        command = (*unprivileged(), JITSTASH, "run", "--", PYTHON, "main.py", *arguments)
        return [*map(int, site.call(*command, env=mode, node=node).stdout.split())]

    return job


def make_read_only(site, *directories):
    site.call("chmod", "-R", "a-w", *directories)
    for directory in directories:
        site.call(*unprivileged(), "touch", directory / "file", status=1)


@pytest.mark.parametrize(
    "use",
    [
        "top = (lambda f: njit(cache=True)(lambda x: f(x) + 1))(chosen); value = top(10)",
        "top = njit(cache=True)(lambda f, x: f(x) + 1); value = top(chosen, 10)",
    ],
    ids=["in a closure", "as an argument"],
)
def test_a_jitted_function_that_is_passed_in_gives_a_hit_and_another_its_own_value(site, job, use):
    site.write("operations.py", OPERATIONS)
    program = f"""
        import operations, sys
        from numba import njit
        chosen = getattr(operations, sys.argv[1])
        {use}
        print(value, top.stats.cache_misses.total())
    """
    site.write("main.py", program)
    assert job("double") == [21, 1]
    assert job("double", node="second") == [21, 0]
    assert job("triple", node="second") == [31, 1]


def test_an_edit_two_files_away_is_seen_though_size_and_time_are_the_same(site, job):
    start = "from numba import njit\n"
    leaf = site.write("leaf.py", start + "step = njit(cache=True)(lambda x: x + 1)")
    site.write("middle.py", start + "import leaf\ntwice = njit(lambda x: leaf.step(leaf.step(x)))")
    program = """
        from middle import njit, twice
        top = njit(cache=True)(lambda x: 10 * twice(x))
        print(top(1), top.stats.cache_misses.total())
    """
    site.write("main.py", program)
    assert job(node="first") == [30, 1]
    before = leaf.stat()
    leaf.write_text(leaf.read_text().replace("x + 1", "x + 4"))
    os.utime(leaf, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert job(node="first") == [90, 1]
    assert job() == [90, 0]


def test_files_that_a_crash_has_emptied_are_a_miss_and_are_replaced(site, job):
    site.write("main.py", TRIANGLE)
    assert job(node="first") == [5050, 1]
    for path in files_in(site.tier) + files_in(site.root / "node-first"):
        path.chmod(path.stat().st_mode | 0o200)
        path.write_bytes(b"")
    assert job(node="first") == [5050, 1]
    assert job() == [5050, 0]


def test_a_read_only_program_with_a_read_only_home_is_cached(site, job):
    site.write("main.py", TRIANGLE)
    make_read_only(site, site.app, site.home)
    assert job() == [5050, 1]
    assert job() == [5050, 0]


def test_a_cache_that_was_filled_and_then_made_read_only_is_used(site, job):
    site.write("main.py", TRIANGLE)
    assert job() == [5050, 1]
    make_read_only(site, site.app, site.tier)
    assert job() == [5050, 0]


def test_two_nodes_that_compile_one_gufunc_at_once_leave_a_usable_cache(site, job, mode):
    """See https://github.com/numba/numba/pull/10814."""
    program = """
        import os, sys
        import numba, numba.core.event, numpy as np

        class PauseOnce(numba.core.event.Listener):
            def on_start(self, _):
                open("paused", "w").close()
                sys.stdin.read()
            def on_end(self, _):
                pass

        if sys.argv[1:] == ["slow"]:
            numba.njit(lambda: 0)()  # This shifts the numbers in the names of later symbols.
            numba.core.event.register("numba:run_pass", PauseOnce())

        @numba.guvectorize(["void(int64[:], int64[:])"], "(n)->()", cache=True)
        def row_sum(row, out):
            out[0] = 0
            for x in row:
                out[0] += x

        print(row_sum(np.arange(5)))
    """
    site.write("main.py", program)
    with site.start(JITSTASH, "run", "--", PYTHON, "main.py", "slow", env=mode) as slow:
        while not (site.app / "paused").exists():
            assert slow.poll() is None, slow.stderr.read()
            time.sleep(0.05)
        assert job() == [10]
        out, err = slow.communicate("", 300)
    assert (slow.returncode, out) == (0, "10\n"), err
    assert job() == [10]


def test_a_callee_that_reads_a_method_of_a_class_has_not_changed_by_a_second_read(site, job):
    program = """
        import numba
        from numba.typed import List
        callee = numba.njit(lambda: len(List.empty_list(numba.int64)))
        top = numba.njit(cache=True)(lambda: callee() + 1)
        print(numba.njit(cache=True)(lambda: callee())(), top(), top.stats.cache_misses.total())
    """
    site.write("main.py", program)
    assert [job(), job()] == [[0, 1, 1], [0, 1, 0]]


def test_a_programs_own_counter_of_names_stops_no_caching_and_makes_no_clash(site, job):
    """Each job's function would get the same symbol, and the caller would link only one of them."""
    program = """
        import itertools, sys
        import numba

        numba.core.bytecode.FunctionIdentity._unique_ids = itertools.count(1)

        def times(factor):
            return numba.njit(cache=True)(lambda x: factor * x)

        first, *others = (times(int(word)) for word in sys.argv[1:])
        print(first(1), first.stats.cache_misses.total())
        for second in others:
            print(second(1), second.stats.cache_misses.total())
            print(numba.njit(lambda x: 10 * first(x) + second(x))(1))
    """
    site.write("main.py", program)
    assert [job("2"), job("3")] == [[2, 1], [3, 1]]
    assert job("2", "3") == [2, 0, 3, 0, 23]
