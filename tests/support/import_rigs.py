"""Runs Python with imports on, against packages that a test installs."""

import compileall
import re
import textwrap
import time
from pathlib import Path

from rigs import PYTHON

ON = {"JITSTASH_IMPORTS": "on"}


def settle():
    """Wait until files are old enough to be served; a younger one could change unnoticed."""
    time.sleep(0.03)


def install(directory, files, *, compiled=True):
    for name, text in files.items():
        path = Path(directory) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
    if compiled:
        compileall.compile_dir(directory, quiet=2, force=True)
    settle()


class Packages:
    """A site-packages directory on PYTHONPATH. Python writes no .pyc unless a test allows it."""

    def __init__(self, site):
        self.site, self.path = site, site.root / "lib/site-packages"
        self.path.mkdir(parents=True)

    def install(self, files, **options):
        install(self.path, files, **options)

    def run(self, *arguments, env=None, python=PYTHON, **options):
        """The result also has the names of the files that the cache `served` and `compiled`."""
        log = self.site.root / "imports.log"
        log.unlink(missing_ok=True)
        settle()
        variables = ON | {"PYTHONPATH": self.path, "JITSTASH_LOG": log} | (env or {})
        result = self.site.run(python, *arguments, env=variables, **options)
        lines = log.read_text(errors="replace") if log.exists() else ""
        result.served, result.compiled = (
            sorted(re.findall(rf" {word} +imports-.* {re.escape(str(self.path))}/(.*)", lines))
            for word in ("hit", "compile")
        )
        return result

    def stock(self, *arguments, env=None, python=PYTHON, **options):
        variables = {"PYTHONPATH": self.path} | (env or {})
        return self.site.call(python, *arguments, env=variables, **options)

    def warm(self, *arguments, **options):
        """Run the program cold and on a fresh node, compare with stock, and return the latter."""
        stock = self.stock(*arguments, **options)
        for _ in range(2):
            ours = self.run(*arguments, **options)
            assert (ours.stdout, ours.stderr) == (stock.stdout, stock.stderr)
        assert ours.served
        return ours
