"""A cached result always equals the uncached one, and what does not matter causes no miss."""

import json
import random
import re
import textwrap

import pytest

HEADER = """\
import enum, operator
import numpy as np
from numba import njit, stencil, types, vectorize
from numba.extending import *
"""
# Each defines step(x), whose result depends on N.
DEPENDENCIES = {
    "callee": "step = njit(lambda x: x + N)",
    "global": "VALUE = N\nstep = njit(lambda x: x + VALUE)",
    "closure cell": "step = (lambda k: njit(lambda x: x + k))(N)",
    "default": "step = njit(lambda x, k=N: x + k)",
    "array content": "TABLE = np.array([0, N])\nstep = njit(lambda x: x + TABLE[1])",
    "tuple content": "TABLE = ((0, N), 'a')\nstep = njit(lambda x: x + TABLE[0][1])",
    "enum": "Kind = enum.IntEnum('Kind', {'A': N})\nstep = njit(lambda x: x + Kind.A.value)",
    "option": "step = njit(lambda x: x + 1 / (x - x), error_model=['python', 'numpy'][N % 2])",
    "signature": "step = njit(['f8(f8)', 'i8(f8)'][N % 2])(lambda x: x + 0.25)",
    "local type": """
        @njit(locals={'y': [types.float64, types.int64][N % 2]})
        def step(x):
            y = x + 0.25
            return y""",
    "jitable": "step = register_jitable(lambda x: x + N)",
    "ufunc": "step = vectorize(lambda x: x + N)",
    "stencil": "add = stencil(lambda a: a[0] + N)\nstep = njit(lambda x: add(np.full(1, x))[0])",
    "overload": """
        def step(x): pass
        overload(step)(lambda x: lambda x: x + N)""",
    "choice in an overload": """
        CHOICE = {'odd': N % 2}
        def step(x): pass
        overload(step)(lambda x: (lambda x: x + 1) if CHOICE['odd'] else (lambda x: x + 2))""",
    "intrinsic": """
        @intrinsic
        def step(_, x):
            return x(x), lambda c, b, s, v: b.fadd(v[0], c.get_constant(x, N))""",
    "lowering": """
        def step(x): pass
        type_callable(step)(lambda context: lambda x: x)
        @lower_builtin(step, types.float64)
        def _(c, b, s, v):
            return b.fadd(v[0], c.get_constant(types.float64, N))""",
    "literal": """
        import numba
        colour = njit(lambda text: numba.literally(text))
        TEXT = "#ff000" + str(N % 10)
        step = njit(lambda x: x + ord(colour(TEXT)[6]))""",
    "decorated helper": """
        import contextlib
        @contextlib.contextmanager
        def amount(): yield N
        def step(x): pass
        @overload(step)
        def _(x):
            with amount() as k:
                return lambda x: x + k""",
    "external function": """
        symbol = types.ExternalFunction("labs", types.int64([types.int32, types.int64][N % 2]))
        step = njit(lambda x: symbol(2**40 + int(x)))""",
    "jitclass method": """
        from numba.experimental import jitclass
        @jitclass([])
        class Adder:
            def __init__(self): pass
            def add(self, x): return x + N
        step = njit(lambda x: Adder().add(x))""",
}
# How the cached function reaches it.
ROUTES = (
    "from .leaf import step\ntop = njit(lambda x: step(x), cache=True)",
    "from . import leaf as other\ntop = njit(lambda x: other.step(x), cache=True)",
    "from . import leaf\nmiddle = njit(lambda x: leaf.step(x))\n"
    "top = njit(lambda x: middle(x), cache=True)",
    "from . import leaf\ntop = (lambda m: njit(lambda x: m.step(x), cache=True))(leaf)",
    "from .leaf import step\n@njit(cache=True)\ndef top(x):\n"
    "    def inner(y): return step(y)\n    return inner(x)",
)
MAIN = """
import importlib, json, sys
results = []
for number in range(int(sys.argv[1])):
    top = importlib.import_module(f"program{number}.top").top
    try:
        results.append([repr(top(1.5)), top.stats.cache_misses.total()])
    except ZeroDivisionError:
        results.append(["raised", top.stats.cache_misses.total()])
print(json.dumps(results))
"""


def values_and_misses(result):
    return tuple(map(list, zip(*json.loads(result.stdout), strict=True)))


@pytest.mark.parametrize(("seed", "mode"), [(1, "marked"), (2, "all")])
def test_generated_programs_follow_one_change_each(site, seed, mode):
    generator = random.Random(seed)
    programs = [
        (body, generator.choice(ROUTES), generator.randrange(99)) for body in DEPENDENCIES.values()
    ]
    generator.shuffle(programs)

    def write(directory, change=0, comment=""):
        for number, (body, route, value) in enumerate(programs):
            leaf = re.sub(r"\bN\b", str(value + change), textwrap.dedent(body))
            site.write(f"{directory}/program{number}/leaf.py", comment + HEADER + leaf)
            site.write(f"{directory}/program{number}/top.py", comment + HEADER + route)
        return site.write(f"{directory}/main.py", MAIN), len(programs)

    def cached(*program, **variables):
        return values_and_misses(site.python(*program, env={"JITSTASH_CACHE": mode} | variables))

    before, _ = cached(*write("here"))
    assert cached(*write("moved", comment="# A comment.\n\n"), PYTHONHASHSEED=seed) == (
        before,
        [0] * len(programs),
    )
    changed = write("here", change=1)
    expected, _ = values_and_misses(site.stock(*changed))
    assert all(old != new for old, new in zip(before, expected, strict=True))
    assert cached(*changed)[0] == expected


# No name in the cached function leads to these, so each needs a process of its own.
UNNAMED = {
    "operator": """
        @overload(operator.matmul)
        def _(a, b):
            if a == types.int64:
                return lambda a, b: N
        top = njit(lambda x: x @ x, cache=True)""",
    "method": """
        overload_method(types.Integer, "other")(lambda x: lambda x: N)
        top = njit(lambda x: x.other(), cache=True)""",
    "lowering of an operator": """
        @lower_builtin(operator.neg, types.int64)
        def _(context, builder, signature, values):
            return context.get_constant(types.int64, N)
        top = njit(lambda x: -x, cache=True)""",
    "overload of a NumPy function": """
        overload(np.base_repr)(lambda number: lambda number: N)
        top = njit(lambda x: np.base_repr(x), cache=True)""",
}


@pytest.mark.parametrize("name", UNNAMED)
def test_an_extension_that_no_name_leads_to_is_in_the_key(site, name):
    def run(value):
        body = textwrap.dedent(UNNAMED[name]).replace("N", value)
        return site.python("-c", f"{HEADER}{body}\nprint(top(1), top.stats.cache_misses.total())")

    assert [run(value).stdout for value in "787"] == ["7 1\n", "8 1\n", "7 0\n"]


def test_another_answer_of_an_overload_matters_only_where_it_applies(site):
    code = """
        import os
        @overload(operator.matmul)
        def _(a, b):
            value = int(os.environ["VALUE"])
            if a == types.int64:
                return lambda a, b: value
        print(njit(lambda x: x + x, cache=True)(1), njit(lambda x: x @ x, cache=True)(1))
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code))
    assert site.python(program, env={"VALUE": 7}).stdout == "2 7\n"
    again = site.python(program, env={"VALUE": 8})
    assert (again.stdout, again.report["hits"], again.report["compiles"]) == ("2 8\n", 1, 1)


def test_settings_and_processors_have_entries_side_by_side(site):
    code = """
        pick = njit(lambda a: a[6], cache=True)
        try:
            value = pick(np.arange(9)[:4])
        except IndexError:
            value = "raised"
        print(value, pick.stats.cache_misses.total())
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code))
    variants = [
        ({}, "6"),
        ({"NUMBA_BOUNDSCHECK": 1}, "raised"),
        ({"NUMBA_CPU_NAME": "generic"}, "6"),
    ]
    for misses in (1, 0):
        for variables, value in variants:
            assert site.python(program, env=variables).stdout == f"{value} {misses}\n"


def test_a_callee_that_froze_an_older_value_poisons_no_entry(site):
    code = """
        import sys
        VALUE, TABLE = 1, np.ones(1, int)
        reads_global, recompiled = njit(lambda: VALUE), njit(lambda: VALUE + 0)
        has_default, middle = njit(lambda a=TABLE: a[0]), njit(lambda: recompiled())
        if sys.argv[1] == "early":
            reads_global(), middle(), njit(lambda: has_default())()
        VALUE = TABLE[0] = 2
        recompiled.recompile()
        print([njit(lambda: f(), cache=True)() for f in (reads_global, has_default, middle)])
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code))
    for when, value in [("early", 1), ("late", 2), ("early", 1)]:
        assert site.python(program, when).stdout == f"{[value] * 3}\n"


def test_the_attributes_of_a_custom_type_are_in_the_key(site):
    code = """
        import sys
        class Fixed(types.Opaque):
            def __init__(self, digits):
                self.digits = digits
                super().__init__("Fixed")
        class Value:
            _numba_type_ = Fixed(int(sys.argv[1]))
        register_model(Fixed)(models.OpaqueModel)
        unbox(Fixed)(lambda kind, value, c: NativeValue(value))
        @overload_attribute(Fixed, "digits")
        def _(kind):
            digits = kind.digits
            return lambda kind: digits
        top = njit(lambda value: value.digits, cache=True)
        print(top(Value()), top.stats.cache_misses.total())
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code))
    assert [site.python(program, n).stdout for n in "121"] == ["1 1\n", "2 1\n", "1 0\n"]


def test_inherited_fastmath_is_as_without_the_cache(site):
    code = """
        import math, sys
        callee = njit(lambda x: math.isnan(x), cache=True)
        fast = njit(lambda x: callee(x), fastmath=True, cache=True)
        exact = njit(lambda x: callee(x), cache=True)
        print([globals()[name](math.nan) for name in sys.argv[1:]])
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code))
    poisoned = site.stock(program, "fast", "exact", "callee").stdout
    assert "False" in poisoned
    assert site.python(program, "fast", "exact", "callee").stdout == poisoned
    assert site.python(program, "exact", "callee").stdout == "[True, True]\n"
    warm = site.python(program, "fast", "exact", "callee")
    assert (warm.stdout, warm.report["compiles"]) == (poisoned, 0)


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
