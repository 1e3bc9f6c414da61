"""Triton on a real GPU. It launches through PyTorch."""

from kernel_rigs import needs, printed
from ml_rigs import require_gpus
from rigs import PROJECT

pytestmark = [needs("triton"), needs("torch")]

PROGRAM = PROJECT / "tests/gpu/programs/triton_launch.py"


def test_a_fresh_node_launches_without_compiling_tuning_or_a_c_compiler(site):
    require_gpus(site, "import torch; print(torch.cuda.device_count())")
    cold = printed(site.python(PROGRAM, env={"JITSTASH_CACHE": "all"}))
    assert (cold["result"], cold["compiles"], cold["tuned"]) == (100_000 * 99_999, 2, True)
    warm = printed(site.python(PROGRAM, env={"JITSTASH_CACHE": "all", "CC": "false"}))
    assert warm == cold | {"compiles": 0, "tuned": False}
