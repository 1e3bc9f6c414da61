"""CuPy, PyCUDA, PyOpenCL, loopy and Warp give what they give with an empty cache."""

import pytest
from differential import compare, seeds
from kernel_rigs import needs, needs_pocl, sampled, with_nvrtc, with_pycuda
from rigs import programs_of

NOTHING = {"options": "", "kernel": ""}
HEADER = "#define FACTOR @N\n"
# Each defines FACTOR for a kernel in C. `options` are for its compiler.
C_CHANNELS = {
    "macro": {"kernel": "#include NAME", "options": "-Iown -DNAME=<a.txt>", "own/a.txt": HEADER},
    "nested": {
        "kernel": '# include "outer.h"',
        "options": "-Iown",
        "own/outer.h": "#include <sub/a.h>\n",
        "own/sub/a.h": HEADER,
    },
    "source": {"kernel": HEADER},
    "option": {"options": "-DFACTOR=@N"},
    "absolute": {"kernel": '#include "$PWD/a.h"', "a.h": HEADER},
    "spliced": {"kernel": "#inc\\\nlude /* */ <a.h>", "options": "-Iown", "own/a.h": HEADER},
    "appearing": {
        "kernel": "".join(
            f"#if __has_include(<{n}.h>)\n#define FACTOR {n}\n#endif\n" for n in range(2, 10)
        ),
        "options": "-Iown",
    },
    "pasted": {
        "kernel": "#define TEXT(x) #x\n#define FILE(x) TEXT(x.txt)\n#include FILE(a)",
        "options": "-Iown",
        "own/a.txt": HEADER,
    },
}
C_CHANNELS["appearing"]["own/@N.h"] = ""
C_UNSHARED = ("macro", "pasted")
C_START = """
import hashlib, os, runpy, sys
preamble = open("kernel").read().replace("$PWD", os.getcwd()) + "\\n"
options = open("options").read().replace("-I", f"-I{os.getcwd()}/").split()
"""
CUDA = (
    C_START
    + """
source = preamble + 'extern "C" __global__ void k(int* p) { int x = *p; *p = @E * FACTOR; }'
"""
)
CUPY = (
    CUDA
    + f"""
open("k.cu", "w").write(source)
sys.argv = ["", "k.cu", *options]
cubin = runpy.run_path({str(programs_of("cupy") / "cupy_compile.py")!r})["module"].cubin
"""
)
PYCUDA = (
    CUDA
    + """
import pycuda.compiler
cubin = pycuda.compiler.compile(source, options=options, arch="sm_80", no_extern_c=True)
"""
)
MACHINE_CODE = """
import io
from elftools.elf.elffile import ELFFile
result = hashlib.sha256(ELFFile(io.BytesIO(cubin)).get_section_by_name(".text.k").data()).digest()
"""
OPENCL = (
    C_START
    + """
import numpy as np, pyopencl as cl, pyopencl.array, pyopencl.characterize
if os.environ["BINARIES"]:
    pyopencl.characterize.has_src_build_cache = lambda device: False
pocl = next(one for one in cl.get_platforms() if one.name == "Portable Computing Language")
queue = cl.CommandQueue(cl.Context(pocl.get_devices()[:1]))
source = preamble + "kernel void k(global int* p) { int x = *p; *p = @E * FACTOR; }"
array = cl.array.to_device(queue, np.array([3], np.int32))
cl.Kernel(cl.Program(queue.context, source).build(options), "k")(queue, (1,), None, array.data)
result = array.get().tolist()
"""
)

WARP = """
import os, warp as wp
from case import scale

@wp.kernel
def kernel(a: wp.array(dtype=int)):
    x = a[0]
    a[0] = scale(@E)

a = wp.array([3], dtype=int, device="cpu")
wp.launch(kernel, 1, [a], device="cpu")
result = a.numpy().tolist()
"""
SNIPPET = """
import os, warp as wp
@wp.func_native(f'\\n{}\\nreturn x * FACTOR;')
def scale(x: int) -> int: ...
"""
WARP_CHANNELS = {
    "header": {"case.py": SNIPPET.format('#include "{os.getcwd()}/a.h"'), "a.h": HEADER},
    "macro": {
        "case.py": SNIPPET.format('#define NAME "{os.getcwd()}/a.txt"\\n#include NAME'),
        "a.txt": HEADER,
    },
    "flag": {
        "case.py": SNIPPET.format("") + "wp.config.cpu_compiler_flags = '-DFACTOR=@N'\n",
    },
    # As if the 28 bits of two modules' hashes were equal.
    "collision": """
        import warp as wp
        type(wp.get_module("case")).get_module_identifier = lambda *_, **__: "wp_case_1234567"
        @wp.func
        def scale(x: int):
            return x * @N
    """,
    "static": {
        "n": "@N",
        "case.py": """
            import warp as wp
            def read():
                return int(open("n").read())
            @wp.func
            def scale(x: int):
                return x * wp.static(read())
        """,
    },
}

LOOPY = """
import loopy as lp, numpy as np
from loopy.version import LOOPY_USE_LANGUAGE_VERSION_2018_2
arguments = [lp.ValueArg("x", np.int32), ...]
kernel = lp.make_kernel("{ [i]: 0 <= i < 16 }", "out[i] = @E + 100", arguments)
import case
result = lp.generate_code_v2(case.transform(kernel)).device_code()
"""
LOOPY_CHANNELS = {
    "memoized": {
        "helper.py": "FACTOR = @N",
        "case.py": """
            import helper, loopy as lp
            @lp.memoize_on_disk
            def transform(kernel):
                return lp.split_iname(kernel, "i", helper.FACTOR)
        """,
    },
    "generator": """
        import loopy as lp
        def preamble(info):
            yield "tag", "#define FACTOR @N"
        transform = lambda kernel: lp.register_preamble_generators(kernel, [preamble])
    """,
    "target": """
        import loopy as lp
        from loopy.target.opencl import OpenCLCASTBuilder
        class Builder(OpenCLCASTBuilder):
            def emit_assignment(self, *arguments):
                return self.emit_comment("@N")
        class Target(lp.OpenCLTarget):
            def get_device_ast_builder(self):
                return Builder(self)
        def transform(unit):
            kernel = unit.default_entrypoint.copy(target=Target())
            return unit.with_kernel(kernel).copy(target=Target())
    """,
    "replaced": """
        from loopy.target.c import CFamilyASTBuilder
        CFamilyASTBuilder.emit_assignment = lambda self, *_: self.emit_comment("@N")
        transform = lambda kernel: kernel
    """,
    "split": "import loopy\ntransform = lambda kernel: loopy.split_iname(kernel, 'i', @N)",
}


@needs("cupy")
@pytest.mark.parametrize("version", sampled(["installed", "cupy-13.6.0"], 2))
@seeds
def test_cupy(site, seed, version):
    compare(
        *(site, seed),
        modules="cupy",
        caches="CUPY_CACHE_DIR",
        channels=C_CHANNELS,
        common=NOTHING | {"main.py": CUPY + MACHINE_CODE},
        unshared=C_UNSHARED,
        quick=3,
        env=with_nvrtc(version),
    )


@seeds
def test_pycuda(site, seed):
    forced = {"options": "-Iown -include a.h", "own/a.h": HEADER}
    compare(
        *(site, seed),
        modules="pycuda.compiler",
        caches="PYCUDA_CACHE_DIR",
        channels=C_CHANNELS | {"forced": forced},
        common=NOTHING | {"main.py": PYCUDA + MACHINE_CODE},
        unshared=C_UNSHARED,
        env=with_pycuda(site),
    )


@needs("pyopencl")
@needs_pocl
@pytest.mark.parametrize(
    "binaries", ["", pytest.param("1", marks=pytest.mark.large)], ids=["pocl", "binaries"]
)
@seeds
def test_pyopencl(site, seed, binaries):
    compare(
        *(site, seed),
        modules="numpy",
        caches="POCL_CACHE_DIR XDG_CACHE_HOME",
        channels=C_CHANNELS,
        common=NOTHING | {"main.py": OPENCL},
        unshared=C_UNSHARED if binaries else (),
        quick=2,
        env={"BINARIES": binaries},
    )


@needs("warp")
@seeds
@pytest.mark.large
def test_warp(site, seed):
    compare(
        *(site, seed),
        modules="warp",
        caches="WARP_CACHE_PATH",
        channels=WARP_CHANNELS,
        common={"main.py": WARP},
        unshared=("macro",),
        quick=1,
    )


@needs("loopy")
@seeds
def test_loopy(site, seed):
    compare(
        *(site, seed),
        modules="numpy islpy",
        caches="XDG_CACHE_HOME",
        channels=LOOPY_CHANNELS,
        common={"main.py": LOOPY},
        unshared=("memoized", "generator", "target", "replaced"),
        quick=2,
    )
