"""Each adapter, with the newest release of its framework. `make test-latest` runs this file."""

import functools
import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import tomllib
from kernel_rigs import llvm
from rigs import PREFIX, PROJECT, Site, programs_of

WORK = PROJECT / "build/latest"
OLDEST_PYTHON = 10
# These have no wheels for any Python, so a build from source is their ordinary install.
SOURCE_ONLY = [f"--no-binary={name}" for name in ("pycuda", "cgen", "codepy", "genpy")]


@dataclass
class Case:
    """A program that compiles something. The package is by default the declaration's first."""

    arguments: tuple
    package: str | None = None
    also_needs: tuple = ()
    variables: object = lambda site: {}


def with_driver_stub(site):
    """Return the variable that lets PyCUDA load without a GPU."""
    (site.root / "libcuda.so.1").symlink_to(cuda_toolkit() / "lib64/stubs/libcuda.so")
    return {"LD_LIBRARY_PATH": f"{site.root}:{cuda_toolkit()}/lib64"}


def cuda_toolkit():
    return Path(shutil.which("nvcc") or pytest.fail("PyCUDA needs nvcc")).resolve().parent.parent


def with_cuda_source(site):
    site.write("k.cu", 'extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }')
    return {}


def built_by(name, **more):
    return Case((programs_of("builds") / "each_framework.py", name), **more)


CASES = {
    "brian2": built_by("brian2"),
    "cython": built_by("cython", also_needs=("setuptools",)),
    "devito": built_by("devito"),
    "ffcx": built_by("ffcx"),
    "pytensor": built_by("pytensor"),
    "pyximport": built_by("pyximport", also_needs=("setuptools",)),
    "cupy": Case(
        (programs_of("cupy") / "cupy_compile.py", "k.cu"),
        package="cupy-cuda12x",
        also_needs=("nvidia-cuda-nvrtc-cu12", "nvidia-cuda-runtime-cu12"),
        variables=with_cuda_source,
    ),
    "drjit": Case(
        (programs_of("drjit") / "drjit_app.py",),
        also_needs=("numpy",),
        variables=lambda site: llvm(15),
    ),
    "jax": Case(
        (programs_of("jax") / "jax_step.py",),
        variables=lambda site: {"JITSTASH_CACHE": "all", "JAX_PLATFORMS": "cpu"},
    ),
    "numba": Case((programs_of("numba") / "numba_app.py",), variables=lambda site: {"KERNELS": 3}),
    "pycuda": Case(
        (programs_of("pycuda") / "pycuda_compile.py",),
        also_needs=("numpy",),
        variables=with_driver_stub,
    ),
    "pyopencl": Case(
        (programs_of("opencl") / "opencl_fill.py",), variables=lambda site: {"BINARY_CACHE": 1}
    ),
    "pytools": Case(
        (programs_of("pytools") / "loopy_double.py",), also_needs=("loopy", "pyopencl")
    ),
    "torch": Case((programs_of("torch") / "torch_step.py",), also_needs=("numpy",)),
    "triton": Case((programs_of("triton") / "triton_kernels.py",)),
    "warp": Case((programs_of("warp") / "warp_fill.py",)),
}
READ_A_VOLUME = """
import jitstash, os
from volumes import CloudVolume, holds, make_volume, voxels
volume = CloudVolume(make_volume(os.getcwd() + "/volume", 0), lru_bytes=2**30)
assert holds(volume, voxels(0))
print(jitstash.memory_usage())
"""


def declared_packages():
    """Return the first package of each declaration that has an adapter, by the adapter's name."""
    files = PROJECT.glob("src/config/frameworks/*.toml")
    tables = [
        one for file in files for one in tomllib.loads(file.read_text())["framework"].values()
    ]
    return {
        table["adapter"].lower(): table["packages"][0] for table in tables if "adapter" in table
    }


def output_of(*command, **options):
    result = subprocess.run([*map(str, command)], text=True, capture_output=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def micromamba(*words):
    return output_of(os.environ["MICROMAMBA"], *words, "--override-channels", "-c", "conda-forge")


def uv(*words):
    return [PREFIX / "bin/uv", "--no-config", "--cache-dir", WORK / "cache", *words]


@functools.cache
def released_pythons():
    """Return the minor versions of CPython that have a final release, the newest first."""
    found = json.loads(micromamba("search", "--json", "python"))["result"]["pkgs"]
    finals = [re.fullmatch(r"3\.(\d+)\.\d+", one["version"]) for one in found]
    newest = max(int(match[1]) for match in finals if match)
    return [f"3.{minor}" for minor in range(newest, OLDEST_PYTHON - 1, -1)]


def resolve(version, requirements, *options):
    """Return the releases that this version of Python would get, or {} if there are none."""
    command = uv("pip", "compile", "-", "--python", PREFIX / "bin/python")
    command += ["--python-version", version, "--only-binary", ":all:", *SOURCE_ONLY, *options]
    result = subprocess.run(command, input="\n".join(requirements), text=True, capture_output=True)
    assert result.returncode == 0 or "No solution found" in result.stderr, result.stderr
    return dict(re.findall(r"^([\w.-]+)==(\S+)", result.stdout, re.MULTILINE))


def newest_release(package):
    found = [resolve(version, [package], "--no-deps") for version in released_pythons()]
    releases = [one[package] for one in found if one]
    return max(releases, key=lambda release: [*map(int, re.findall(r"\d+", release))])


def install_newest(package, also_needs=()):
    """Return bin/ of a new environment, with the newest Python that has all the wheels."""
    release = newest_release(package)
    requirements = [f"{package}=={release}", *also_needs]
    version = next((one for one in released_pythons() if resolve(one, requirements)), None)
    assert version, f"no Python has wheels for all that {requirements} need"

    python = WORK / f"python-{version}/bin/python"
    if not python.exists():
        micromamba("create", "-y", "-p", python.parent.parent, f"python={version}")
    environment = WORK / "environments" / package
    output_of(*uv("venv", "--clear", "--python", python, environment))
    building = {"LIBRARY_PATH": f"{cuda_toolkit()}/lib64/stubs"} if package == "pycuda" else {}
    install = uv("pip", "install", "--python", environment, "--only-binary", ":all:", *SOURCE_ONLY)
    output_of(*install, *requirements, os.environ["WHEEL"], env=os.environ | building)
    return environment / "bin", f"{package} {release} on Python {version}"


def run_on_fresh_node(site, programs, arguments, variables):
    report = site.root / "report.json"
    launcher = (programs / "jitstash", "run", "--report", report, "--")
    result = site.call(*launcher, programs / "python", *arguments, env=variables, timeout=900)
    result.report = json.loads(report.read_text())
    assert result.report["warnings"] == []
    return result


def check_cold_then_warm(site, programs, adapter):
    case = CASES[adapter]
    variables = case.variables(site) | {"TMPDIR": site.root}

    def count(counter):
        spaces = run_on_fresh_node(site, programs, case.arguments, variables).report["namespaces"]
        own = [totals for name, totals in spaces.items() if name.startswith(f"{adapter}-")]
        return [sum(totals[name] for totals in own) for name in (counter, "compiles")]

    assert min(count("published")) > 0, "the cold run stored nothing"
    hits, compiles = count("hits")
    assert (hits > 0, compiles) == (True, 0), "the warm run did not use what the cold run stored"


def check_chunks_are_on_the_budget(site, programs):
    variables = dict.fromkeys(["CLOUD_VOLUME_DIR", "CLOUD_FILES_DIR"], site.root / "cloudvolume")
    variables["PYTHONPATH"] = PROJECT / "tests/support"
    result = run_on_fresh_node(site, programs, ("-c", READ_A_VOLUME), variables)
    assert int(result.stdout) >= 128 * 128 * 32


@pytest.mark.parametrize(("adapter", "package"), sorted(declared_packages().items()))
def test_the_adapter_attaches(adapter, package, tmp_path, capsys):
    assert adapter in {*CASES, "cloudvolume"}, f"add a program for {adapter} to CASES"
    case = CASES.get(adapter, Case(()))
    programs, description = install_newest(case.package or package, case.also_needs)
    with capsys.disabled():
        print(description, end=" ", flush=True)
    if adapter == "cloudvolume":
        check_chunks_are_on_the_budget(Site(tmp_path), programs)
    else:
        check_cold_then_warm(Site(tmp_path), programs, adapter)
