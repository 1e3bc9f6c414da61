"""Runs a function and its gradient under torch.compile, on a GPU if there is one."""

import sys
from typing import Any

from outcome import Outcome, run


def check() -> Outcome:
    import torch
    from torch._dynamo.utils import counters

    commands: list[Any] = []
    sys.addaudithook(
        lambda event, given: commands.append(given[1]) if event == "subprocess.Popen" else None
    )
    has_gpu = torch.cuda.is_available()
    x = torch.arange(64.0, device="cuda" if has_gpu else "cpu", requires_grad=True)
    y = torch.compile(lambda x: (x * x + 1).relu().sum())(x)
    y.backward()
    compiles = counters["inductor"]["fxgraph_cache_miss"] + sum("-o" in words for words in commands)
    device = torch.cuda.get_device_name() if has_gpu else "CPU"
    return Outcome(torch.__version__, device, (y.item(), x.grad.tolist()), compiles)


run("torch", check)
