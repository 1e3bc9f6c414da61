"""Code from several processes meets in one, and several processes meet on one node."""

import re
import textwrap

import pytest
from rigs import JITSTASH, PYTHON, WITHOUT_HOOK

HEADER = "import os, sys, time\nimport numba as nb\nimport numpy as np\n"
ONE_FUNCTION = (
    "f = nb.njit(lambda x: x + 1, cache=True)\nprint(f(1), f.stats.cache_misses.total())\n"
)
MEET = """
def meet(name, count):
    open(f"{name}-{os.getpid()}", "w").close()
    deadline = time.monotonic() + 120
    while sum(file.startswith(name) for file in os.listdir()) < count:
        assert time.monotonic() < deadline, "the others never came"
        time.sleep(0.01)
"""


def program(site, code):
    return site.write("app.py", HEADER + MEET + textwrap.dedent(code))


def together(site, app, *arguments):
    """Run one rank for each argument, on one node, and return their output."""
    ranks = [site.start(JITSTASH, "run", PYTHON, app, word, node="one") for word in arguments]
    outputs = [rank.communicate(timeout=200) for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0] * len(ranks), outputs
    return [out for out, _ in outputs]


def test_closures_that_forked_siblings_cached_keep_their_own_code(site):
    """See https://github.com/numba/numba/issues/10486."""
    code = """
        def scale_by(k):
            return nb.njit(lambda x: k * x, cache=True)
        if sys.argv[1] == "write":
            for k in (2, 5):
                if os.fork() == 0:
                    scale_by(k)(1)
                    os._exit(0)
                os.wait()
        else:
            a, b = scale_by(2), scale_by(5)
            print(nb.njit(lambda x: (a(x), b(x)))(10))
        """
    site.python(program(site, code), "write")
    result = site.python("app.py", "read")
    assert (result.stdout, result.report["hits"]) == ("(20, 50)\n", 2)


def test_closures_over_c_functions_of_one_type_keep_their_own(site):
    code = """
        def calling(pointer):
            return nb.njit(lambda x: pointer(x), cache=True)
        targets = [nb.cfunc("i8(i8)")(body) for body in (lambda x: x + 1, lambda x: x + 2)]
        callers = [calling(target.ctypes) for target in targets[:: int(sys.argv[1])]]
        print([caller(0) for caller in callers])
        """
    assert site.python(program(site, code), 1).stdout == "[1, 2]\n"
    assert site.python("app.py", -1).stdout == "[2, 1]\n"


def test_writers_of_different_signatures_do_not_mix_them(site):
    code = """
        functions = [(lambda k: nb.njit(lambda x: x * k, cache=True))(k) for k in range(2, 8)]
        values = {"int": 3, "float": 1.75, "complex": 1j, "bool": True}
        for name in sys.argv[1].split():
            sys.argv[1] == name and meet("start", 4)
            assert [f(values[name]) for f in functions] == [values[name] * k for k in range(2, 8)]
        """
    together(site, program(site, code), "int", "float", "complex", "bool")
    assert site.python("app.py", "int float complex bool").report["hits"] == 24


def test_a_caller_of_a_loaded_parallel_function_starts_the_threads(site):
    code = """
        p = nb.njit(lambda a: (a + 1).sum(), parallel=True, cache=True)
        q = nb.njit(lambda a: p(a), cache=True)
        print(globals()[sys.argv[1]](np.ones(4)))
        """
    app = program(site, code)
    assert [site.python(app, name).stdout for name in "pqq"] == ["8.0\n"] * 3


def test_a_new_caller_can_use_a_loaded_generator(site):
    code = """
        @nb.njit(cache=True)
        def count(n):
            for i in range(n):
                yield i
        FACTOR = int(sys.argv[1])
        print(nb.njit(lambda n: FACTOR * sum([i for i in count(n)]), cache=True)(4))
        """
    assert site.python(program(site, code), 1).stdout == "6\n"
    again = site.python("app.py", 2)
    assert (again.stdout, again.report["hits"]) == ("12\n", 1)


RECURSION = """
    @nb.njit(cache=True)
    def even(n):
        return True if n == 0 else odd(n - 1)
    @nb.njit(cache=True)
    def odd(n):
        return False if n == 0 else even(n - 1)
    """


def test_mutual_recursion_can_be_entered_anywhere(site):
    code = """
    first = globals()[sys.argv[1]]
    print(first(5), nb.njit(lambda n: even(n), cache=True)(4), odd(4))
    """
    app = program(site, RECURSION + code)
    for entry in ("even", "odd", "even"):
        assert site.python(app, entry).stdout == f"{entry == 'odd'} True False\n"


MEET_WHILE_COMPILING = """
    from numba.core import event
    class Meeting(event.Listener):
        def on_start(self, _):
            meet("compiling", 2)
        def on_end(self, _):
            pass
    """


def test_ranks_that_hold_each_others_callee_do_not_deadlock(site):
    code = """
    event.register("numba:compile", Meeting())
    print(globals()[sys.argv[1]](5))
    """
    app = program(site, RECURSION + MEET_WHILE_COMPILING + code)
    assert together(site, app, "even", "odd") == ["False\n", "True\n"]


def test_after_one_rank_fails_to_compile_the_others_try_side_by_side(site):
    code = """
    broken = nb.njit(lambda x: x.missing, cache=True)
    meet("start", 3)
    if sys.argv[1] == "later":
        meet("failed", 3)
        event.register("numba:compile", Meeting())
    try:
        broken(1)
    except nb.TypingError:
        print("raised")
    sys.argv[1] == "first" and meet("failed", 3)
    """
    app = program(site, MEET_WHILE_COMPILING + code)
    assert together(site, app, "first", "later", "later") == ["raised\n"] * 3


def test_a_gufunc_works_with_its_loop_and_its_kernel_from_different_writers(site):
    code = """
        @nb.guvectorize(["void(i8[:], i8[:])"], "(n)->()", cache=True)
        def total(row, out):
            out[0] = row.sum()
        print(total(np.arange(5)))
        """
    site.python(program(site, code))
    (pack,) = site.packs()
    pack.write_bytes(
        re.sub(rb"(?<!loop of )__main__(?=\.total\(array)", b"damaged!", pack.read_bytes())
    )
    assert [label[:4] for label in site.labels()] == ["loop"]
    for compiles in (2, 0):
        result = site.python("app.py")
        assert (result.stdout, result.report["compiles"]) == ("10\n", compiles)


@pytest.mark.parametrize("stage", ["attempt.key_for", "payload.dumps", "payload.loads"])
def test_a_fault_in_the_adapter_ends_in_a_plain_compile(site, stage):
    if stage.endswith("loads"):
        site.python("-c", HEADER + ONE_FUNCTION)
    code = f"from jitstash.adapters.numba import attempt, payload\n{stage} = lambda *_: 1 / 0\n"
    result = site.python("-c", HEADER + code + ONE_FUNCTION)
    assert (result.stdout, result.stderr) == ("2 1\n", "")
    assert "ZeroDivisionError" in result.report["compiled"][0]["uncacheable"]


@pytest.mark.parametrize(
    "change", ["del CFunc.enable_caching", "CFunc.compile = lambda self, new: 0"]
)
def test_an_unknown_numba_runs_with_one_warning(site, change):
    code = f"""
        from numba.core.ccallback import CFunc
        {change}
        import jitstash
        jitstash.enable()
        jitstash.enable()
        """
    result = site.call(PYTHON, site.write("app.py", HEADER + textwrap.dedent(code) + ONE_FUNCTION))
    assert result.stdout == "2 1\n"
    assert [line[:32] for line in result.stderr.splitlines()] == [
        "jitstash: cannot attach to numba"
    ]


def test_the_first_lookup_does_not_ask_numbas_abstract_classes_about_every_template(site):
    # Each "no" from such a class asks thousands of subclasses. Those seconds, on a busy machine,
    # make Numba's test_too_big_to_freeze exceed its limit of one minute.
    code = """
        checks = []
        def count(frame, *_):
            if frame.f_code.co_name == "__subclasscheck__":
                checks.append(1)
        sys.setprofile(count)
        nb.njit(lambda x: x + 1, cache=True)(1)
        sys.setprofile(None)
        print(len(checks))
        """
    app = program(site, code)
    result = site.python(app)
    assert result.report["published"] == 1
    assert int(result.stdout) < 10 * int(site.stock(app).stdout)


def test_with_caching_off_and_without_the_hook_nothing_is_kept(site):
    app = site.write("app.py", HEADER + ONE_FUNCTION)
    for python, variables in [([PYTHON], {"JITSTASH_CACHE": "none"}), (WITHOUT_HOOK, {})]:
        for _ in range(2):
            assert site.run(*python, app, node="one", env=variables).stdout == "2 1\n"
    assert not site.tier.exists()


def test_enable_takes_over_marked_functions_but_not_code_that_exists(site):
    code = """
        early = nb.njit(lambda x: x + 1)
        early(1)
        marked = nb.njit(lambda x: x + 2, cache=True)
        import jitstash
        jitstash.enable(report="report.json")
        caller = nb.njit(lambda x: early(x), cache=True)
        print(marked(1), caller(1), [f.stats.cache_hits.total() for f in (marked, caller)])
        """
    app = program(site, code)
    assert [site.call(PYTHON, app).stdout for _ in range(2)] == ["3 2 [0, 0]\n", "3 2 [1, 0]\n"]
    assert "before enable()" in (site.app / "report.json").read_text()


def test_under_all_a_hit_can_be_inspected_and_warns_like_a_compile(site):
    code = """
        import warnings
        f = nb.njit(lambda x: x + 1, parallel=True)
        with warnings.catch_warnings(record=True) as caught:
            f(1)
        print([type(one.message).__name__ for one in caught], f.stats.cache_hits.total())
        warnings.simplefilter("ignore")
        (signature,) = f.signatures
        print(f.overloads[signature].fndesc.mangled_name in f.inspect_llvm(signature))
        print(f.overloads[signature].type_annotation.typemap["arg.x"])
        """
    app = program(site, code)
    for hits in (0, 1):
        result = site.python(app, env={"JITSTASH_CACHE": "all"})
        assert result.stdout == f"['NumbaPerformanceWarning'] {hits}\nTrue\nint64\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_parent_that_never_imports_numba_publishes_for_its_pool(site, method):
    code = """
        import multiprocessing, sys
        def work(x):
            from numba import njit
            f = njit(lambda x: x + 1, cache=True)
            return f(x), f.stats.cache_hits.total()
        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.map(work, [1]))
        """
    site.write("app.py", code)
    script = f'eval "$("{JITSTASH}" env)"; "{PYTHON}" app.py {method}'
    assert [site.call("sh", "-c", script).stdout for _ in range(2)] == ["[(2, 0)]\n", "[(2, 1)]\n"]


@pytest.mark.large
def test_dask_workers_hit_for_a_function_of_the_main_module(site):
    code = """
        from distributed import Client
        f = nb.njit(lambda x: x + 1, cache=True)
        if __name__ == "__main__":
            with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
                print(client.submit(lambda x: f(x), 1).result())
        """
    app = program(site, code)
    results = [site.python(app, env={"TMPDIR": site.root}) for _ in range(2)]
    assert [(one.stdout, one.report["hits"]) for one in results] == [("2\n", 0), ("2\n", 1)]


def test_a_jupyter_kernel_hits_with_enable_before_or_after_the_import(site):
    code = """
        import sys
        from jupyter_client.manager import KernelManager
        manager = KernelManager(transport="ipc", ip="kernel")
        manager.start_kernel()
        client = manager.blocking_client()
        client.wait_for_ready(120)
        for cell in sys.argv[1:]:
            assert client.execute_interactive(cell, timeout=120)["content"]["status"] == "ok"
        manager.shutdown_kernel()
        """
    app = site.write("app.py", code)
    own = dict.fromkeys(("IPYTHONDIR", "JUPYTER_DATA_DIR"), site.root / "jupyter")
    cells = ["import jitstash; jitstash.enable()", HEADER]
    assert site.call(PYTHON, app, *cells, ONE_FUNCTION, env=own).stdout == "2 1\n"
    assert site.call(PYTHON, app, *reversed(cells), ONE_FUNCTION, env=own).stdout == "2 0\n"
