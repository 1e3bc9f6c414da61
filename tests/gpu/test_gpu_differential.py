"""Kernels that really run give what their frameworks give with an empty cache."""

import shutil

from differential import compare, seeds
from kernel_rigs import needs
from ml_rigs import require_gpus

TORCH_GPUS = "import torch; print(torch.cuda.device_count())"
CUPY = """
import os, cupy, cupyx.jit
N, x = int(open("n").read()), cupy.arange(4, dtype=cupy.int32)
include = ("-I" + os.getcwd(),)
KERNEL = '#include "a.h"\\nextern "C" __global__ void k(int* p) { int x = p[3]; *p = @E * N; }'
def launch(kernel):
    kernel((1,), (1,), (x,))
exec(open("case.py").read())
result = x.tolist()
"""
CUPY_CHANNELS = {
    "raw_kernel": "launch(cupy.RawKernel(KERNEL, 'k', include))",
    "template": """
        code = '#include "a.h"\\ntemplate <class T> __global__ void k(T* p) { *p = N; }'
        module = cupy.RawModule(code=code, options=include, name_expressions=["k<int>"])
        launch(module.get_function("k<int>"))
    """,
    "elementwise": """
        header = {"preamble": '#include "a.h"', "options": include}
        x = cupy.ElementwiseKernel("int32 x", "int32 y", "y = @E * N", **header)(x)
    """,
    "reduction": """
        header = {"preamble": '#include "a.h"', "options": include}
        x = cupy.ReductionKernel("int32 x", "int32 y", "@E", "a + b", "y = a * N", "0", **header)(x)
    """,
    "fusion": "x = cupy.fuse(kernel_name='fused')(lambda x: @E * N)(x)",
    "library": """
        import cupyx.scipy.ndimage
        x = cupy.sort(cupyx.scipy.ndimage.maximum_filter(cupy.arange(20), N).cumsum())
    """,
}
if shutil.which("nvcc"):
    CUPY_CHANNELS["nvcc"] = "launch(cupy.RawKernel(KERNEL, 'k', include, backend='nvcc'))"
TRITON = """
import torch, triton, triton.language as tl
import settings

@triton.constexpr_function
def read():
    return int(open("n").read())

@triton.jit
def kernel(out):
    x = tl.load(out)
    tl.store(out, @E * FACTOR)

out = torch.tensor([3.0], device="cuda")
kernel[(1,)](out)
result = out.item()
"""
TRITON_CHANNELS = {
    name: {"main.py": TRITON.replace("FACTOR", factor)}
    for name, factor in {"source": "@N", "file": "read()", "attribute": "settings.VALUE"}.items()
}
TORCH = """
import torch
N = int(open("n").read())
f = lambda x: torch.sin(@E)
exec(open("case.py").read())
x = torch.arange(4.0, device="cuda", requires_grad=True)
y = torch.compile(f)(x)
result = y.tolist(), y.requires_grad and torch.autograd.grad(y.sum(), x)[0].tolist()
"""
TORCH_CHANNELS = {
    "global": "f = lambda x: @E * N",
    "replaced_generator": """
        from torch._inductor.codegen.triton import TritonOverrides
        TritonOverrides.sin = staticmethod(lambda x: f"{x} * {N}")
    """,
    "own_kernel": {
        "kernels.py": """
            import triton, triton.language as tl
            import settings

            @triton.jit
            def scale(out):
                places = out + tl.arange(0, 4)
                tl.store(places, tl.load(places) * FACTOR)

            FACTOR = settings.VALUE
        """,
        "case.py": """
            from kernels import scale
            def f(x):
                y = (@E).detach() + 1
                scale[(1,)](y)
                return y
        """,
    },
}
JAX = """
import jax, jax.numpy as jnp, numpy as np
N, x = int(open("n").read()), np.arange(128.0, dtype="f")
exec(open("case.py").read())
result = jax.jit(f)(x).tolist()[:4]
"""
JAX_CHANNELS = {
    "global": "f = lambda x: @E * N",
    "product": "f = lambda x: jnp.outer(x, x) @ jnp.full((128, 128), N, 'f') @ (@E)",
    "pallas": """
        from jax.experimental import pallas
        from jax.experimental.pallas import triton
        def kernel(source, target):
            x = source[...]
            target[...] = @E * N
        shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
        f = pallas.pallas_call(kernel, shape, compiler_params=triton.CompilerParams())
    """,
}
NUMBER = {
    "n": "@N",
    "a.h": "const int N = @N;",
    "settings.py": "import triton.language as tl\nVALUE = tl.constexpr(@N)",
}


@needs("cupy")
@seeds
def test_cupy(site, seed):
    require_gpus(site, "import cupy; print(cupy.cuda.runtime.getDeviceCount())")
    common = NUMBER | {"main.py": CUPY}
    caches = "CUPY_CACHE_DIR"
    compare(site, seed, modules="numpy", caches=caches, channels=CUPY_CHANNELS, common=common)


@needs("torch")
@seeds
def test_triton(site, seed):
    require_gpus(site, TORCH_GPUS)
    caches = "TRITON_CACHE_DIR"
    compare(site, seed, modules="torch", caches=caches, channels=TRITON_CHANNELS, common=NUMBER)


@needs("torch")
@seeds
def test_torch(site, seed):
    require_gpus(site, TORCH_GPUS)
    compare(
        *(site, seed),
        modules="torch",
        caches="TORCHINDUCTOR_CACHE_DIR TRITON_CACHE_DIR",
        channels=TORCH_CHANNELS,
        common=NUMBER | {"main.py": TORCH},
        unshared=("replaced_generator", "own_kernel"),
        env={"TORCHINDUCTOR_COMPILE_THREADS": 1},
    )


@needs("jax")
@seeds
def test_jax(site, seed):
    settings = {"JITSTASH_CACHE": "all", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    require_gpus(site, "import jax; print(jax.device_count('gpu'))")
    common = NUMBER | {"main.py": JAX}
    compare(
        site, seed, modules="jax", caches="", channels=JAX_CHANNELS, common=common, env=settings
    )
