"""Runs other projects' tests without jitstash, then cold and warm with imports on.

Usage: foreign_suites.py PYTHON...

Each PYTHON runs its own tests of the import system, and some of NumPy's. It exits 1 if any test's
outcome differs between the three runs.
"""

import collections
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

from import_rigs import Packages
from rigs import Site, make_environment

CPYTHON = (
    "test_importlib test_import test_pkgutil test_pkg test_runpy test_zipimport test_compileall"
)
NUMPY = "numpy.lib numpy.linalg numpy.ma numpy.polynomial numpy.tests"
SUITES = {
    "CPython": ("-m", "test", *CPYTHON.split(), "--junit-xml"),
    "NumPy": ("-m", "pytest", "-q", "-m", "not slow", "--pyargs", *NUMPY.split(), "--junitxml"),
}


def outcomes(run, packages, python, suite):
    results = packages.site.root / "results.xml"
    results.unlink(missing_ok=True)
    # The modules that the tests write then count as installed, and so are served too.
    env = {"TMPDIR": packages.path, "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
    done = run(*suite, results, python=python, env=env, status=None, timeout=3600)
    assert results.exists(), done.stderr
    found = {}
    for test in ElementTree.parse(results).iter("testcase"):
        verdicts = [part.tag for part in test if part.tag in ("failure", "error", "skipped")]
        found[f"{test.get('classname')}.{test.get('name')}"] = (*verdicts, "passed")[0]
    return found, done


def compare(base):
    is_same = True
    with tempfile.TemporaryDirectory() as root:
        packages = Packages(Site(root))
        needed = ("numpy", "pytest", "hypothesis")
        python = make_environment(packages.site.root / "venv", base, *needed) / "python"
        version = packages.stock("-V", python=python).stdout.strip()
        for name, suite in SUITES.items():
            runs = (packages.stock, packages.run, packages.run)
            (stock, _), (cold, _), (warm, done) = (
                outcomes(r, packages, python, suite) for r in runs
            )
            counts = collections.Counter(stock.values())
            hits = (packages.site.root / "imports.log").read_text().count(" hit ")
            lines = [f"{version}, {name}: {dict(counts)}, with {hits} modules from the cache"]
            for test in sorted({*stock, *cold, *warm}):
                if len(set(verdicts := [one.get(test) for one in (stock, cold, warm)])) > 1:
                    lines.append("  {}: stock {}, cold {}, warm {}".format(test, *verdicts))
            is_same &= len(lines) == 1 and counts["passed"] > 0 and hits > 0
            print("\n".join(lines), done.stdout[-6000:] * (len(lines) > 1), flush=True)
    return is_same


if __name__ == "__main__":
    sys.exit(0 if all([*ThreadPoolExecutor(2).map(compare, sys.argv[1:])]) else 1)
