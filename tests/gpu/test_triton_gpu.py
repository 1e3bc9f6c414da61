"""Triton on a real GPU. It launches through PyTorch."""

from kernel_rigs import needs, printed
from ml_rigs import require_gpus

pytestmark = [needs("triton"), needs("torch")]

PROGRAM = """
import json, torch, triton, triton.language as tl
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
print(json.dumps({
    "right": torch.equal(result, 2 * source),
    "block": double.best_config.kwargs["BLOCK"],
    "compiles": hits.count(False),
    "tuned": hasattr(double, "bench_time"),
}))
"""


def test_a_fresh_node_launches_without_compiling_tuning_or_a_c_compiler(site):
    require_gpus(site, "import torch; print(torch.cuda.device_count())")
    program = site.write("program.py", PROGRAM)
    cold = printed(site.python(program, env={"JITSTASH_CACHE": "all"}))
    assert (cold["right"], cold["compiles"], cold["tuned"]) == (True, 2, True)
    warm = printed(site.python(program, env={"JITSTASH_CACHE": "all", "CC": "false"}))
    assert warm == cold | {"compiles": 0, "tuned": False}
