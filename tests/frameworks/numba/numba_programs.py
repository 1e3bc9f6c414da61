"""The pieces of generated Numba programs: a kind of state, a way to reach it, and a route.

`$N` is the number that the state is set to, and `$ID` is the program's name.
"""

import textwrap
from typing import NamedTuple


class State(NamedTuple):
    """`change` sets the state, and `read` is an expression that gives a number from it."""

    change: str
    read: str
    setup: str = ""


STATES = {
    "source": State("", "$N"),
    "global": State("SETTING = $N", "SETTING"),
    "dictionary": State("TABLE['n'] = $N", "TABLE['n']", "TABLE = {}"),
    "object": State("options.n = $N", "options.n", "options = pytypes.SimpleNamespace()"),
    "environment": State("os.environ['$ID'] = '$N'", "int(os.environ['$ID'])"),
    "file": State("with open('$ID', 'w') as f: f.write('$N')", "int(open('$ID').read())"),
    "file through NumPy": State("np.savetxt('$ID', [$N])", "int(np.loadtxt('$ID'))"),
    "NumPy's seed": State("np.random.seed($N)", "int(np.random.randint(1000))"),
    "Python's seed": State("random.seed($N)", "random.randrange(1000)"),
    "attribute of NumPy": State("np.state_$ID = $N", "getattr(np, 'state_$ID')"),
    "log level": State("log.setLevel($N)", "log.level", "log = logging.getLogger('$ID')"),
    "thread count": State("numba.set_num_threads(1 + $N % 2)", "numba.get_num_threads()"),
    "C library": State(
        "os.environ['$ID'] = '$N'",
        "int(getenv(b'$ID'))",
        "getenv = ctypes.CDLL(None).getenv\n"
        "getenv.restype, getenv.argtypes = ctypes.c_char_p, [ctypes.c_char_p]",
    ),
}


class Way(NamedTuple):
    """`source` defines step(x), whose result depends on READ. `rebind` passes a change on."""

    source: str
    rebind: str = ""
    undo: str = ""
    is_cached: bool = True


_CUSTOM_TYPE = """
    class Mixin:
        def unify(self, context, other): return KIND
    class Tagged(Mixin, types.Type):
        def __init__(self, n):
            self.n = n
            super().__init__(f"Tagged$ID({n})")
    """
WAYS = {
    "global": Way("VALUE = READ\nstep = njit(lambda x: x + VALUE)", "VALUE = READ"),
    "closure": Way("step = (lambda k: njit(lambda x: x + k))(READ)"),
    "default": Way("step = njit(lambda x, k=READ: x + k)"),
    "array": Way("ROW = np.array([0, READ])\nstep = njit(lambda x: x + ROW[1])", "ROW[1] = READ"),
    "tuple": Way("ROWS = ((0, READ), 'a')\nstep = njit(lambda x: x + ROWS[0][1])"),
    "enum": Way(
        "Kind = enum.IntEnum('Kind', {'A': READ})\nstep = njit(lambda x: x + Kind.A.value)"
    ),
    "option": Way(
        "step = njit(lambda x: x + 1 / (x - x), error_model=['python', 'numpy'][READ % 2])"
    ),
    "signature": Way("step = njit(['f8(f8)', 'i8(f8)'][READ % 2])(lambda x: x + 0.25)"),
    "local type": Way("""
        @njit(locals={'y': [types.float64, types.int64][READ % 2]})
        def step(x):
            y = x + 0.25
            return y"""),
    "ufunc": Way("step = (lambda k: vectorize(lambda x: x + k))(READ)"),
    "stencil": Way(
        "K = READ\nadd = stencil(lambda a: a[0] + K)\nstep = njit(lambda x: add(np.full(1, x))[0])"
    ),
    "jitclass": Way("""
        K = READ
        @jitclass([])
        class Adder:
            def __init__(self): pass
            def add(self, x): return x + K
        step = njit(lambda x: Adder().add(x))"""),
    "external function": Way("""
        labs = types.ExternalFunction("labs", types.int64([types.int32, types.int64][READ % 2]))
        step = njit(lambda x: labs(2**40 + int(x)))"""),
    "generated code with NumPy's globals": Way("""
        space = {**vars(np), "k": READ}
        exec(compile("def step(x): return k * sqrt(x)", "<generated>", "exec"), space)
        step = njit(space["step"])"""),
    "generated code with math's globals": Way("""
        space = {**vars(math), "act": [math.sin, math.cos][READ % 2]}
        exec(compile("def step(x): return act(x)", "<generated>", "exec"), space)
        step = njit(space["step"])"""),
    "sign of a NaN": Way("""
        sign = ["", "-"][READ % 2]
        source = f"lambda x: math.copysign(x, {sign}(1e999 - 1e999))"
        step = njit(eval(compile(source, "<generated>", "eval")))"""),
    "globals with __missing__": Way(
        """
        class Space(dict):
            def __missing__(self, name):
                if name == "k":
                    return K
                raise KeyError(name)
        K, space = READ, Space(__name__="model")
        exec(compile("def step(x): return x + k", "<generated>", "exec"), space)
        step = njit(space["step"])""",
        "K = READ",
        is_cached=False,
    ),
    "attribute of a module": Way(
        "other = pytypes.ModuleType('other')\nother.K = READ\nstep = njit(lambda x: x + other.K)",
        "other.K = READ",
    ),
    "attribute of NumPy": Way("np.$ID = READ\nstep = njit(lambda x: x + np.$ID)", "np.$ID = READ"),
    "module under a local name": Way(
        """
        np.$ID = READ
        @njit
        def step(x):
            xp = np
            return x + xp.$ID""",
        "np.$ID = READ",
        is_cached=False,
    ),
    "switch of Numba's": Way(
        """
        numba.parfors.parfor.sequential_parfor_lowering = READ % 2 == 0
        TERMS = np.array([1e16, 1.0, -1e16, 1.0])
        @njit(parallel=True)
        def step(x):
            numba.set_num_threads(2)
            total = 0.0
            for i in numba.prange(4):
                total += TERMS[i]
            return x + total""",
        undo="numba.parfors.parfor.sequential_parfor_lowering = False",
    ),
    "jitable": Way("K = READ\nstep = register_jitable(lambda x: x + K)", "K = READ"),
    "overload": Way("""
        def step(x): pass
        @overload(step)
        def _(x):
            k = READ
            return lambda x: x + k"""),
    "inlined overload": Way(
        """
        K = READ
        def step(x): pass
        overload(step, inline="always")(lambda x: lambda x: x + K)""",
        "K = READ",
    ),
    "choice in an overload": Way("""
        def step(x): pass
        overload(step)(lambda x: (lambda x: x + 1) if READ % 2 else (lambda x: x + 2))"""),
    "overload with a signature": Way("""
        def step(x): pass
        K = READ
        overload(step, inline="always")(lambda x: (x(x), (lambda k: lambda x: x + k)(K)))"""),
    "overload that raises": Way("""
        def step(x): pass
        ODD = READ % 2
        @overload(step)
        def _(x):
            if ODD:
                raise numba.TypingError("no")
            return lambda x: x + 1
        overload(step)(lambda x: lambda x: x + 2)"""),
    "overload of an operator that declines": Way("""
        MARK = numba.typeof(np.zeros((), [("$ID", "i8")])[()])
        RECORD = np.zeros(1, [("$ID", "i8")])
        @overload(operator.matmul)
        def _(x, mark):
            if mark == MARK and os.environ and READ % 2:
                return lambda x, mark: x + 1
        overload(operator.matmul)(lambda x, mark: (lambda x, mark: x) if mark == MARK else None)
        step = njit(lambda x: x @ RECORD[0])"""),
    "method of a number": Way("""
        @overload_method(types.Float, "$ID")
        def _(x):
            k = READ
            return lambda x: x + k
        step = njit(lambda x: x.$ID())"""),
    "inlined method and attribute": Way("""
        K = READ
        overload_method(types.Float, "add_$ID", inline="always")(lambda x: lambda x: x + K)
        overload_attribute(types.Float, "more_$ID", inline="always")(lambda x: lambda x: x + K)
        step = njit(lambda x: x.add_$ID() + x.more_$ID)"""),
    "jitted function made by an overload": Way("""
        def step(x): pass
        @overload(step)
        def _(x):
            inner = (lambda k: njit(lambda x: x + k))(READ)
            return lambda x: inner(x)"""),
    "template": Way("""
        def step(x): pass
        KIND = [types.float64, types.int64][READ % 2]
        class Template(templates.AbstractTemplate):
            key = step
            def generic(self, args, kws): return KIND(*args)
        templates.infer_global(step, types.Function(Template))
        @lower_builtin(step, types.float64)
        def _(c, b, s, v): return c.cast(b, v[0], s.args[0], s.return_type)"""),
    "intrinsic's definition": Way("""
        @intrinsic
        def step(_, x):
            k = READ
            return x(x), lambda c, b, s, v: b.fadd(v[0], c.get_constant(x, k))"""),
    "intrinsic's code": Way("""
        @intrinsic
        def step(_, x):
            def emit(c, b, s, v):
                cell = cgutils.alloca_once_value(b, v[0])
                with b.if_then(b.fcmp_ordered(">", v[0], v[0].type(0)), likely=True):
                    b.store(b.fadd(v[0], c.get_constant(x, READ)), cell)
                return b.load(cell)
            return x(x), emit"""),
    "lowering": Way("""
        def step(x): pass
        type_callable(step)(lambda context: lambda x: x)
        @lower_builtin(step, types.float64)
        def _(c, b, s, v): return b.fadd(v[0], c.get_constant(types.float64, READ))"""),
    "lowering that compiles Python": Way("""
        def step(x): pass
        type_callable(step)(lambda context: lambda x: x)
        @lower_builtin(step, types.float64)
        def _(c, b, s, v):
            k = READ
            return c.compile_internal(b, lambda x: x + k, s, v)"""),
    "lowering that is Numba's own": Way("""
        from numba.cpython import numbers
        def both(x, y): pass
        type_callable(both)(lambda context: lambda x, y: x)
        own = [numbers.real_add_impl, numbers.real_mul_impl][READ % 2]
        lower_builtin(both, types.float64, types.float64)(own)
        step = njit(lambda x: both(x, x))"""),
    "custom type's attribute": Way(
        _CUSTOM_TYPE
        + """
    register_model(Tagged)(models.OpaqueModel)
    @intrinsic
    def make(_): return Tagged(READ)(), lambda c, b, s, v: c.get_dummy_value()
    overload_attribute(Tagged, "n")(lambda kind: (lambda k: lambda kind: k)(kind.n))
    step = njit(lambda x: x + make().n)"""
    ),
    "custom type's model": Way(
        _CUSTOM_TYPE
        + """
    @register_model(Tagged)
    class Model(models.StructModel):
        def __init__(self, manager, kind):
            super().__init__(manager, kind, [("x", [types.float64, types.int64][READ % 2])])
    make_attribute_wrapper(Tagged, "x", "x")
    @intrinsic
    def make(_, x):
        def emit(c, b, s, v):
            made = cgutils.create_struct_proxy(s.return_type)(c, b)
            made.x = c.cast(b, v[0], x, c.data_model_manager[s.return_type].get_type("x"))
            return made._getvalue()
        return Tagged(0)(x), emit
    step = njit(lambda x: make(x).x)"""
    ),
    "custom type's method and cast": Way(
        _CUSTOM_TYPE
        + """
    KIND = [types.float64, types.float32][READ % 2]
    Tagged.can_convert_to = functools.cache(lambda *_: numba.core.typeconv.Conversion.safe)
    register_model(Tagged)(models.OpaqueModel)
    lower_cast(Tagged, types.Number)(lambda c, b, old, new, v: c.get_constant(new, 7))
    @intrinsic
    def make(_): return Tagged(0)(), lambda c, b, s, v: c.get_dummy_value()
    step = njit(lambda x: (make() if x < 0 else np.float32(x)) / np.float32(7))"""
    ),
    "struct reference": Way("""
        @structref.register
        class BoxType(types.StructRef):
            def preprocess_fields(self, fields):
                return tuple((name, KIND) for name, _ in fields)
        class Box(structref.StructRefProxy): pass
        KIND = [types.float64, types.int64][READ % 2]
        structref.define_proxy(Box, BoxType, ["content"])
        step = njit(lambda x: Box(x).content)"""),
}

# Each defines make_top(cache), which gives a new jitted function that calls step().
ROUTES = {
    "directly": "make_top = lambda cache: njit(lambda x: step(x), cache=cache)",
    "through a closure": "make_top = lambda cache, f=step: njit(lambda x: f(x), cache=cache)",
    "through a module": """
        holder = pytypes.ModuleType("holder")
        holder.step = step
        make_top = lambda cache: njit(lambda x: holder.step(x), cache=cache)""",
    "through a callee": """
        middle = njit(lambda x: step(x))
        make_top = lambda cache: njit(lambda x: middle(x), cache=cache)""",
    "through an inlined callee": """
        middle = njit(lambda x: step(x), inline="always")
        make_top = lambda cache: njit(lambda x: middle(x), cache=cache)""",
    "through a jitable": """
        middle = register_jitable(lambda x: step(x))
        make_top = lambda cache: njit(lambda x: middle(x), cache=cache)""",
    "through an inner function": """
        def make_top(cache):
            def top(x):
                def inner(y): return step(y)
                return inner(x)
            return njit(top, cache=cache)""",
    "twice, with fastmath": """
        def make_top(cache):
            return njit(lambda x: (step(x), step(x + 1)), cache=cache, fastmath={"nsz"})""",
}


def program_of(way, state, route, again):
    """Return a program for programs/generated.py. `again` is "all" or "top"."""
    found = STATES[state]
    sources = {"way": WAYS[way].source, "rebind": WAYS[way].rebind, "route": ROUTES[route]}
    program = {
        name: textwrap.dedent(source).replace("READ", found.read)
        for name, source in sources.items()
    }
    return program | {
        "setup": found.setup,
        "change": found.change,
        "undo": WAYS[way].undo,
        "again": again,
        "about": [way, state, route, again],
    }
