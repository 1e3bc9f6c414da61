"""Builds a C++ function with load_inline, which needs Ninja."""

from outcome import Outcome, run, watch_builds


def check() -> Outcome:
    builds = watch_builds()
    import torch
    from torch.utils.cpp_extension import load_inline

    source = "at::Tensor twice(at::Tensor x) { return x + x; }"
    module = load_inline("selftest", source, functions="twice")
    return Outcome(torch.__version__, "CPU", module.twice(torch.arange(4)).tolist(), len(builds))


run("torch", check)
