"""Launches a kernel on PoCL. A compile shows as a new file in PoCL's directory."""

import os
from pathlib import Path

from opencl import find_device, launch
from outcome import Outcome, run


def _compiled_files() -> set[Path]:
    files = Path(os.environ["POCL_CACHE_DIR"]).rglob("*")
    return {file for file in files if file.name in ("program.bc", "fill.so")}


def check() -> Outcome:
    device = find_device("Portable Computing Language")
    before = _compiled_files()
    _, result = launch(device)
    return Outcome(device.driver_version, device.name, result, len(_compiled_files() - before))


run("pyopencl", check)
