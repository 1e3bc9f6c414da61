"""Builds main.c into a library with $CC and the arguments, and prints what its value() gives.

This is the least that an adapter does, so that a test of the keys takes a fraction of a second.
"""

import ctypes
import os
import shlex
import subprocess
import sys
import tempfile

ours = None
if "_JITSTASH_BUILDS" in os.environ:
    from jitstash import _attach
    from jitstash.adapters.builds import commands, place

    _attach.attach_all()
    ours = place.holding(place.directory_for("light"))

with tempfile.TemporaryDirectory() as scratch:
    output = os.path.join(ours.path if ours else scratch, "main.so")
    compiler = shlex.split(os.environ.get("CC", "gcc"))
    command = [*compiler, "-shared", "-fPIC", "main.c", *sys.argv[1:], "-o", output]
    if ours:
        commands.run(ours, "main", lambda: [command], lambda: subprocess.check_call(command))
    else:
        subprocess.check_call(command)
    print(ctypes.CDLL(output).value())
