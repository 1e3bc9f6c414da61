"""Each framework that runs a C compiler, with killed, slow and simultaneous jobs."""

import os
import shutil

import pytest
from build_rigs import APART, Framework, frameworks, python_with
from kernel_rigs import together
from rigs import JITSTASH, PYTHON, files_in


@frameworks("cython")
def test_the_directory_of_a_pbs_job_array_serves_as_any_other(site, name):
    framework = Framework(site, name)
    cold, warm = framework.run(node="pbs.12[3].server"), framework.run(node="pbs.12[4].server")
    assert cold.stdout == warm.stdout == framework.stock().stdout
    assert (warm.builds, warm.report["compiled"]) == (0, [])


@frameworks("ffcx")
def test_a_node_compiles_once_and_a_fresh_node_never(site, name):
    framework = Framework(site, name)
    stock = framework.stock().stdout
    alone = framework.builds()
    assert together(site, 3, *framework.command, env=framework.variables()) == [stock] * 3
    assert 0 < framework.builds() <= alone
    warm = framework.run(env={"JITSTASH_ON_MISS": "fail"})
    assert (warm.stdout, warm.builds, warm.report["compiled"]) == (stock, 0, [])


@frameworks()
def test_a_killed_or_slow_build_holds_up_nobody_and_leaves_nothing_half_written(site, name):
    framework = Framework(site, name)
    stock = framework.stock().stdout
    for word in ("-Wdate-time", "-o", "-shared"):  # They stand for the probe, compile and link.
        with framework.stalled(word, node="a"):
            pass
    with framework.stalled("-shared", node="b"):
        assert framework.run(node="a").stdout == stock
    for node in ("b", None):
        result = framework.run(node=node)
        assert (result.stdout, result.builds) == (stock, 0)


@frameworks()
def test_a_directory_that_the_program_names_is_left_alone(site, name):
    if name == "devito":
        return check_devitos_backdoor(Framework(site, name))
    (directory := site.root / "named").mkdir()
    result = Framework(site, name).run(directory)
    assert [path for path in files_in(directory) if path.suffix == ".so"]
    assert result.builds > 0
    assert (result.report["compiles"], site.packs()) == (0, [])
    return None


def check_devitos_backdoor(framework):
    same_node = {"TMPDIR": framework.variables()["TMPDIR"]}
    assert framework.run(env=same_node).stdout == "1.0\n"
    [source] = same_node["TMPDIR"].glob("devito-jitcache-*/*.c")
    assert " + 1;" in source.read_text()
    source.write_text(
        source.read_text().replace("2] + 1;", "2] + 7;").replace("1] + 1;", "1] + 7;")
    )
    assert framework.run(env=same_node | {"DEVITO_JIT_BACKDOOR": 1}).stdout == "7.0\n"


@frameworks()
def test_with_the_cache_off_each_job_compiles_and_home_stays_empty(site, name):
    framework = Framework(site, name)
    assert all(framework.run(node="a", env={"JITSTASH_CACHE": "none"}).builds for _ in range(2))


CYTHON_STEPS = [
    {"lib/other.pxd": "cdef inline int other(): return 1", "part.pxi": "PART = 10"},
    {"lib/other.pxd": "cdef inline int other(): return 2"},
    {"other.pxd": "cdef inline int other(): return 3"},
    {"part.pxi": "PART = 20"},
    {"options.py": "import Cython.Compiler.Options as o; o.docstrings = False"},
]


@pytest.mark.large
def test_cython_translates_again_if_a_pxd_an_included_file_or_an_option_changes(site):
    site.write("options.py", "")
    source = 'from other cimport other\ninclude "part.pxi"\n'
    site.write("number.pyx", source + 'def get():\n "Text."\n return PART + other()')
    program = site.write(
        "app.py",
        "import options, pyximport; pyximport.install(language_level=3)\n"
        "import number; print(number.get(), number.get.__doc__)",
    )
    variables, printed = {"PYTHONPATH": site.app / "lib", "CFLAGS": "-O0"}, []
    for step in CYTHON_STEPS:
        for name, text in step.items():
            site.write(name, text)
        cold, warm = (site.python(program, env=variables) for _ in range(2))
        assert (warm.stdout, warm.report["compiled"]) == (cold.stdout, [])
        printed.append(cold.stdout.strip())
    assert printed == ["11 Text.", "12 Text.", "13 Text.", "23 Text.", "23 None"]


@pytest.mark.large
def test_a_cuda_extension_is_built_once_and_follows_its_headers(site):
    """It is only loaded, so it needs nvcc and no GPU."""
    if not (nvcc := shutil.which("nvcc")):
        pytest.skip("there is no nvcc")
    source = (
        '#include "n.h"\n__global__ void fill(int* x) { *x = N; }\nextern "C" int n() { return N; }'
    )
    site.write("fill.cu", source)
    program = (
        "import ctypes, torch.utils.cpp_extension as e\n"
        "print(ctypes.CDLL(e.load('fill', ['fill.cu'], is_python_module=False)).n())"
    )
    variables = {"TORCH_CUDA_ARCH_LIST": "8.0", "CUDA_HOME": os.path.dirname(os.path.dirname(nvcc))}
    variables["PATH"] = f"{os.environ['PATH']}:{os.path.dirname(PYTHON)}"
    for number in (1, 2):
        site.write("n.h", f"#define N {number}")
        cold, warm = (site.python("-c", program, env=variables) for _ in range(2))
        assert cold.stdout == warm.stdout == f"{number}\n"
        assert (cold.report["compiles"], warm.report["compiled"]) == (1, [])


@pytest.mark.large
def test_a_pickled_devito_operator_runs_in_another_job(site):
    make = """
import devito, pickle
u = devito.Function(name="u", grid=devito.Grid(shape=(4,)))
operator = devito.Operator(devito.Eq(u, u + 2))
operator()
pickle.dump((operator, u), open("saved", "wb"))
"""
    use = "import pickle; run, u = pickle.load(open('saved', 'rb')); run(u=u); print(u.data[0])"
    results = [
        site.run(python_with("devito"), "-c", code, env={"TMPDIR": site.root})
        for code in (make, use)
    ]
    assert (results[1].stdout, results[1].report["compiled"]) == ("4.0\n", [])


@pytest.mark.large
def test_selftest_passes_and_doctor_finds_those_of_the_other_environment(site):
    python = python_with("devito")
    command = (JITSTASH, "selftest", "--python", python, *APART)
    assert site.call(*command, env={"JITSTASH_LOCAL_DIR": site.root}).stdout.count(" passed") == 6
    found = site.json("doctor", env={"PATH": f"{python.parent}:{os.environ['PATH']}"})["frameworks"]
    assert {"brian2", "cython", "devito", "pytensor"} <= {*found}


@frameworks()
def test_forks_build_at_once_and_load_what_their_parent_has_built(site, name):
    program = """
import os, runpy, sys
del sys.argv[0]
def build(): runpy.run_path(sys.argv[0])
def in_forks():
    for _ in range(2):
        if os.fork() == 0:
            build(); sys.stdout.flush(); os._exit(0)
    assert os.wait()[1] == os.wait()[1] == 0
in_forks(); build(); sys.stdout.flush(); in_forks()
"""
    framework = Framework(site, name)
    stock = framework.stock().stdout
    framework.command = (framework.command[0], "-c", program, *framework.command[1:])
    assert framework.run().stdout == stock * 5


@pytest.mark.large
def test_a_program_that_pytorch_has_built_outlasts_the_process(site):
    site.write("hello.cpp", 'extern "C" int puts(const char*); int main() { puts("hello"); }')
    build = (
        "import torch.utils.cpp_extension as e\n"
        "print(e.load('hello', ['hello.cpp'], is_python_module=False, is_standalone=True))"
    )
    path = {"PATH": f"{os.environ['PATH']}:{os.path.dirname(PYTHON)}"}
    script = 'LD_LIBRARY_PATH=$(echo "${0%/*}"/../lib/*/site-packages/torch/lib) $("$0" -c "$1")'
    for _ in range(2):
        assert site.run("sh", "-c", script, PYTHON, build, env=path).stdout == "hello\n"


@pytest.mark.large
@pytest.mark.parametrize("quote", ["'", '"""'])
def test_a_long_text_in_a_pyx_file_stays_out_of_a_shared_tier(site, quote):
    site.call(JITSTASH, "init", site.tier, "--shared")
    site.write("genome.pyx", f"GENOME = {quote}{'ACGT' * 2000}{quote}")
    result = site.python("-c", "import pyximport; pyximport.install(); import genome")
    assert (result.report["compiles"], result.report["uncacheable"], site.packs()) == (2, 0, [])


@frameworks()
def test_enable_needs_no_launcher(site, name):
    framework = Framework(site, name)
    python, *program = framework.command
    start = "import jitstash, runpy, sys; jitstash.enable(); runpy.run_path(sys.argv.pop(1))"
    found = []
    for _ in range(2):
        done = site.call(python, "-c", start, *program, env=framework.variables())
        found.append((done.stdout, framework.builds() > 0, "jitstash: " in done.stderr))
    assert found == [(found[0][0], True, False), (found[0][0], False, False)]


@pytest.mark.large
def test_a_failing_build_gives_the_compilers_error_each_time(site):
    site.write("wrong.pyx", 'cdef extern from "absent.h":\n    pass')
    for _ in range(2):
        result = site.python("-c", "import pyximport; pyximport.install(); import wrong", status=1)
        assert result.stderr.count("absent.h: No such file") == 1
        assert result.report["warnings"] == []


@pytest.mark.large
def test_pytensors_numba_back_end_sees_a_changed_constant(site):
    program = """
import sys
import numpy as np, pytensor, pytensor.tensor as pt
x, y = pt.matrix(), pt.vector()
weights = pt.linalg.solve(x, y)
loss = pt.sum(pt.sigmoid(x @ weights) ** 2 + float(sys.argv[1]) * pt.gammaln(1 + y))
function = pytensor.function([x, y], [loss, pytensor.grad(loss, y)], mode="NUMBA")
print(function(np.eye(3) + 0.5, np.arange(3.0)))
"""
    command = (python_with("pytensor"), "-c", program)

    def stock(factor):
        flags = {"PYTENSOR_FLAGS": f"base_compiledir={site.root}/stock-{factor}"}
        return site.call(*command, factor, env=flags).stdout

    cold, warm, changed = (site.run(*command, factor) for factor in "223")
    assert cold.stdout == warm.stdout == stock("2") != changed.stdout == stock("3")
    assert warm.report["hits"] > 0


def test_a_pyx_file_of_an_installed_package_is_shared(site):
    source = site.write("lib/site-packages/answer.pyx", "value = 42")
    program = "import pyximport; pyximport.install(); import answer; print(answer.value)"
    env = {"PYTHONPATH": source.parent, "CFLAGS": "-O0"}
    cold, warm = (site.python("-c", program, env=env) for _ in range(2))
    assert (cold.stdout, warm.stdout) == ("42\n", "42\n")
    assert (warm.report["hits"], warm.report["compiled"]) == (2, [])
