"""No exception from an adapter's own work reaches the program, and no memo grows without bound."""

import pytest
from adapter_faults import check_calls
from kernel_rigs import llvm, needs, needs_pocl, printed, release, with_nvrtc, with_pycuda
from rigs import programs_of

NUMBA = """
    import numba, numpy as np
    double = numba.njit(cache=True)(lambda x: 2 * x)

    @numba.guvectorize("f8[:], f8[:]", "(n)->(n)", cache=True)
    def doubled(x, out):
        out[0] = double(x[0])

    print(doubled(np.ones(1)))
"""


def last_line(done):
    return done.stdout.splitlines()[-1]


def field(name):
    return lambda done: printed(done)[name]


def test_numba(site):
    check_calls(site, [site.write("main.py", NUMBA)], last_line)


@needs("cupy")
@pytest.mark.parametrize("version", ["installed", "cupy-13.6.0"])
def test_cupy(site, version):
    site.write("k.cu", 'extern "C" __global__ void first(float* x) { *x *= 2; }')
    check_calls(
        site,
        [programs_of("cupy") / "cupy_compile.py", "k.cu"],
        field("kernels"),
        with_nvrtc(version),
    )


def test_pycuda(site):
    check_calls(
        site,
        [programs_of("pycuda") / "pycuda_compile.py"],
        lambda done: printed(done)[1],
        with_pycuda(site),
    )


@needs_pocl
@needs("loopy")
def test_pyopencl_and_loopy(site):
    check_calls(
        site, [programs_of("pytools") / "loopy_double.py"], last_line, {"XDG_CACHE_HOME": site.root}
    )


@needs_pocl
@needs("pyopencl")
def test_pyopencl_s_binaries(site):
    variables = {"BINARY_CACHE": 1, "XDG_CACHE_HOME": site.root}
    check_calls(site, [programs_of("opencl") / "opencl_fill.py"], field("value"), variables)


@needs("warp")
@pytest.mark.large
def test_warp(site):
    check_calls(site, [programs_of("warp") / "warp_fill.py"], last_line)


def test_drjit_before_1_5(site):
    program = """
        import drjit as dr, drjit.llvm
        print((dr.arange(drjit.llvm.Int, 64) * 3)[7])
    """
    variables = release("drjit-1.3.1") | llvm(15) | {"HOME": site.root}
    check_calls(site, [site.write("main.py", program)], last_line, variables)


@needs("pyopencl")
def test_pytools_keeps_no_more_in_memory_than_it_is_asked_to(site):
    program = """
        import tracemalloc
        from pyopencl.invoker import invoker_cache
        tracemalloc.start()
        for key in range(1000):
            invoker_cache[key] = bytes(50_000)
        print(tracemalloc.get_traced_memory()[0] // 50_000, len(invoker_cache[0]))
    """
    kept, size = map(int, site.python(site.write("main.py", program)).stdout.split())
    assert kept < 300
    assert size == 50_000


def test_numba_s_adapter_lets_go_of_a_function_s_code(site):
    program = """
        import gc, numba
        from jitstash.adapters.numba import bytecode
        before = len(bytecode._summaries)
        for number in range(100):
            bytecode.summarize(eval(f"lambda x: x + {number}").__code__)
        gc.collect()
        print(len(bytecode._summaries) - before)
    """
    assert site.python(site.write("main.py", program)).stdout == "0\n"
