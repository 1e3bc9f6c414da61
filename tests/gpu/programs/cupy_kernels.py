"""Runs CuPy's own kernels and the program's, and prints the result and NVRTC's compiles."""

import json

import cupy
from cupy.cuda import compiler

compiles = []
stock = compiler._NVRTCProgram.compile


def counted(program, *args, **kwargs):
    if program.src.strip():
        compiles.append(program.name)
    return stock(program, *args, **kwargs)


compiler._NVRTCProgram.compile = counted

x = cupy.arange(64, dtype=cupy.int32)
squares = cupy.ElementwiseKernel("int32 x", "int32 y", "y = x * x", "squares")(x)
source = 'extern "C" __global__ void add_one(int* x) { x[threadIdx.x] += 1; }'
cupy.RawKernel(source, "add_one")((1,), (64,), (squares,))
total = cupy.ReductionKernel("int32 x", "int64 y", "x", "a + b", "y = a", "0", "total")(squares)
print(json.dumps({"result": int(total), "compiles": len(compiles)}))
