"""A foreign callback is asked again at a load: the same answer is a hit, and another a miss."""

import json
import textwrap

import pytest
from kernel_rigs import release

HEADER = """\
import collections, ctypes, json, operator, os, random, sys
import numba
import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import *
"""


def program(site, *pieces):
    return site.write("app.py", HEADER + "\n".join(map(textwrap.dedent, pieces)))


def test_answers_a_b_a_b_are_a_miss_a_miss_a_hit_and_a_hit(site):
    code = """
        getenv = ctypes.CDLL(None).getenv
        getenv.restype, getenv.argtypes = ctypes.c_char_p, [ctypes.c_char_p]
        def imports():
            from settings import N
            return N
        readers = (lambda: open("n").read(), lambda: os.environ["N"], lambda: getenv(b"N"), imports)
        for read in readers:
            def stub(): pass
            overload(stub)(lambda: (lambda n: lambda: n)(int(read())))
            top = njit(eval(f"lambda: (stub(), {readers.index(read)})[0]"), cache=True)
            print(top(), top.stats.cache_hits.total())
        """
    app = program(site, code)
    for number, hit in ((1, 0), (2, 0), (1, 1), (2, 1)):
        site.write("n", str(number))
        site.write("settings.py", f"N = {number}")
        result = site.python(app, env={"N": number})
        assert result.stdout == f"{number} {hit}\n" * 4
        assert (result.report["hits"], result.report["compiles"]) == (4 * hit, 4 - 4 * hit)


def test_the_source_of_a_callback_is_in_no_key(site):
    def hits(body):
        code = f"""
            def stub(x): {body}
            @overload(stub)
            def _(x):
                {body}
                return lambda x: x + 1
            @intrinsic
            def negated(_, x):
                def emit(context, builder, signature, values):
                    {body}
                    return builder.neg(values[0])
                return x(x), emit
            assert njit(lambda x: negated(stub(x)), cache=True)(1) == -2
            """
        return site.python(program(site, code)).report["hits"]

    assert [hits("pass"), hits("import socket; socket.gethostname()")] == [0, 1]


# Every callback counts its calls and draws from one seeded generator, so its result shows each call
# that came before it. The one that the job names gives another answer.
DRAWING = """
    calls, generator = collections.Counter(), random.Random(0)
    def draw(name):
        calls[name] += 1
        return generator.randrange(1000) + (name == sys.argv[1])

    def first(x): pass
    @overload(first)
    def _(x):
        k = draw("overload")
        return lambda x: x + k

    def inlined(x): pass
    overload(inlined, inline="always")(lambda x: (lambda k: lambda x: x * k)(draw("inlined")))

    def declining(x): pass
    @overload(declining)
    def _(x):
        draw("raising overload")
        raise numba.TypingError("not this one")
    @overload(declining)
    def _(x):
        draw("declining overload")
        return (lambda x: -x) if sys.argv[1] == "declining overload" else None
    overload(declining)(lambda x: lambda x: x)

    @intrinsic
    def second(_, x):
        k = draw("intrinsic")
        def emit(context, builder, signature, values):
            table = np.array([k, draw("emit")], float)
            kind = numba.typeof(table)
            with builder.if_then(builder.fcmp_ordered("<", values[0], values[0].type(-1e9)), False):
                context.call_conv.return_user_exc(builder, ValueError, ("too small",))
            cell = cgutils.alloca_once_value(builder, values[0])
            array = context.make_constant_array(builder, kind, table)
            total = context.compile_internal(builder, lambda a: a[0] + a[1], x(kind), [array])
            with cgutils.for_range(builder, context.get_constant(types.intp, 2)):
                builder.store(builder.fadd(builder.load(cell), total), cell)
            return builder.load(cell)
        return x(x), emit

    def third(x): pass
    @type_callable(third)
    def _(context):
        def typer(x):
            draw("template")
            return types.float32 if sys.argv[1] == "template" else x
        return typer
    @lower_builtin(third, types.float64)
    def _(context, builder, signature, values):
        value = builder.fdiv(values[0], context.get_constant(types.float64, 1 + draw("lowering")))
        return context.cast(builder, value, types.float64, signature.return_type)

    ROW = np.arange(3.0)
    callee = njit(lambda x: second(declining(x)))

    @njit(cache=sys.argv[2] == "cache")
    def top(x):
        try:
            x = second(x)
        except Exception:
            x = 0.0
        return third(callee(first(x)) + ROW[1]), second(inlined(x))

    other = njit(lambda x: callee(x) + first(x), cache=sys.argv[2] == "cache")
    results = top(1.0), top(-2e9), other(1.0), callee(1.0), generator.random()
    print(json.dumps([results, calls]))
    """


CHANGES = ["overload", "declining overload", "intrinsic", "emit", "template", "lowering"]


@pytest.mark.parametrize(
    "changes",
    [["overload", "lowering"], pytest.param(CHANGES, marks=pytest.mark.large)],
    ids=["two", "all"],
)
def test_each_callback_runs_as_often_as_without_the_cache_and_has_the_same_effects(site, changes):
    app = program(site, DRAWING)
    for change in ("nothing", *changes):
        stock = json.loads(site.stock(app, change, "plain").stdout)
        cold, warm = (site.python(app, change, "cache") for _ in range(2))
        assert (json.loads(cold.stdout), cold.report["uncacheable"]) == (stock, 0), change
        assert cold.report["compiles"] > 0
        assert (json.loads(warm.stdout), warm.report["compiles"]) == (stock, 0), change


def test_a_check_stops_at_the_first_other_answer(site):
    code = """
        def choice(): pass
        def branch(): pass
        overload(branch)(lambda: print("asked") or (lambda: 1))
        overload(choice)(lambda: (lambda: branch()) if sys.argv[1] == "branch" else (lambda: 2))
        print(njit(lambda: choice(), cache=True)())
        """
    app = program(site, code)
    outputs = [site.python(app, word).stdout for word in ("branch", "other", "branch")]
    assert outputs == ["asked\n1\n", "2\n", "asked\n1\n"]


def test_the_garbage_collector_pauses_only_within_a_check(site):
    code = """
        import gc
        def stub(): pass
        overload(stub)(lambda: print(gc.isenabled()) or (lambda: 1))
        njit(lambda: stub(), cache=True)()
        print(gc.isenabled())
        gc.disable()
        njit(lambda: 2, cache=True)()
        print(gc.isenabled())
        """
    outputs = [site.python(program(site, code)).stdout.split() for _ in range(2)]
    assert outputs == [["True", "True", "False"], ["False", "True", "False"]]


def test_an_overload_that_is_registered_since_is_seen(site):
    code = """
        def stub(x): pass
        if sys.argv[1] == "more":
            overload(stub)(lambda x: lambda x: 1)
            overload(np.sinc)(lambda x: lambda x: 42.0)
        overload(stub)(lambda x: lambda x: 2)
        print(njit(lambda x: stub(x), cache=True)(0), njit(lambda x: np.sinc(x), cache=True)(0.0))
        """
    app = program(site, code)
    assert [site.python(app, word).stdout for word in ("few", "more")] == ["2 1.0\n", "1 42.0\n"]


def test_a_type_with_a_model_boxing_and_a_constructor_is_a_hit(site):
    code = """
        class Span:
            def __init__(self, low, high):
                self.low, self.high = low, high
        class SpanType(types.Type):
            def __init__(self):
                super().__init__(name="Span")
            @property
            def key(self):
                return self.name
        span = SpanType()
        typeof_impl.register(Span)(lambda value, context: span)
        type_callable(Span)(lambda context: lambda low, high: span)
        @register_model(SpanType)
        class Model(models.StructModel):
            def __init__(self, manager, kind):
                super().__init__(manager, kind, [("low", types.float64), ("high", types.float64)])
        for name in ("low", "high"):
            make_attribute_wrapper(SpanType, name, name)
        overload_attribute(SpanType, "width")(lambda one: lambda one: one.high - one.low)
        @lower_builtin(Span, types.float64, types.float64)
        def _(context, builder, signature, values):
            return cgutils.pack_struct(builder, values)
        @unbox(SpanType)
        def _(kind, value, c):
            ends = [c.pyapi.object_getattr_string(value, name) for name in ("low", "high")]
            numbers = [c.pyapi.float_as_double(end) for end in ends]
            for end in ends:
                c.pyapi.decref(end)
            return NativeValue(cgutils.pack_struct(c.builder, numbers), c.pyapi.c_api_error())
        @box(SpanType)
        def _(kind, value, c):
            order = (0, 1) if sys.argv[1] == "plain" else (1, 0)
            ends = [c.pyapi.float_from_double(c.builder.extract_value(value, at)) for at in order]
            cls = c.pyapi.unserialize(c.pyapi.serialize_object(Span))
            return c.pyapi.call_function_objargs(cls, ends)
        made = njit(lambda one: Span(one.low, one.width), cache=True)(Span(1.0, 4.0))
        print(type(made) is Span, made.low, made.high)
        """
    app = program(site, code)
    for hits in (0, 1):
        for word, ends in (("plain", "1.0 3.0"), ("swapped", "3.0 1.0")):
            result = site.python(app, word)
            assert (result.stdout, result.report["hits"]) == (f"True {ends}\n", hits)


def test_boxing_an_array_is_a_hit_and_a_type_keeps_its_members(site):
    code = """
        class Wrapped(types.Type):
            combine = staticmethod(operator.add)
        wrapped, row = Wrapped("Wrapped"), types.float64[::1]
        register_model(Wrapped)(lambda manager, _: models.ArrayModel(manager, row))
        box(Wrapped)(lambda kind, value, c: c.box(row, value))
        @intrinsic
        def wrap(_, array):
            assert wrapped.combine is operator.add
            def emit(context, builder, signature, values):
                context.nrt.incref(builder, row, values[0])
                return values[0]
            return wrapped(row), emit
        print(njit(lambda: wrap(np.ones(2)), cache=True)())
        """
    results = [site.python(program(site, code)) for _ in range(2)]
    assert [(one.stdout, one.report["hits"]) for one in results] == [
        ("[1. 1.]\n", 0),
        ("[1. 1.]\n", 1),
    ]


def test_a_c_function_whose_address_a_callback_gives_is_bound_at_the_load(site):
    code = """
        def address(name):
            return ctypes.cast(getattr(ctypes.CDLL("libm.so.6"), name), ctypes.c_void_p).value
        direct = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(address("floor"))
        @intrinsic
        def rounded(_, x):
            def emit(c, b, s, v):
                form = ir.FunctionType(v[0].type, [v[0].type]).as_pointer()
                return b.call(b.bitcast(c.add_dynamic_addr(b, address(sys.argv[1]), ""), form), v)
            return x(x), emit
        print(*njit(lambda x: (direct(x), rounded(x)), cache=True)(-1.25))
        """
    app = program(site, code)
    results = [site.python(app, name) for name in ("floor", "ceil", "fabs", "floor")]
    # The first entry has one address for both calls, so it cannot serve two functions.
    assert [(one.stdout, one.report["hits"]) for one in results] == [
        ("-2.0 -2.0\n", 0),
        ("-2.0 -1.0\n", 0),
        ("-2.0 1.25\n", 1),
        ("-2.0 -2.0\n", 1),
    ]


# No check can ask these again, so each is compiled, with the reason.
UNASKABLE = {
    "changes the function that calls it": """
        @intrinsic
        def step(_, x):
            return x(x), lambda c, b, s, v: b.function.attributes.add("noinline") or v[0]""",
    "looks at the function that is being compiled": """
        @intrinsic
        def step(context, x):
            assert context.callstack[0].func_id.func_name == "<lambda>"
            return x(x), lambda c, b, s, v: v[0]""",
    "defines a variable": """
        @intrinsic
        def step(_, x):
            def emit(c, b, s, v):
                counter = cgutils.add_global_variable(b.module, v[0].type, "counter")
                counter.linkage, counter.initializer = "internal", v[0].type(0)
                return b.add(b.load(counter), v[0])
            return x(x), emit""",
    "a callback looks at the function": """
        @intrinsic
        def step(_, x):
            return x(x), lambda c, b, s, v: c.fndesc and b.module.name and v[0]""",
    "looks at the function that is being": """
        @intrinsic
        def step(_, x):
            return x(x), lambda c, b, s, v: v[0].name and v[0]""",
    "an address of this process": """
        @intrinsic
        def step(_, x):
            def emit(c, b, s, v):
                cell = c.active_code_library.cell = ctypes.c_int64(0)
                place = c.add_dynamic_addr(b, ctypes.addressof(cell), "")
                return b.add(b.load(b.bitcast(place, v[0].type.as_pointer())), v[0])
            return x(x), emit""",
    "which is no method": """
        class Odd(types.Integer): pass
        odd = Odd("odd", 64, True)
        odd.unify = lambda context, other: other
        step = njit(lambda x: x if odd is not None else 0)""",
    "decides what is inlined": """
        def step(x): pass
        overload(step, inline=lambda *_: True)(lambda x: lambda x: x)""",
    "changed while it was compiled": """
        COUNT = 0
        def count(x): pass
        @overload(count)
        def _(x):
            global COUNT
            COUNT += 1
            return lambda x: x
        step = njit(lambda x: count(x) + 0 * COUNT, inline="always")""",
}


@pytest.mark.parametrize("reason", UNASKABLE)
def test_what_no_check_can_ask_is_compiled_with_the_reason(site, reason):
    app = program(site, UNASKABLE[reason], "print(njit(lambda x: step(x), cache=True)(3))")
    result = site.python(app)
    assert result.stdout == "3\n"
    assert reason.split(" while")[0] in result.report["compiled"][0]["uncacheable"]


def test_explain_names_the_callback_that_answered_otherwise(site):
    code = """
        def scale(x): pass
        overload(scale)(lambda x: (lambda k: lambda x: k * x)(int(sys.argv[1])))
        njit(lambda x: scale(x), cache=True)(1)
        """
    for number in (1, 2):
        site.python(program(site, code), number)
    (compiled,) = site.json("explain")["compiled"]
    assert compiled["detail"] == "answer of the overload of scale"


def test_an_installed_extension_leaves_other_functions_cached_and_its_own_right(site):
    code = """
        print(njit(lambda a: a[0] * len(a), cache=True)(np.arange(1.0, 4.0)))
        import awkward
        rows = awkward.Array([[2] * int(sys.argv[1])] * int(sys.argv[1]))
        print(njit(lambda rows: len(rows), cache=True)(rows))
        njit(lambda out: out.integer(7), cache=True)(out := awkward.ArrayBuilder())
        total = njit(lambda row: (np.multiply(row, row) + 1).sum(), cache=True)
        print(*out.snapshot(), total(rows[1]))
        """
    app = program(site, code)
    variables = release("awkward-2.16.0")
    results = [site.python(app, number, env=variables) for number in (2, 3)]
    assert [one.stdout for one in results] == ["3.0\n2\n7 10\n", "3.0\n3\n7 15\n"]
    assert [one.report["hits"] for one in results] == [0, 3]
    [compiled] = results[1].report["compiled"]
    assert compiled["uncacheable"] == "the rewrite ConvertUfuncArrayViews looks at the function"
