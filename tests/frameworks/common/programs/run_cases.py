"""Runs main.py of each directory in a forked process, and prints the values of their `result`.

Usage: run_cases.py MODULES DIRECTORY...

The modules are imported once, before the forks. With EMPTY_CACHES set, each case gets empty
directories for the variables that it names.
"""

import json
import os
import runpy
import sys
import tempfile
import traceback
from pathlib import Path


def empty_caches():
    for name in os.environ.get("EMPTY_CACHES", "").split():
        os.environ[name] = tempfile.mkdtemp()


empty_caches()
for module in sys.argv[1].split():
    __import__(module)

results = []
for case in map(Path, sys.argv[2:]):
    if os.fork() == 0:
        try:
            os.chdir(case)
            sys.path.insert(0, os.getcwd())
            empty_caches()
            Path("result").write_text(repr(runpy.run_path("main.py", run_name="program")["result"]))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.wait()[1] == 0, f"{case} has failed"
    results.append((case / "result").read_text())
print(json.dumps(results))
