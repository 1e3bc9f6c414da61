"""Describes a GPU that is not there, so that Inductor can compile for it."""

from types import SimpleNamespace

import torch
from triton.backends import backends
from triton.backends.compiler import GPUTarget

PROPERTIES = SimpleNamespace(
    name="Absent",
    major=9,
    minor=0,
    multi_processor_count=132,
    regs_per_multiprocessor=2**16,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    warp_size=32,
    total_memory=2**36,
    gcnArchName="",
    shared_memory_per_block_optin=2**17,
)


def giving(answer):
    return lambda *_, **__: answer


for name, answer in {
    "is_available": True,
    "device_count": 1,
    "get_device_properties": PROPERTIES,
    "get_device_capability": (9, 0),
    "get_rng_state": torch.zeros(1),
    **dict.fromkeys(("current_device", "_exchange_device", "_maybe_exchange_device"), 0),
    **dict.fromkeys(("_lazy_init", "set_device", "set_rng_state", "synchronize")),
}.items():
    setattr(torch.cuda, name, giving(answer))
torch._subclasses.fake_tensor.init_gpu_context = giving(None)
torch._C._StaticCudaLauncher = SimpleNamespace(_load_kernel=giving((1, 1, 32, 0)))

driver = backends["nvidia"].driver
driver.__init__, driver.is_active, driver.get_current_device = giving(None), giving(True), giving(0)
driver.get_current_target = giving(GPUTarget("cuda", 90, 32))
