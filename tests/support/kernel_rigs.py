"""What the tests of CuPy, OpenCL, Dr.Jit and Warp share."""

import importlib.util
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from rigs import JITSTASH, PROJECT, PYTHON


def needs(module):
    missing = importlib.util.find_spec(module) is None
    return pytest.mark.skipif(missing, reason=f"{module} is not installed")


needs_pocl = pytest.mark.skipif(
    not [*Path("/etc/OpenCL/vendors").glob("pocl*.icd")], reason="PoCL is not installed"
)


def release(name):
    """Return the variables that select a release from build/releases, or else the installed one."""
    if name == "installed":
        return {}
    directory = PROJECT / "build/releases" / name
    if not directory.exists():
        pytest.skip(f"{name} is not installed; `make test-releases` does that")
    return {"PYTHONPATH": directory}


def with_nvrtc(version="installed"):
    """Return the variables for a release of CuPy. CuPy 13 does not look among Python packages."""
    places = importlib.util.find_spec("nvidia").submodule_search_locations
    libraries = [str(Path(place, "cuda_nvrtc/lib")) for place in places]
    path = ":".join(filter(None, [*libraries, os.environ.get("LD_LIBRARY_PATH")]))
    return release(version) | {"LD_LIBRARY_PATH": path}


def with_pycuda(site):
    """Return the variables for PyCUDA. The toolkit's stub of the driver lets it load."""
    variables = release("pycuda-2026.1")
    toolkit = Path(shutil.which("nvcc") or pytest.skip("there is no nvcc")).resolve().parent.parent
    (site.root / "libcuda.so.1").symlink_to(toolkit / "lib64/stubs/libcuda.so")
    return variables | {"LD_LIBRARY_PATH": f"{site.root}:{toolkit}/lib64"}


def llvm(at_least):
    """Return the variable that gives Dr.Jit the newest LLVM."""
    found = {
        int(re.search(r"LLVM-(\d+)", path.name)[1]): path
        for path in Path("/usr/lib").glob("*/libLLVM-[0-9]*.so*")
    }
    if max(found, default=0) < at_least:
        pytest.skip(f"no libLLVM {at_least} or newer is installed")
    return {"DRJIT_LIBLLVM_PATH": found[max(found)]}


def printed(result):
    return json.loads(result.stdout.splitlines()[-1])


def together(site, count, *command, **options):
    """Return the outputs of `count` runs at once on one node. {} in a word is the rank."""
    processes = [
        site.start(
            *(JITSTASH, "run", "--", *(str(word).replace("{}", str(rank)) for word in command)),
            **{"node": "together", **options},
        )
        for rank in range(count)
    ]
    try:
        outputs = [process.communicate("", 300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * count, outputs
    return [out for out, _ in outputs]


def python_together(site, count, *arguments, **options):
    outputs = together(site, count, PYTHON, *arguments, **options)
    return [json.loads(out.splitlines()[-1]) for out in outputs]


def stock_home(site):
    """Return the variable for a run without jitstash, which does write in its home."""
    home = site.root / "stock-home"
    home.mkdir(exist_ok=True)
    return {"HOME": home}


def sampled(cases, step):
    """Return the cases as parameters. CI runs every `step`th, and `make test-large` the others."""
    marks = [(), *[pytest.mark.large] * (step - 1)]
    return [pytest.param(case, marks=marks[place % step]) for place, case in enumerate(cases)]
