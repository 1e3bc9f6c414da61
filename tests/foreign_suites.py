"""Runs other projects' tests without jitstash, then cold and warm under JITSTASH_CACHE=all.

Usage: foreign_suites.py [MODULE...]. It exits 1 if any test's outcome differs between the three.
"""

import collections
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

from rigs import Site

# Numba's tests of its own cache files (test_caching and the like) are left out.
NUMBA = """
    array_constants, boundscheck, cfunc, closure, comprehension, ctypes, dataflow, enums,
    exceptions, extending_types, fastmath, flow_control, func_interface, func_lifetime,
    function_type, generators, globals, heapq, ir_inlining, jit_module, jitclasses,
    literal_dispatch, locals, nested_calls, optional, print, range, recarray_usecases, recursion,
    serialize, struct_ref, try_except, tuples, typeof, unpack_sequence, withlifting,
    npyufunc.test_gufunc, npyufunc.test_vectorize_decor
"""
NAMES = [name.strip() for name in NUMBA.split(",")]
MODULES = [
    "pynndescent.tests",
    *(f"numba.tests.{name if '.' in name else 'test_' + name}" for name in NAMES),
]


def outcomes(run, site, module):
    results = site.root / "results.xml"
    results.unlink(missing_ok=True)
    arguments = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--junitxml", results]
    variables = {"JITSTASH_CACHE": "all", "PYTHONHASHSEED": 0}
    process = run(*arguments, "--pyargs", module, env=variables, status=None, timeout=7200)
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
        stock, _ = outcomes(site.stock, site, module)
        cold, _ = outcomes(site.python, site, module)
        warm, process = outcomes(site.python, site, module)
    counts = collections.Counter(stock.values())
    counts.update({name: process.report[name] for name in ("hits", "compiles")})
    lines = [f"{module}: {dict(counts)}"]
    for test in sorted({*stock, *cold, *warm}):
        verdicts = [one.get(test) for one in (stock, cold, warm)]
        if len(set(verdicts)) > 1:
            counts["different"] += 1
            lines.append("  {}: stock {}, cold {}, warm {}".format(test, *verdicts))
    print("\n".join(lines), flush=True)
    return counts


if __name__ == "__main__":
    total = sum(ThreadPoolExecutor(2).map(compare, sys.argv[1:] or MODULES), collections.Counter())
    print(f"In all: {dict(total)}. Hits and compiles are the warm run's.")
    sys.exit(1 if total["different"] else 0)
