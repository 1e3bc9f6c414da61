"""Launches a Warp kernel on Warp's default device, and counts the calls of its native compilers."""

from typing import Any

from outcome import Outcome, count_calls, run


def check() -> Outcome:
    import warp as wp
    from warp_kernel import fill

    wp.init()
    runtime = getattr(wp, "_src", wp).context.runtime
    calls: list[Any] = []
    count_calls(runtime.llvm, "wp_compile_cpp", calls)
    count_calls(runtime.core, "wp_cuda_compile_program", calls)
    out = wp.zeros(8, dtype=int)
    wp.launch(wp.kernel(fill), 8, [out])
    return Outcome(wp.__version__, out.device.name, out.numpy().tolist(), len(calls))


run("warp", check)
