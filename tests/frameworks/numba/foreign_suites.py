"""Runs other projects' tests without jitstash, then cold and warm under JITSTASH_CACHE=all.

Usage: foreign_suites.py [MODULE...]. It exits 1 if any test's outcome differs between the three.
A MODULE is one of numba.tests, "pynndescent", or some of its files, as in "pynndescent:rank,utils".
"""

import collections
import importlib.metadata
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

from rigs import PYTHON, Site

# What inspects Numba's own cache is left out: test_caching, one test that expects it empty, and
# three that expect hits for objmode blocks.
LEFT_OUT = "(test_structref_caching or test_objmode_caching)"
NUMBA = """
    array_constants, cfunc, closure, ctypes, enums, exceptions, extending_types, fastmath,
    func_lifetime, function_type, generators, globals, jit_module, jitclasses, literal_dispatch,
    locals, nested_calls, optional, print, recursion, serialize, struct_ref, try_except,
    withlifting
"""
MODULES = ["pynndescent", "numba.tests.npyufunc.test_gufunc"]
MODULES += [f"numba.tests.test_{name.strip()}" for name in NUMBA.split(",")]


def targets_of(module, site):
    """Return pytest's arguments. pynndescent's tests are only in its source archive."""
    package, _, files = module.partition(":")
    if package != "pynndescent":
        return ["--pyargs", module]
    wanted = f"{package}=={importlib.metadata.version(package)}"
    download = [PYTHON, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", package, wanted]
    subprocess.run(download, cwd=site.root, check=True)
    subprocess.run(["tar", "xf", *site.root.glob("*.tar.gz")], cwd=site.root, check=True)
    (tests,) = site.root.glob(f"{package}-*/{package}/tests")
    tests = tests.rename(site.app / "tests")
    return [tests / f"test_{name}.py" for name in files.split(",")] if files else [tests]


def outcomes(run, site, targets):
    results = site.root / "results.xml"
    results.unlink(missing_ok=True)
    arguments = [
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-k",
        f"not {LEFT_OUT}",
        "--junitxml",
        results,
    ]
    variables = {"JITSTASH_CACHE": "all", "PYTHONHASHSEED": 0}
    process = run(*arguments, *targets, env=variables, status=None, timeout=7200)
    if not results.exists():
        return {"the process": f"ended with {process.returncode}"}, process
    found = {}
    for test in ElementTree.parse(results).iter("testcase"):
        verdicts = [part.tag for part in test if part.tag in ("failure", "error", "skipped")]
        found[f"{test.get('classname')}.{test.get('name')}"] = (*verdicts, "passed")[0]
    return found, process


def compare(module):
    with tempfile.TemporaryDirectory() as root:
        site = Site(root)
        targets = targets_of(module, site)
        stock, _ = outcomes(site.stock, site, targets)
        cold, first = outcomes(site.python, site, targets)
        warm, process = outcomes(site.python, site, targets)
    counts = collections.Counter(stock.values())
    counts.update({name: process.report[name] for name in ("hits", "compiles")})
    lines = [f"{module}: {dict(counts)}"]
    if not counts["passed"]:
        counts["different"] += 1
        lines.append("  no test passed without jitstash, so nothing was compared")
    for test in sorted({*stock, *cold, *warm}):
        verdicts = [one.get(test) for one in (stock, cold, warm)]
        if len(set(verdicts)) > 1:
            counts["different"] += 1
            lines.append("  {}: stock {}, cold {}, warm {}".format(test, *verdicts))
    if counts["different"]:
        output = (first.stdout + process.stdout).splitlines()
        lines += [f"    {line}" for line in output if line[:2] in ("E ", "> ")]
    print("\n".join(lines), flush=True)
    return counts


if __name__ == "__main__":
    total = sum(ThreadPoolExecutor(2).map(compare, sys.argv[1:] or MODULES), collections.Counter())
    print(f"In all: {dict(total)}. Hits and compiles are the warm run's.")
    sys.exit(1 if total["different"] else 0)
