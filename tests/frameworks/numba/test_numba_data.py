"""A data set that Numba copies into code reaches no place where another user could read it."""

import textwrap

import pytest
from kernel_rigs import sampled

HEADER = """\
import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import *
"""


def test_all_keeps_captured_data_on_the_node(site):
    code = """
        TABLE = np.arange(256)
        def searcher(data):
            return njit(lambda i: data[i])
        print([searcher(np.full(200, 0.5 + n))(0) for n in range(3)], njit(lambda i: TABLE[i])(1))
        import numba, typing
        DATA = np.ones(5000)
        class Row(typing.NamedTuple):
            number: int
            def value(self): return DATA[self.number]
        njit(lambda i: Row(i))(0)
        njit(lambda text: len(numba.literally(text)))("secret" * 100)
        marked = np.ones(200)
        njit(lambda i: marked[i], cache=True)(0)
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code))
    everything = {"JITSTASH_CACHE": "all"}
    assert site.python(program, node="one", env=everything).report["published"] == 3
    assert not [label for label in site.labels() if "searcher" in label]
    assert site.python(program, node="one", env=everything).report["compiles"] == 0
    assert site.python(program, env=everything).report["compiles"] == 4


def test_a_data_set_that_a_marked_function_captures_reaches_no_tier_that_others_can_read(site):
    code = """
        PATIENTS = np.random.default_rng(1).random(50_000)
        assert njit(lambda i: PATIENTS[i], cache=True)(7) == PATIENTS[7]
        assert njit(lambda i: i, cache=True)(7) == 7
        """
    site.tier.mkdir()
    site.tier.chmod(0o1777)
    report = site.python(site.write("app.py", HEADER + textwrap.dedent(code)), umask=0o077).report
    assert (report["compiles"], report["published"]) == (2, 1)
    assert sum(pack.stat().st_size for pack in site.packs()) < 100_000


def test_each_default_is_a_small_table_or_a_data_set_by_itself(site):
    code = """
        many = ", ".join(f"a{n}=np.array({n}.0)" for n in range(40))
        njit(eval(f"lambda i, {many}: i"))(0)
        njit(lambda i, row=np.arange(40.0): i)(0)
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code))
    report = site.python(program, env={"JITSTASH_CACHE": "all"}).report
    assert (report["compiles"], report["published"]) == (2, 1)


def test_a_wrapper_of_a_marked_function_is_not_marked_in_a_worker(site):
    code = """
        import functools, os, pickle
        DATA = np.ones(5000)
        marked = njit(lambda i: i, cache=True)
        pickle.dumps(marked)
        wrapper = functools.wraps(marked.py_func)(lambda i: DATA[i])
        if os.fork() == 0:
            print(njit(wrapper)(0), flush=True)
            os._exit(0)
        os.wait()
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code))
    result = site.python(program, env={"JITSTASH_CACHE": "all"})
    assert (result.stdout, result.report["compiles"], result.report["published"]) == ("1.0\n", 1, 0)


# Each defines sample(i), and loads the data only while that is compiled.
LOADERS = {
    "an overload's array": """
        def sample(i): pass
        @overload(sample)
        def _(i):
            data = np.load("data.npy")
            return lambda i: data[i]""",
    "an overload's small globals": """
        def sample(i): pass
        @overload(sample)
        def _(i):
            space = {f"a{n}": row for n, row in enumerate(np.load("data.npy").reshape(20, -1))}
            return eval(f"lambda i: ({', '.join(space)})[i // 100][i % 100]", space)""",
    "an overload's generated source": """
        def sample(i): pass
        @overload(sample)
        def _(i):
            return eval(f"lambda i: {tuple(np.load('data.npy')[:600].tolist())}[i]")""",
    "a helper that an overload generates": """
        def sample(i): pass
        @overload(sample)
        def _(i):
            helper = njit(eval(f"lambda i: {tuple(np.load('data.npy')[:600].tolist())}[i]"))
            return lambda i: helper(i)""",
    "an intrinsic's small integers": """
        @intrinsic
        def byte(_, i):
            def emit(c, b, s, v):
                data = (np.load("data.npy").view(np.uint8) % 10).tolist()
                return b.extract_element(ir.VectorType(ir.IntType(8), len(data))(data), v[0])
            return types.int8(i), emit
        sample = njit(lambda i: 0 * byte(i) + SEVENTH, inline="always")""",
    "an intrinsic's constant": """
        @intrinsic
        def table(_):
            kind = types.Array(types.float64, 1, "C", readonly=True)
            return kind(), lambda c, b, s, v: c.make_constant_array(b, kind, np.load("data.npy"))
        sample = njit(lambda i: table()[i], inline="always")""",
    "an intrinsic's numbers": """
        @intrinsic
        def sample(_, i):
            def emit(c, b, s, v):
                data = np.load("data.npy").tolist()
                return b.extract_element(ir.VectorType(ir.DoubleType(), len(data))(data), v[0])
            return types.float64(i), emit""",
}


@pytest.mark.parametrize("name", sampled(LOADERS, 2))
def test_data_that_a_callback_loads_goes_only_where_its_owner_alone_can_read(site, name):
    job = """
        import sys
        data = np.random.default_rng(1).random(2000)
        np.save("data.npy", data)
        SEVENTH = data[7]
        assert njit(lambda i: sample(i), cache=sys.argv[1] == "marked")(7) == data[7]
        """
    program = site.write("app.py", HEADER + textwrap.dedent(LOADERS[name]) + textwrap.dedent(job))

    def published(marking, mode):
        tier = site.root / f"{marking}-{mode}"
        tier.mkdir(mode)
        variables = {"JITSTASH_CACHE": "all", "JITSTASH_PATH": tier}
        report = site.python(program, marking, env=variables).report
        assert report["uncacheable"] == 0
        return min(report["published"], 1)

    assert published("unmarked", 0o700) == 0
    assert published("marked", 0o755) == 0
    assert published("marked", 0o700) == 1
