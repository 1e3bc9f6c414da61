"""Has a framework build code that uses the number $N, with $COMPILE and $LINK as further flags.

Usage: each_framework.py FRAMEWORK [DIRECTORY]

It prints the framework's result, and what the function `forced` of each built library gives. A
test defines that function in a header that it forces in. DIRECTORY is named as the place to build.
"""

import ctypes
import os
import sys
from pathlib import Path

N = int(os.environ.get("N", 1))
COMPILE, LINK = (os.environ.get(name, "").split() for name in ("COMPILE", "LINK"))
COMPILE += ["-O0"]
DIRECTORY = sys.argv[2] if sys.argv[2:] else None
for name in ("CFLAGS", "CXXFLAGS"):
    os.environ[name] = " ".join(COMPILE)
os.environ["LDFLAGS"] = " ".join(LINK)


def torch_source():
    return f"""#include <Python.h>
static PyObject* get(PyObject*, PyObject*) {{ return PyLong_FromLong({N}); }}
static PyMethodDef methods[] = {{{{"get", get, METH_NOARGS, nullptr}}, {{}}}};
static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "number", nullptr, -1, methods}};
PyMODINIT_FUNC PyInit_number() {{ return PyModule_Create(&module); }}
"""


def write(name, text):
    if not os.path.exists(name) or Path(name).read_text() != text:
        Path(f"{name}.{os.getpid()}").write_text(text)
        os.rename(f"{name}.{os.getpid()}", name)
    return name


def torch_load():
    from torch.utils.cpp_extension import load

    flags = {"extra_cflags": COMPILE, "extra_ldflags": LINK, "build_directory": DIRECTORY}
    return load("number", [write("number.cpp", torch_source())], **flags).get()


def torch_inline():
    from torch.utils.cpp_extension import load_inline

    flags = {"extra_cflags": COMPILE, "extra_ldflags": LINK, "build_directory": DIRECTORY}
    return load_inline("number", torch_source(), no_implicit_headers=True, **flags).get()


def pyximport():
    import pyximport

    write("number.pyx", f"def get(): return {N}")
    pyximport.install(language_level=3, build_dir=DIRECTORY)
    return __import__("number").get()


def cython():
    import cython

    local = 10  # noqa: F841  Cython finds it on the stack.
    named = {"lib_dir": DIRECTORY} if DIRECTORY else {}
    return cython.inline(f"return local + {N}", quiet=True, **named)


def ffcx():
    import basix.ufl
    import numpy as np
    import ufl
    from ffcx.codegeneration.jit import compile_forms

    mesh = ufl.Mesh(basix.ufl.element("Lagrange", "triangle", 1, shape=(2,)))
    cache = DIRECTORY or Path.home() / ".cache/fenics"
    (form,), module, _ = compile_forms([N * ufl.dx(domain=mesh)], cache_dir=cache)
    area, corners = np.zeros(1), np.array([0.0, 0, 0, 2, 0, 0, 0, 1, 0])
    kernel, ffi = form.form_integrals[0].tabulate_tensor_float64, module.ffi
    arguments = [ffi.NULL] * len(ffi.typeof(kernel).args)
    arguments[0], arguments[3] = (ffi.from_buffer("double[]", one) for one in (area, corners))
    kernel(*arguments)
    return area[0]


def pytensor():
    flags = f"gcc__cxxflags='{' '.join(COMPILE + LINK)}',cxx={os.environ.get('CXX', 'g++')}"
    os.environ["PYTENSOR_FLAGS"] = flags + (f",base_compiledir={DIRECTORY}" if DIRECTORY else "")
    import pytensor.scalar
    from pytensor.compile.mode import Mode

    x = pytensor.scalar.float64("x")
    return pytensor.function([x], pytensor.scalar.add(*[x] * (N + 1)), mode=Mode("c", None))(1.0)


def brian2():
    import brian2

    brian2.prefs.codegen.target = "cython"
    brian2.prefs.codegen.runtime.cython.cache_dir = DIRECTORY
    brian2.prefs.codegen.cpp.extra_compile_args_gcc = ["-w"]
    group = brian2.NeuronGroup(1, f"dv/dt = {N} / ms : 1", method="euler")
    brian2.Network(group).run(1 * brian2.ms)
    return round(group.variables["v"].get_value()[0], 6)


def devito():
    os.environ |= {"DEVITO_ARCH": "custom", "DEVITO_LOGGING": "ERROR"}
    os.environ["CFLAGS"] += " -fPIC"
    os.environ["LDFLAGS"] = " ".join([*LINK, "-shared"])
    import devito

    u = devito.Function(name="u", grid=devito.Grid(shape=(4,)))
    devito.Operator(devito.Eq(u, u + N))()
    return u.data[0]


result = globals()[sys.argv[1]]()
mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
built = [
    ctypes.CDLL(path) for path in mapped if path.endswith(".so") and "site-packages" not in path
]
print(float(result), *{library.forced() for library in built if hasattr(library, "forced")})
