"""What the tests of the frameworks that run a C compiler share."""

import contextlib
import os
import shutil
import signal
import subprocess
import time

import pytest
from rigs import JITSTASH, PREFIX, PROJECT, PYTHON, programs_of

# These three need older releases of Numba and NumPy, and so have an environment of their own.
APART = ("pytensor", "brian2", "devito")
FRAMEWORKS = ("pyximport", "cython", "ffcx", "torch_load", "torch_inline", *APART)
_COMPILERS = (
    "cc",
    "c++",
    "gcc",
    "g++",
    *(f"{os.uname().machine}-linux-gnu-g{x}" for x in ("cc", "++")),
)
_WRAPPER = """#!/bin/bash
if [[ " $* " == *" -c "* || " $* " == *" -shared "* ]]; then echo >> {root}/builds; fi
if [[ -n $STALL_AT && " $* " == *" $STALL_AT "* ]]; then
    for word; do [[ $last == -o ]] && echo half > "$word"; last=$word; done
    touch {root}/held; sleep 300
fi
exec {real} "$@"
"""


def frameworks(*quick):
    """Return the parameters for each framework. CI runs the `quick` ones."""
    marks = {name: () if name in quick else pytest.mark.large for name in FRAMEWORKS}
    return pytest.mark.parametrize("name", [pytest.param(k, marks=v) for k, v in marks.items()])


def environment(name):
    if not (PROJECT / "build" / name / "bin/python").exists():
        pytest.skip("`make test-compilers` installs it")
    return PROJECT / "build" / name


def python_with(name):
    return environment("compilers") / "bin/python" if name in APART else PYTHON


def archive(site, name, value):
    """Make a static library whose function from_library() gives the value."""
    source = site.write("library.c", f"int from_library(void) {{ return {value}; }}")
    (site.app / name).parent.mkdir(exist_ok=True)
    (site.app / name).unlink(missing_ok=True)
    script = f"gcc -c -fPIC {source} && ar rcs {name} library.o"
    subprocess.run(script, shell=True, check=True, cwd=site.app)


class Framework:
    """Runs one framework's program, with compilers that count their builds and can stall."""

    def __init__(self, site, name):
        self.site = site
        self.command = (python_with(name), programs_of("builds") / "each_framework.py", name)
        self._scratch = 0
        for tool in _COMPILERS:
            if real := shutil.which(tool):
                text = _WRAPPER.format(root=site.root, real=real)
                site.write(f"bin/{tool}", text).chmod(0o755)
        path = f"{site.app}/bin:{os.environ['PATH']}:{PREFIX}/bin"
        self.env = {"PATH": path, "PYTHONPATH": site.app}

    def variables(self, env=None):
        """Each job gets a TMPDIR of its own, as on a node of its own."""
        self._scratch += 1
        (scratch := self.site.root / f"tmp-{self._scratch}").mkdir()
        return self.env | {"TMPDIR": scratch} | (env or {})

    def builds(self):
        """Return how often a compiler has compiled or linked since the last call."""
        log = self.site.root / "builds"
        count = len(log.read_text()) if log.exists() else 0
        log.unlink(missing_ok=True)
        return count

    def run(self, *arguments, env=None, **options):
        self.builds()
        result = self.site.run(*self.command, *arguments, env=self.variables(env), **options)
        assert result.report["warnings"] == []
        result.builds = self.builds()
        return result

    def stock(self, env=None):
        variables = self.variables(env)
        return self.site.call(*self.command, env=variables | {"HOME": variables["TMPDIR"]})

    @contextlib.contextmanager
    def stalled(self, word, **options):
        """Hold a job at the compiler's first call with that word, and kill it at the end."""
        command = (JITSTASH, "run", "--", *self.command)
        variables = self.variables({"STALL_AT": word} | options.pop("env", {}))
        with self.site.start(*command, env=variables, start_new_session=True, **options) as job:
            try:
                while not (self.site.root / "held").exists():
                    assert job.poll() is None, job.stderr.read()
                    time.sleep(0.05)
                yield
            finally:
                # Ninja gives its commands a process group of their own.
                subprocess.run(["pkill", f"-{signal.SIGKILL.value}", "--session", str(job.pid)])
        (self.site.root / "held").unlink()
