"""A library that compiles C while it runs, and keeps the results in jitstash."""

import ctypes
import subprocess
import tempfile

import jitstash

COMMAND = ["cc", "-O2", "-march=native", "-shared", "-fPIC", "-nostdlib", "-x", "c", "-"]
COMPILER = subprocess.check_output(["cc", "--version"], text=True)
cache = jitstash.Cache("stencil-1.0")


def build(source):
    with tempfile.NamedTemporaryFile() as output:
        subprocess.run([*COMMAND, "-o", output.name], input=source, text=True, check=True)
        with open(output.name, "rb") as library:
            return library.read()


def load(source, label):
    key = repr((source, COMMAND, COMPILER, jitstash.cpu_key()))
    code = cache.get_or_compute(key, lambda: build(source), label=label)
    with tempfile.NamedTemporaryFile(buffering=0) as library:
        library.write(code)
        return ctypes.CDLL(library.name)


print(load("int twice(int x) { return 2 * x; }", "twice").twice(21))
