"""A program cannot tell that its imports came from the node."""

import pytest
from rigs import PYTHON

FILES = {
    "lib/__init__.py": "from . import part",
    "lib/part.py": '''
        """Text."""
        def half(x):
            if x % 2:
                raise ValueError(x)
            return x // 2
    ''',
    "lib/data.txt": "data",
    "lib/fails.py": "from . import part\npart.half(1)",
    "lib/wrong.py": "def f(:",
    "lib/old.py": "import warnings\nwarnings.warn('old', DeprecationWarning, stacklevel=2)",
    "lib/é \udcff.py": "NAME = __name__",
    "lib-1.2.dist-info/METADATA": "Name: lib\nVersion: 1.2",
    "lib-1.2.dist-info/entry_points.txt": "[plugins]\nhalf = lib.part:half",
    "space/one.py": "",
}
INTROSPECTION = r"""
import importlib.metadata, importlib.resources, inspect, os, pickle, pkgutil, sys
import lib, space.one, space.two
for module in (lib, lib.part, space, space.one, space.two):
    spec = module.__spec__
    print(module.__file__, list(getattr(module, "__path__", ())), module.__package__)
    print(spec.origin, spec.cached, type(spec.loader), spec.loader is module.__loader__)
print(vars(lib.__loader__), pickle.dumps(lib.__spec__), lib.part.half.__code__.co_filename)
print(inspect.getsource(lib.part.half), inspect.signature(type(lib.__loader__).get_code))
print(ascii([*pkgutil.iter_modules(lib.__path__)]), pkgutil.get_data("lib", "data.txt"))
print(importlib.resources.files("lib").joinpath("data.txt").read_text())
print(importlib.metadata.version("lib"), ascii(importlib.import_module("lib.é \udcff").NAME))
print([point.load()(4) for point in importlib.metadata.entry_points(group="plugins")])
print(sys.path, type(sys.path_importer_cache[lib.__path__[0]]), len(sys.path_hooks))
"""


@pytest.fixture(params=[True, False], ids=["pyc", "no pyc"])
def library(packages, request):
    packages.install(FILES | {"other/site-packages/space/two.py": ""}, compiled=request.param)
    return packages


def test_modules_describe_themselves_as_usual(library):
    path = {"PYTHONPATH": f"{library.path}:{library.path}/other/site-packages"}
    assert len(library.warm("-c", INTROSPECTION, env=path).served) == 5


@pytest.mark.parametrize("name", ["fails", "wrong", "absent", "old"])
def test_tracebacks_and_warnings_name_the_same_places(library, name):
    program = library.site.write("app.py", f"import lib.{name}")
    assert library.warm(program, status=None).stderr


def test_spawned_workers_are_served(library):
    program = """
        import multiprocessing
        def work(x):
            import lib
            return lib.part.half(x)
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(work, [2, 4]))
    """
    assert library.warm(library.site.write("app.py", program)).stdout == "[1, 2]\n"


def test_pytest_rewrites_assertions_and_coverage_counts_the_same_lines(packages):
    test = "import lib\ndef test_half():\n    half = lib.part.half(4)\n    assert half == 3"
    packages.install(FILES | {"lib/test_it.py": test})
    program = """
import coverage, pytest
measure = coverage.Coverage(data_file=None, include="*/site-packages/lib/*")
with measure.collect():
    pytest.main(["-qq", "--tb=line", "-p", "no:cacheprovider", "--pyargs", "lib.test_it"])
measure.report(show_missing=True)
"""
    printed = packages.warm("-c", program, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}).stdout
    assert "assert 2 == 3" in printed and "75%" in printed


def test_a_module_of_the_program_can_still_hide_one_of_the_standard_library(packages):
    packages.install({"lib.py": ""})
    code = "import sys; print(sorted(m for m in sys.modules if m not in sys.builtin_module_names))"
    bare = packages.site.root / "bare"
    packages.site.call(PYTHON, "-m", "venv", "--without-pip", bare)
    stock, ours = (
        set(eval(run("-c", code, python=bare / "bin/python").stdout))
        for run in (packages.stock, packages.run)
    )
    assert ours - stock - {"sitecustomize"} == {"jitstash._core", "jitstash._imports"}


@pytest.mark.parametrize(
    "patch",
    [
        "SourceFileLoader.source_to_code = lambda *_: compile('X = 2', 'lib', 'exec')",
        "stock = SourceFileLoader.get_data\n"
        "SourceFileLoader.get_data = lambda self, path: stock(self, path).replace(b'1', b'2')",
        "import builtins\nstock = compile\n"
        "builtins.compile = lambda data, *a, **k: stock(data.replace(b'1', b'2'), *a, **k)",
        "class Loader(SourceFileLoader):\n"
        "    def source_to_code(self, data, path, *_): return compile('X = 2', path, 'exec')\n"
        "sys.path_hooks.insert(0, FileFinder.path_hook((Loader, ['.py'])))\n"
        "sys.path_importer_cache.clear()",
        "class Proxy:\n"
        "    __globals__ = SourceFileLoader.source_to_code.__globals__\n"
        "    def __call__(self, *_): return compile('X = 2', 'lib', 'exec')\n"
        "SourceFileLoader.source_to_code = Proxy()",
        "SourceFileLoader.__bases__[1].get_code = lambda *_: compile('X = 2', 'lib', 'exec')",
    ],
    ids=["source_to_code", "get_data", "compile", "subclass", "proxy", "inherited get_code"],
)
def test_a_program_that_changes_how_sources_compile_gets_its_own_code(packages, patch):
    packages.install({"lib.py": "X = 1"}, compiled=False)
    show = "\nimport lib; print(lib.X)"
    patched = "import sys\nfrom importlib.machinery import *\n" + patch + show
    assert [packages.run("-c", code).stdout for code in (patched, show)] == ["2\n", "1\n"]
    assert [packages.run("-c", code).stdout for code in (patched, show)] == ["2\n", "1\n"]


def test_what_a_patched_loader_has_read_is_not_stored(packages):
    packages.install({"lib.py": "encrypted"}, compiled=False)
    patch = "SourceFileLoader.get_data = lambda self, path: open(path).read() and b'X = 1'"
    result = packages.run("-c", f"from importlib.machinery import *; {patch}; import lib")
    assert result.compiled == []


def test_a_codec_of_the_programs_decodes_its_source_each_time(packages):
    packages.install({"lib.py": "# coding: mine\nprint(N)"}, compiled=False)
    program = """
import codecs, sys
def decode(data, errors=None): return bytes(data).decode().replace("N", sys.argv[1]), len(data)
codecs.register(lambda name: codecs.CodecInfo(None, decode) if name == "mine" else None)
import lib
"""
    assert [packages.run("-c", program, number).stdout for number in "12"] == ["1\n", "2\n"]


def test_an_import_does_not_read_a_clock_that_the_program_has_replaced(packages):
    packages.install({"lib.py": ""}, compiled=False)
    assert packages.run("-c", "import time; time.perf_counter = None; import lib").compiled


def test_an_exception_from_a_signal_handler_reaches_the_program(library):
    program = """
import signal, sys
def handle(*_): raise RuntimeError("deadline")
signal.signal(signal.SIGUSR1, handle)
sys.modules["jitstash._core"].list_directory = lambda *_: signal.raise_signal(signal.SIGUSR1)
import lib
"""
    assert "RuntimeError: deadline" in library.run("-c", program, status=1).stderr


def test_a_failure_of_the_core_costs_only_the_cache(library):
    failing = """
import sys
fail = "{".format  # Like the core's functions, it has no frame.
for name in "list_directory read_source read_bytecode find_compiled keep_compiled".split():
    setattr(sys.modules["jitstash._core"], name, fail)
import lib; print(lib.part.half(4))
"""
    result = library.run("-c", failing)
    assert (result.stdout, result.stderr, result.served) == ("2\n", "", [])
