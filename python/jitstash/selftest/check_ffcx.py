"""Compiles a form as DOLFINx does, and integrates over one triangle."""

from pathlib import Path

from outcome import Outcome, run, watch_builds


def check() -> Outcome:
    builds = watch_builds()
    import basix.ufl
    import ffcx
    import numpy as np
    import ufl
    from ffcx.codegeneration.jit import compile_forms

    mesh = ufl.Mesh(basix.ufl.element("Lagrange", "triangle", 1, shape=(2,)))
    cache = Path.home() / ".cache/fenics"
    (form,), module, _ = compile_forms([1 * ufl.dx(domain=mesh)], cache_dir=cache)
    area, corners = np.zeros(1), np.array([0.0, 0, 0, 6, 0, 0, 0, 4, 0])
    kernel, ffi = form.form_integrals[0].tabulate_tensor_float64, module.ffi
    arguments = [ffi.NULL] * len(ffi.typeof(kernel).args)
    arguments[0], arguments[3] = (ffi.from_buffer("double[]", one) for one in (area, corners))
    kernel(*arguments)
    return Outcome(ffcx.__version__, "CPU", area.tolist(), len(builds))


run("ffcx", check)
