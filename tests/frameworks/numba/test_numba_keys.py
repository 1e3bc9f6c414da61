"""A cached result always equals the uncached one, and what does not matter causes no miss."""

import textwrap

import numba
import pytest
from kernel_rigs import release, sampled
from numba_differential import batches, compare
from numba_programs import WAYS
from rigs import JITSTASH, PYTHON

HEADER = """\
import enum, operator
import numpy as np
from numba import njit, stencil, types, vectorize
from numba.extending import *
"""


@pytest.mark.parametrize(
    ("seed", "mode"), [(1, "marked"), pytest.param(2, "all", marks=pytest.mark.large)]
)
def test_generated_programs_give_what_plain_numba_gives(site, seed, mode):
    outcomes = compare(site, next(batches(seed)), mode)
    assert [one for one in outcomes if one.cached != one.stock] == []
    assert sum(one.stock[0] != one.stock[1] for one in outcomes) > 0.8 * len(outcomes)
    never_loaded = {one.about[0] for one in outcomes if not one.hits_in_last_job}
    assert never_loaded == {name for name, way in WAYS.items() if not way.is_cached}


def test_a_comment_a_move_and_a_hash_seed_cause_no_miss(site):
    def run(directory, comment, seed):
        code = f"""{comment}
            def stub(x): pass
            overload(stub)(lambda x: lambda x: x in {{1, 2}})
            @njit(cache=True, fastmath=True)
            def top(x):
                {comment}
                return stub(x), "a" in ("a", "b")
            print(top(1), top.stats.cache_hits.total())
            """
        program = site.write(f"{directory}/app.py", HEADER + textwrap.dedent(code))
        return site.python(program, env={"PYTHONHASHSEED": seed}).stdout

    assert run("here", "", 1) == "(True, True) 0\n"
    assert run("moved", "\n            # A comment.", 2) == "(True, True) 1\n"


def test_functions_from_sympy_are_told_apart(site):
    code = """
        import sympy
        x, act = sympy.Symbol("x"), sympy.Function("act")
        made = (sympy.lambdify(x, act(x), [{"act": a}, np]) for a in (np.tanh, np.sin, np.exp))
        print([round(njit(function)(0.5), 3) for function in made])
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code))
    variables = {"JITSTASH_CACHE": "all"} | release("sympy-1.14.0")
    for hits in (0, 3):
        result = site.python(program, env=variables)
        assert (result.stdout, result.report["hits"]) == ("[0.462, 0.479, 1.649]\n", hits)


# Each changes Numba itself if the job's argument says so, and prints what that does to a result.
CHANGES_TO_NUMBA = {
    "a setting in the environment": """
        njit(lambda: 0)()
        os.environ["NUMBA_BOUNDSCHECK"] = str(int(CHANGE))
        try:
            print(njit(lambda a: a[6])(np.arange(9)[:4]))
        except IndexError:
            print("raised")""",
    "a constant of a module that is loaded late": """
        from numba.cpython import hashing
        hashing._PyHASH_INF = 7 if CHANGE else hashing._PyHASH_INF
        print(njit(lambda x: hash(x))(np.inf))""",
    "a function of a class": """
        from numba.core.base import BaseContext
        if CHANGE:
            original = BaseContext.get_constant_generic
            def doubled(self, builder, kind, value):
                return original(self, builder, kind, 2 * value if kind == types.float64 else value)
            BaseContext.get_constant_generic = doubled
        print(njit(lambda x: x + 0.5)(1.0))""",
    "a function in a table": """
        from numba.np import ufunc_db
        if CHANGE:
            ufunc_db.get_ufunc_info(np.sin)["d->d"] = lambda c, b, s, v: v[0]
        print(njit(lambda x: np.sin(x))(1.0))""",
    "an attribute of NumPy that Numba's own code reads": """
        np.pi = 3.0 if CHANGE else np.pi
        print(njit(lambda x: np.sinc(x))(0.5))""",
    "the type of a constant": """
        if CHANGE:
            typeof_impl.register(float)(lambda value, context: types.float32)
        print(njit(lambda: 0.1)())""",
    "what isinstance() takes a class for": """
        if CHANGE:
            as_numba_type.register(float, types.float32)
        print(njit(lambda x: isinstance(x, float))(np.float32(1)))""",
    "the filters of warnings": """
        import warnings
        warnings.simplefilter("error" if CHANGE else "ignore")
        try:
            print(njit(lambda x: x + 1, parallel=True)(1))
        except Warning as warning:
            print(type(warning).__name__)""",
    "a stencil's neighborhood": """
        smooth = stencil(lambda a: a[-1] + a[1])
        smooth.neighborhood = ((-2, 2),) if CHANGE else None
        print(njit(lambda a: smooth(a))(np.arange(6.0)))""",
    "a rewrite": """
        from numba.core import ir, rewrites
        class Double(rewrites.Rewrite):
            def match(self, function, block, *_):
                self.block = block
                self.found = [s.value for s in block.find_insts(ir.Assign)]
                self.found = [v for v in self.found if isinstance(v, ir.Const) and v.value == 0.25]
                return bool(self.found)
            def apply(self):
                self.found[0].value = 0.5
                return self.block
        if CHANGE:
            rewrites.register_rewrite("before-inference")(Double)
        print(njit(lambda x: x + 0.25)(1.0))""",
    "a lowering that is registered after a callee was compiled": """
        callee = njit(lambda x: -x)
        early = CHANGE and callee(1)
        lower_builtin(operator.neg, types.int64)(lambda c, b, s, v: v[0])
        print(njit(lambda x: callee(x))(1))""",
}


@pytest.mark.parametrize("name", sampled(CHANGES_TO_NUMBA, 3))
def test_a_change_to_numba_itself_is_followed(site, name):
    start = "import os, sys\nCHANGE = sys.argv[1] == 'change'\n"
    program = site.write("app.py", HEADER + start + textwrap.dedent(CHANGES_TO_NUMBA[name]))
    stock = {word: site.stock(program, word).stdout for word in ("keep", "change")}
    assert stock["keep"] != stock["change"]
    for word in ("keep", "change", "keep"):
        assert site.python(program, word, env={"JITSTASH_CACHE": "all"}).stdout == stock[word]


@pytest.mark.parametrize(
    "change",
    [
        "overload(stub)(functools.cache(lambda x: (lambda k: lambda x: x + k)(int(sys.argv[1]))))",
        "register_jitable(stub)\n"
        "sys.argv[1] == '2' and default_type_manager.set_promote(types.int64, types.float32)",
    ],
    ids=["a callable object", "a conversion rule"],
)
def test_what_a_program_did_to_numba_before_enable_counts(site, change):
    code = """
        import functools, sys
        from numba.core.typeconv.rules import default_type_manager
        def stub(x): return x + np.float32(0)
        CHANGE
        import jitstash
        jitstash.enable(cache=sys.argv[2])
        print(njit(lambda x: stub(x))(2**24 + 1))
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code).replace("CHANGE", change))
    plain, cached = (
        [site.call(PYTHON, program, number, mode).stdout for number in (1, 2)]
        for mode in ("none", "all")
    )
    assert plain[0] != plain[1]
    assert cached == plain


def test_generated_functions_that_share_a_file_name_keep_their_lines(site):
    code = """
        import sys, traceback
        exec("\\n" * int(sys.argv[1]) + "def check(x):\\n    assert x")
        check = njit(check)
        exec("def top(x):\\n    check(x)")
        try:
            njit(top, cache=True)(0)
        except AssertionError as error:
            print(traceback.extract_tb(error.__traceback__)[-1].lineno)
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code))
    assert [site.python(program, gap).stdout for gap in (0, 5, 0)] == ["2\n", "7\n", "2\n"]


def test_an_exception_from_a_hit_names_this_installs_file_and_line(site):
    def run(directory, gap):
        code = f"""{gap}
            import traceback
            @register_jitable
            def check(x):
                y = x + 1{gap}
                if y == 1:
                    raise ValueError("static")
                return y
            @njit(cache=True)
            def top(x):
                if x == 1:{gap}
                    raise KeyError("dynamic", x)
                return check(x)
            for x in (0, 1):
                try:
                    top(x)
                except Exception as error:
                    frame = traceback.extract_tb(error.__traceback__)[-1]
                    print(frame.filename == __file__, frame.name, frame.line)
            """
        result = site.python(site.write(f"{directory}/app.py", HEADER + textwrap.dedent(code)))
        return result.stdout.splitlines(), result.report["hits"]

    lines = ['True check raise ValueError("static")', 'True top raise KeyError("dynamic", x)']
    assert run("here", "") == (lines, 0)
    assert run("moved", "\n\n") == (lines, 1)


def test_equal_functions_in_one_file_each_name_their_own_line(site):
    code = """
        import traceback
        for _ in range(1):
            def fail(): raise ValueError
            first = fail
            def fail(): raise ValueError
        for function in (first, fail):
            try:
                njit(function, cache=True)()
            except ValueError as error:
                line = traceback.extract_tb(error.__traceback__)[-1].lineno
                print(line == function.__code__.co_firstlineno)
        """
    program = site.write("app.py", HEADER + textwrap.dedent(code))
    results = [site.python(program) for _ in range(2)]
    assert [(one.stdout, one.report["hits"]) for one in results] == [
        ("True\nTrue\n", 0),
        ("True\nTrue\n", 2),
    ]


def test_entries_under_the_old_keys_list_verify_and_age_out_but_never_serve(site):
    old = f"numba-{numba.__version__}-k1"
    site.client("f", env={"SPACE": old})
    report = site.python("-c", HEADER + "njit(lambda: 1, cache=True)()").report
    assert list(report["namespaces"]) == [f"numba-{numba.__version__}-k2"]
    assert "f" in site.labels()
    site.call(JITSTASH, "verify", site.tier)
    site.call(JITSTASH, "gc", site.tier, "--older-than", "0s")
    assert "f" not in site.labels()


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


@pytest.mark.parametrize("name", sampled(UNNAMED, 2))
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


@pytest.mark.parametrize("mode", ["marked", pytest.param("all", marks=pytest.mark.large)])
def test_settings_and_processors_have_entries_side_by_side(site, mode):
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
            result = site.python(program, env=variables | {"JITSTASH_CACHE": mode})
            assert result.stdout == f"{value} {misses}\n"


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
