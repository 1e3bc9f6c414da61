"""Launches a Triton kernel through PyTorch. With no GPU, it compiles the kernel for sm_90."""

import importlib.util
import os
from typing import Any

from outcome import Outcome, run


def _torch_with_gpu() -> Any:
    """Return None if there is no GPU. Without its device file, PyTorch is not even imported."""
    has_driver = os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/kfd")
    if not has_driver or importlib.util.find_spec("torch") is None:
        return None
    import torch

    return torch if torch.cuda.is_available() else None


def check() -> Outcome:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton_kernel import double

    hits: list[bool] = []
    triton.knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
    kernel = triton.jit(double)
    if torch := _torch_with_gpu():
        values = torch.arange(64, device="cuda")
        kernel[(1,)](values, 64)
        device, result = torch.cuda.get_device_name(), values.tolist()
    else:
        types = {"values": "*i64", "block": "constexpr"}
        source = triton.compiler.ASTSource(kernel, types, {"block": 64})
        device, result = "none; sm_90", triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]
    return Outcome(triton.__version__, device, result, hits.count(False))


run("triton", check)
