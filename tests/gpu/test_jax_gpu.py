"""JAX on real GPUs."""

import pytest
from kernel_rigs import needs, printed
from ml_rigs import require_gpus, two_processes
from rigs import programs_of

pytestmark = needs("jax")

STEP = programs_of("jax") / "jax_step.py"
COUNT = "import jax; print(jax.device_count('gpu'))"
# Wide enough that XLA tunes the products.
ALL = {"JITSTASH_CACHE": "all", "WIDTH": 1024, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def tuning_results(site):
    return [label for label in site.labels() if label.endswith((".textproto", ".pb"))]


def test_a_fresh_node_loads_the_tuned_executable(site):
    require_gpus(site, COUNT)
    cold, warm = (printed(site.python(STEP, env=ALL)) for _ in range(2))
    assert warm == {"result": cold["result"], "hits": cold["compiles"], "compiles": 0}
    assert cold["compiles"] > 0


def test_a_module_that_is_compiled_again_is_not_tuned_again(site):
    require_gpus(site, COUNT)
    unkept = ALL | {"JITSTASH_CACHE": "marked", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 1000}
    cold = printed(site.python(STEP, env=unkept))
    assert tuning_results(site)
    packs = site.packs()
    again = site.python(STEP, env=unkept)
    assert (printed(again), again.report["compiles"], site.packs()) == (cold, 0, packs)
    assert again.report["hits"] > 0


@pytest.mark.parametrize("flags", ["", "--xla_gpu_shard_autotuning=false"])
def test_two_processes_finish_cold_and_warm(site, flags):
    require_gpus(site, COUNT, 2)
    _, warm = (two_processes(site, STEP, XLA_FLAGS=flags, **ALL) for _ in range(2))
    assert [output["compiles"] > 0 for output, _ in warm] == [not flags] * 2
    assert tuning_results(site)
