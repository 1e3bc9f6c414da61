"""The import hook reaches a Python whose PYTHONPATH is lost or ignored, and no other."""

import json
import os

import pytest
from rigs import JITSTASH, PROJECT, PYTHON, WITHOUT_HOOK

HAS_HOOK = "import sys; print('_JitstashFinder' in [type(f).__name__ for f in sys.meta_path])"
NUMBA = """
from numba import njit
double = njit(cache=True)(lambda x: 2 * x)
print(double(21), double.stats.cache_misses.total())
"""
FREE_THREADED = PROJECT / "build/free-threaded"


def test_a_job_script_that_assigns_pythonpath_is_warm_on_a_second_node(site):
    script = f"export PYTHONPATH=$PWD; {PYTHON} {site.write('app.py', NUMBA)}"
    assert [site.run("sh", "-c", script).stdout for _ in range(2)] == ["42 1\n", "42 0\n"]


@pytest.mark.parametrize("python", ["-I", "-E", "-s"])
@pytest.mark.parametrize("start", ["{jitstash} run --", 'eval "$({jitstash} env)";'])
def test_no_option_of_python_loses_it(site, start, python):
    script = f'{start.format(jitstash=JITSTASH)} {PYTHON} {python} -c "$0"'
    assert site.call("sh", "-c", script, HAS_HOOK).stdout == "True\n"


def test_settings_alone_do_not_turn_it_on(site):
    assert site.call(PYTHON, "-c", HAS_HOOK).stdout == "False\n"
    assert site.run(*WITHOUT_HOOK, "-c", HAS_HOOK).stdout == "False\n"


def test_it_loads_once_and_runs_the_programs_own_sitecustomize(site):
    site.write("own/sitecustomize.py", "print('own')")
    code = "import sys; print(sum('Jitstash' in type(f).__name__ for f in sys.meta_path), sys.path)"
    plain = site.call(PYTHON, "-c", code, env={"PYTHONPATH": "own"}).stdout
    for command in (("env", "PYTHONPATH=own", PYTHON), (PYTHON,)):
        found = site.run(*command, "-c", code, env={"PYTHONPATH": "own"}).stdout
        assert found == plain.replace("\n0 ", "\n1 ") != plain


def test_a_program_that_adds_the_site_directory_again_keeps_its_path(site):
    code = "import site, sys; site.addsitedir(site.getsitepackages()[0]); print(sys.path)"
    assert site.python("-c", code).stdout == site.call(PYTHON, "-c", code).stdout


def test_doctor_says_when_a_python_would_lose_it_or_has(site):
    other = site.root / "bare"
    site.call(PYTHON, "-m", "venv", "--without-pip", other)

    def ask(python, status, **variables):
        variables["PATH"] = f"{os.path.dirname(python)}:{os.environ['PATH']}"
        done = site.call(JITSTASH, "doctor", "--json", env=variables, status=status)
        return json.loads(done.stdout)

    bare = other / "bin/python"
    assert not ask(PYTHON, 0, JITSTASH_HOOK=1)["python_needs_pythonpath"]
    assert ask(bare, 0)["python_needs_pythonpath"]
    [problem] = ask(bare, 1, JITSTASH_HOOK=1)["problems"]
    assert "lost the import hook" in problem["problem"]


@pytest.mark.large
@pytest.mark.skipif(not FREE_THREADED.exists(), reason="`make test-free-threaded` installs it")
def test_a_free_threaded_python_is_warm_on_a_second_node_and_keeps_its_gil_off(site):
    threads = """
        import sys, numba
        from concurrent.futures import ThreadPoolExecutor
        functions = [numba.njit(cache=True)(eval(f"lambda x: x * {n}")) for n in range(8)]
        print(sum(ThreadPoolExecutor(8).map(lambda function: function(1), functions * 4)))
        print(sum(f.stats.cache_misses.total() for f in functions), sys._is_gil_enabled())
    """
    python, launcher = FREE_THREADED / "bin/python", FREE_THREADED / "bin/jitstash"
    command = (launcher, "run", "--", python, "-I", site.write("app.py", threads))
    results = [site.call(*command) for _ in range(2)]
    assert [one.stdout + one.stderr for one in results] == ["112\n8 False\n", "112\n0 False\n"]
