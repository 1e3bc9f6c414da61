"""Compiles kernels for a named GPU without one, and prints their hash and Triton's own counts."""

import hashlib
import json
import os

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax(rows, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = rows + tl.program_id(0) * width + columns
    values = tl.load(places, mask=columns < width, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, axis=0))
    tl.store(places, powers / tl.sum(powers, axis=0), mask=columns < width)


@triton.jit
def square(matrix, width, BLOCK: tl.constexpr):
    places = matrix + tl.arange(0, BLOCK)[:, None] * width + tl.arange(0, BLOCK)[None, :]
    tile = tl.load(places)
    tl.store(places, tl.dot(tile, tile))


hits = []
triton.knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
target = GPUTarget("cuda", int(os.environ.get("ARCHITECTURE", "90")), 32)
result = hashlib.sha256()
for kernel in (softmax, square):
    for block in (16, 32):
        signature = dict(zip(kernel.arg_names, ("*fp32", "i32", "constexpr"), strict=True))
        compiled = triton.compile(ASTSource(kernel, signature, {"BLOCK": block}), target=target)
        result.update(repr(sorted(compiled.asm.items())).encode())
print(json.dumps({"result": result.hexdigest(), "hits": sum(hits), "compiles": hits.count(False)}))
