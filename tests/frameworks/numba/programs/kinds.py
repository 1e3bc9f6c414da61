"""One case for each kind of Numba function. It prints each one's value and count of compiles."""

import collections
import ctypes
import enum
import json
import os
import sys

import numba as nb
import numpy as np
from numba.core import event, types
from numba.experimental import jitclass, structref
from numba.extending import intrinsic, overload, overload_method, register_jitable

CACHE = os.environ.get("MARK") == "1"
jit = nb.njit(cache=CACHE)
cases = {}


def case(function):
    cases[function.__name__] = function


@jit
def double(x):
    return 2 * x


@jit
def apply(function, x):
    return function(x)


@case
def eager():
    return nb.njit("f4(i8)", cache=CACHE)(lambda x: x / 3)(1)


@case
def defaults_and_star_arguments():
    return jit(lambda x, y=2.5: x * y)(2), jit(lambda *terms: len(terms))(1, 2.0)


@case
def options():
    @nb.njit(cache=CACHE, fastmath=True, locals={"total": nb.float32})
    def total_of(n):
        total = 0
        for i in range(int(n)):
            total += i / 3
        return total

    return total_of(3), total_of(4.0), "b" in jit(lambda x: "b" if x in {1, 2} else "")(1)


@case
def ufuncs():
    eager = nb.vectorize(["f8(f8)"], cache=CACHE)(lambda x: x + 1)
    lazy = nb.vectorize(cache=CACHE)(lambda x: x + 2)
    threaded = nb.vectorize(["f8(f8)"], target="parallel", cache=CACHE)(lambda x: x + 3)
    return [one(np.arange(2.0)).tolist() for one in (eager, lazy, threaded)]


@case
def loops_that_a_caller_gives_a_ufunc():
    lazy = nb.vectorize(cache=CACHE)(lambda x: x + 4)
    return jit(lambda x: lazy(x))(1.5), lazy(np.arange(2)).dtype.name


@case
def gufuncs():
    def row_sum(row, out):
        out[0] = row.sum()

    made = [
        nb.guvectorize(["void(f8[:], f8[:])"], "(n)->()", target=target, cache=CACHE)(row_sum)
        for target in ("cpu", "parallel")
    ]
    return [one(np.ones((2, 3))).tolist() for one in made]


@case
def one_kernel_in_two_layouts():
    def total(row, out):
        out[:] = row[0] + 1

    found = []
    for target in ("cpu", "parallel"):
        for layout, shape in (("(n)->()", 2), ("(n)->(n)", (2, 3))):
            made = nb.guvectorize(["void(f8[:], f8[:])"], layout, target=target, cache=CACHE)(total)
            found.append(made(np.ones((2, 3)), np.zeros(shape)).tolist())
    return found


@case
def cfunc_as_argument_and_as_global():
    half = nb.cfunc("f8(f8)", cache=CACHE)(lambda x: x / 2)
    return half.ctypes(1), apply(half, 3.0), jit(lambda x: half(x))(5.0)


@case
def ctypes_function():
    cosine = ctypes.CDLL("libm.so.6").cos
    cosine.restype, cosine.argtypes = ctypes.c_double, [ctypes.c_double]
    return jit(lambda x: cosine(x))(0.0)


@case
def dispatcher_as_argument_and_as_value():
    values = [apply(double, n) for n in range(100)]
    passes_on = jit(lambda x: apply(double, x))
    return sum(values), len(apply.signatures) - 1, passes_on(4), jit(lambda: double)() is double


@case
def parallel_and_thread_count():
    @nb.njit(parallel=True, cache=CACHE)
    def total(n):
        result = 0
        for i in nb.prange(n):
            result += i
        return result

    return total(10), jit(lambda: nb.get_num_threads())()


@case
def callee_of_a_loaded_caller():
    callee = jit(lambda x: x - 1)
    jit(lambda x: callee(x))(1)
    callee.disable_compile()
    return callee.signatures


@case
def chunk_size():
    @nb.njit(parallel=True, cache=CACHE)
    def total(a):
        with nb.parallel_chunksize(2):
            return a.sum()

    return total(np.ones(4))


@case
def stencil():
    smooth = nb.stencil(lambda a: a[-1] + a[1])
    return jit(lambda a: smooth(a))(np.arange(4.0)).tolist()


@case
def generator():
    @jit
    def count(n):
        for i in range(n):  # noqa: UP028
            yield i

    return list(count(3))


@jit
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


@jit
def is_even(n):
    return True if n == 0 else is_odd(n - 1)


@jit
def is_odd(n):
    return False if n == 0 else is_even(n - 1)


@case
def recursion():
    return factorial(5), is_even(7)


class Refusal(Exception):
    pass


class Colour(enum.Enum):
    RED = 1


Point = collections.namedtuple("Point", "x y")


@case
def classes_of_the_main_module():
    @jit
    def refuse(n):
        raise Refusal("no", n)

    try:
        refuse(1)
    except Refusal as error:
        moved = jit(lambda p: Point(p.y, p.x))(Point(1, 2))
        return error.args, type(moved) is Point, jit(lambda: Colour.RED)() is Colour.RED


def plain(x):
    raise NotImplementedError


@overload(plain)
def _(x):
    return lambda x: x + 10


@overload_method(types.Integer, "tripled")
def _(x):
    return lambda x: 3 * x


@intrinsic
def negated(_, x):
    return x(x), lambda context, builder, signature, values: builder.neg(values[0])


@register_jitable
def jitable(x):
    return x + 100


@case
def extensions():
    return jit(lambda x: (plain(x), x.tripled(), negated(x), jitable(x)))(1)


@case
def function_without_a_module():
    space = {}
    exec("def made(x): return x + 7", space)
    return jit(space["made"])(1)


@structref.register
class BoxType(types.StructRef):
    pass


class Box(structref.StructRefProxy):
    pass


structref.define_proxy(Box, BoxType, ["content"])


@case
def struct():
    box = jit(lambda x: Box(x))(1.5)
    return type(box) is Box, jit(lambda box: box.content)(box)


@jitclass
class Counter:
    count: int

    def __init__(self):
        self.count = 0

    def step(self):
        self.count += 1
        return self


@case
def jitted_class():
    counter = jit(lambda: Counter().step())()
    return jit(lambda counter: counter.step().count)(counter)


@case
def unmarked_containers_and_methods():
    numbers, names = nb.typed.List([1, 2]), nb.typed.Dict()
    names[1] = 2.5
    return list(numbers), names[1], Counter().step().count


LARGE = np.ones(200_000)
log = []


@case
def refused_object_mode_without_types():
    return nb.jit("()", forceobj=True, cache=CACHE)(lambda x: x + 1)(1)


@case
def refused_large_array():
    return jit(lambda: LARGE.sum())()


@case
def refused_object_mode():
    @jit
    def note(x):
        with nb.objmode():
            log.append(x)

    note(1)
    return log


@intrinsic
def address_of_log(_):
    return types.intp(), lambda context, *_: context.get_constant(types.intp, id(log))


@case
def refused_address_as_a_number():
    return jit(lambda: address_of_log())() == id(log)


@case
def refused_recursion_with_other_types():
    @jit
    def descend(n, bonus):
        return bonus if n == 0 else n + descend(n - 1, 0)

    return descend(4, 9)


if __name__ == "__main__":
    results = {}
    for name in sys.argv[1:] or cases:
        with event.install_recorder("numba:compile") as recorder:
            value = cases[name]()
        results[name] = {"value": repr(value), "compiles": len(recorder.buffer) // 2}
    print(json.dumps(results))
