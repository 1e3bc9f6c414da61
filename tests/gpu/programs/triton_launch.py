"""Tunes and launches a Triton kernel, and prints the result and Triton's own counts."""

import json

import torch
import triton
import triton.language as tl

hits = []
triton.knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)


@triton.autotune([triton.Config({"BLOCK": size}) for size in (128, 1024)], key=["n"])
@triton.jit
def double(source, result, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(result + places, 2 * tl.load(source + places, mask=places < n), mask=places < n)


source = torch.arange(100_000, device="cuda")
result = torch.empty_like(source)
double[lambda config: (triton.cdiv(len(source), config["BLOCK"]),)](source, result, len(source))
print(
    json.dumps(
        {
            "result": int(result.sum()),
            "block": double.best_config.kwargs["BLOCK"],
            "compiles": hits.count(False),
            "tuned": hasattr(double, "bench_time"),
        }
    )
)
