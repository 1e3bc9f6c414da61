"""torch.compile on a real GPU."""

import pytest
from kernel_rigs import needs, printed
from ml_rigs import require_gpus
from rigs import programs_of

pytestmark = needs("torch")

TUNED = """
import json, os, torch
from torch._dynamo.utils import counters
torch.manual_seed(0)
a, b = torch.randn(2, 512, 512, device=os.environ["DEVICE"])
function = lambda a, b: (a @ b).relu().softmax(-1).sum(0)
result = torch.compile(function, mode="max-autotune-no-cudagraphs")(a, b)
counts = counters["inductor"]
print(json.dumps({
    "right": torch.allclose(result, function(a, b), atol=1e-2),
    "timings": sum(count for name, count in counts.items() if name.startswith("benchmarking.")),
}))
"""
ON_GPU = {"DEVICE": "cuda"}


@pytest.fixture(autouse=True)
def gpu(site):
    require_gpus(site, "import torch; print(torch.cuda.device_count())")


def test_a_fresh_node_trains_without_compiling(site):
    cold, warm = (site.python(programs_of("torch") / "torch_step.py", env=ON_GPU) for _ in range(2))
    assert printed(cold)["compiles"] == 2
    nothing = {"compiles": 0, "traces": 0, "builds": 0}
    assert printed(warm) == {"result": printed(cold)["result"], "hits": 2} | nothing
    assert warm.report["compiles"] == 0


def test_without_the_graph_a_fresh_node_still_neither_tunes_nor_compiles_a_kernel(site):
    program = site.write("program.py", TUNED)
    no_graphs = ON_GPU | {"TORCHINDUCTOR_FX_GRAPH_CACHE": 0, "TORCHINDUCTOR_AUTOGRAD_CACHE": 0}
    # PyTorch's workers and its main process give one kernel different keys.
    no_graphs["TORCHINDUCTOR_COMPILE_THREADS"] = 1
    cold = printed(site.python(program, env=no_graphs, timeout=900))
    assert cold["right"] and cold["timings"] > 0
    warm = site.python(program, env=no_graphs)
    assert printed(warm) == cold | {"timings": 0}
    assert [entry for entry in warm.report["compiled"] if "triton" in entry["namespace"]] == []
