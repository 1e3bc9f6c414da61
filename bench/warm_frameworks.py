"""CPU time of each framework's ordinary program: cold, and warm on a fresh node.

Usage: warm_frameworks.py [OTHER_JITSTASH]

With the command of another install, that is measured too. Exits 1 if a warm run compiles.
"""

import json
import resource
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))
from kernel_rigs import llvm, with_nvrtc, with_pycuda
from rigs import JITSTASH, PROJECT, PYTHON, Site, programs_of

ROUNDS = 7
KERNEL = "#include <cupy/carray.cuh>\n__global__ void twice(float* x) { *x *= 2; }"
DRJIT = "import drjit as dr, drjit.llvm; dr.eval(dr.arange(drjit.llvm.Int, 64) * 3 + 1)"
JOBS = {
    "CuPy": ([programs_of("cupy") / "cupy_compile.py", "k.cu"], lambda site: with_nvrtc()),
    "PyCUDA": ([programs_of("pycuda") / "pycuda_compile.py"], with_pycuda),
    "PyOpenCL": ([programs_of("opencl") / "opencl_fill.py"], lambda site: {}),
    "loopy": ([programs_of("pytools") / "loopy_double.py"], lambda site: {}),
    "Dr.Jit": (["-c", DRJIT], lambda site: llvm(15)),
    "Warp": ([programs_of("warp") / "warp_fill.py"], lambda site: {}),
    "Triton": ([programs_of("triton") / "triton_kernels.py"], lambda site: {}),
    "JAX": ([programs_of("jax") / "jax_step.py"], lambda site: {"JITSTASH_CACHE": "all"}),
    "PyTorch": ([programs_of("torch") / "torch_step.py"], lambda site: {}),
}


def measure(name, site, commands):
    arguments, variables_for = JOBS[name]
    variables = variables_for(site) | {"JAX_PLATFORMS": "cpu"}
    site.write("k.cu", KERNEL)
    report = site.root / "report.json"

    def run(number, *options):
        places = {
            "JITSTASH_PATH": f"{site.tier}{number}",
            "TMPDIR": tempfile.mkdtemp(dir=site.root),
        }
        words = commands[number], "run", "--report", report, *options, "--", PYTHON, *arguments
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        site.call(*words, env=variables | places)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        return seconds, json.loads(report.read_text())["compiles"]

    cold = [run(number) for number in range(len(commands))]
    # They take turns, so that a busy machine slows both alike.
    rounds = [
        [run(number, "--on-miss", "warn" if number else "fail") for number in range(len(commands))]
        for _ in range(ROUNDS)
    ]
    warm = [statistics.median(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True)]
    compiles = sum(runs[0][1] for runs in rounds)
    beside = f", {warm[1]:.2f} s with the other ({warm[0] / warm[1]:.2f}x)" if warm[1:] else ""
    print(
        f"{name}: cold {cold[0][0]:.2f} s with {cold[0][1]} compiles; "
        f"warm {warm[0]:.2f} s with {compiles}{beside}",
        flush=True,
    )
    return cold[0][1] > 0 and compiles == 0


def main():
    met = True
    for name in JOBS:
        if name == "PyCUDA" and not [*(PROJECT / "build/releases").glob("pycuda-*")]:
            print("PyCUDA: not installed, since there is no nvcc")
            continue
        with tempfile.TemporaryDirectory() as root:
            met &= measure(name, Site(root), [JITSTASH, *sys.argv[1:]])
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
