"""A hit leaves the process as a compile would, so a warm job prints what plain Numba prints."""

import textwrap

import pytest
from kernel_rigs import sampled

HEADER = """\
import functools, os, sys
import numba
import numpy as np
from numba import njit, stencil, types
from numba.extending import *
jit = njit(cache=sys.argv[1] == "cache")
"""
PROGRAMS = {
    "a callee's values": """
        import types as pytypes
        settings = pytypes.ModuleType("settings")
        VALUE, TABLE, settings.n, RECORD = 1, np.ones(1, int), 1, np.ones(1, [("x", int)])[0]
        def cell():
            k = 1
            def change():
                nonlocal k
                k = 2
            return njit(lambda: k), change
        closure, change = cell()
        jitable = register_jitable(lambda: VALUE)
        reads = njit(lambda a=TABLE: (VALUE, a[0], settings.n, RECORD.x, closure(), jitable()))
        jit(lambda: reads())()
        VALUE = TABLE[0] = settings.n = RECORD["x"] = 2
        change()
        print(jit(lambda: (reads(), jitable()))(), closure())""",
    "an overload that is inlined into another": """
        VALUE = 1
        def inlined(): pass
        overload(inlined, inline="always")(lambda: lambda: VALUE)
        jitable = register_jitable(lambda: inlined())
        jit(lambda: jitable())()
        VALUE = 2
        print(jit(lambda: jitable() + 0)(), jit(lambda: inlined())())""",
    "a callee that is compiled again": """
        VALUE = 1
        callee = njit(lambda: VALUE)
        middle = njit(lambda: callee())
        jit(lambda: middle())()
        VALUE = 2
        callee.recompile()
        print(middle(), callee())""",
    "a callee's settings and return type": """
        callee = njit(lambda a: a[6] / 7)
        row = np.arange(9.0)[:4]
        jit(lambda a: callee(a))(row)
        os.environ["NUMBA_BOUNDSCHECK"] = "1"
        callee.compile("float32(float64[::1])")
        print(callee(row))""",
    "a callee's signatures, and their order": """
        callee, other = njit(lambda x: x + 1), njit(lambda x: x * 2)
        jit(lambda x: callee(x) + other(x))(1)
        callee(1.5)
        print(njit(lambda x: (callee if x else other)(x))(2), callee.nopython_signatures)
        print([callee.overloads[one].signature for one in callee.overloads])""",
    "a helper of Numba's": """
        njit(lambda a, b: a / b, fastmath=True, cache=sys.argv[1] == "cache")(1j, 2j)
        exact = njit(lambda a, b: a / b)  # Numba gives it the division that it has already.
        print([exact(*row) for row in np.random.default_rng(0).random((200, 4)).view(complex)])""",
    "a stencil's neighborhood": """
        smooth = stencil(lambda a: a[-1] + a[1])
        jit(lambda a: smooth(a))(np.ones(4))
        print(smooth.neighborhood)""",
    "the types that inspection shows": """
        VALUE = 1
        top = jit(lambda: VALUE)
        top()
        VALUE = 0.5
        print(set(map(str, top.overloads[()].type_annotation.typemap.values())) & {"float64"})""",
}


@pytest.mark.parametrize("name", sampled(PROGRAMS, 2))
def test_after_a_hit_this_is_as_after_a_compile(site, name):
    program = site.write("app.py", HEADER + textwrap.dedent(PROGRAMS[name]))
    stock = site.stock(program, "plain").stdout
    cold, warm = (site.python(program, "cache") for _ in range(2))
    assert (cold.stdout, warm.stdout) == (stock, stock)
    assert warm.report["hits"] > 0


def test_a_function_that_the_program_drops_is_freed_and_no_argument_is_kept(site):
    code = """
        import gc, weakref
        gc.disable()
        def work():
            callee = njit("f8(f8)")(lambda x: x + 1)
            top, row = jit(lambda a: callee(a[0])), np.ones(2)
            top(row)
            return [weakref.ref(one) for one in (row, callee, top, top.py_func)]
        row, *functions = work()
        print(row())
        gc.collect(), gc.collect()
        print([function() for function in functions])
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code))
    outputs = [site.python(program, "cache").stdout for _ in range(2)]
    assert outputs == ["None\n[None, None, None]\n"] * 2
