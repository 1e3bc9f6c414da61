"""Evaluates one kernel with Dr.Jit's LLVM back end. Those for CUDA stay on their node."""

from outcome import Outcome, Unusable, run


def check() -> Outcome:
    import drjit as dr

    if not dr.has_backend(dr.JitBackend.LLVM):
        raise Unusable("it finds no LLVM; set DRJIT_LIBLLVM_PATH")
    dr.set_flag(dr.JitFlag.KernelHistory, True)
    values = dr.arange(dr.llvm.Int, 64) * 3 + 1
    dr.eval(values)
    compiles = sum(not kernel["cache_hit"] for kernel in dr.kernel_history([dr.KernelType.JIT]))
    return Outcome(dr.__version__, "CPU", [*values], compiles)


run("drjit", check)
