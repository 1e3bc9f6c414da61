"""Triton gives what it gives with an empty cache."""

import pytest
from differential import compare, seeds
from kernel_rigs import needs

TRITON = """
import hashlib, os, re, triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
import case
from case import *

@triton.jit
def kernel(out, CFG: tl.constexpr):
    x = tl.load(out)
    tl.store(out, max(@E, CFG))

source = ASTSource(kernel, {"out": "*fp32", "CFG": "constexpr"}, {"CFG": vars(case).get("CFG", 0)})
compiled = triton.compile(source, GPUTarget("cuda", 90, 32), vars(case).get("OPTIONS"))
without_paths = re.sub(r"\\.file.*|\\.b8.*|//.*", "", compiled.asm["ptx"])
result = hashlib.sha256(without_paths.encode()).digest()
"""
HELPER = """
import os, triton, triton.language as tl
{}

@triton.jit
def max(x, CFG: tl.constexpr):
    return {}
"""
READ = "def read():\n    return int(open('n').read())\n"
PTX = """
from triton.backends.nvidia.compiler import CUDABackend
def edited(ptx):
    return ptx.replace("ret;", "nanosleep.u32 %s; ret;" % open("n").read())
"""


def triton(definitions, value="x"):
    return {"case.py": HELPER.format(definitions, value), "n": "@N", "settings.py": SETTINGS}


SETTINGS = "import triton.language as tl\nVALUE = tl.constexpr(@N)"
TRITON_CHANNELS = {
    "named_like_a_builtin": triton("", "x * @N"),
    "file": triton("@triton.constexpr_function\n" + READ, "x * read()"),
    "attribute": triton("import settings", "x * settings.VALUE"),
    "environment": triton(
        "os.environ['N'] = '@N'\n@triton.constexpr_function\n"
        "def read():\n    return int(os.environ['N'])",
        "x * read()",
    ),
    "builtin": triton(
        "@tl.core.builtin\ndef own(_semantic=None):\n    return tl.constexpr(@N)", "x * own()"
    ),
    "default": triton(
        "D = tl.constexpr(@N)\n@triton.jit\ndef own(v: tl.constexpr = D):\n    return v",
        "x * own()",
    ),
    "inherited": triton("class Base:\n    _K = @N\nclass CFG(Base): pass", "x * CFG._K"),
    "replaced_language": triton(
        "@triton.jit\ndef own(x):\n    return x * @N\ntl.sigmoid = own", "tl.sigmoid(x)"
    ),
    "passed_builtin": triton("@triton.jit\ndef own(x, f):\n    return f(x) * @N", "own(x, tl.exp)"),
    "option": triton("OPTIONS = {'maxnreg': 32 + 8 * @N}"),
    "replaced_stage": triton(
        PTX + "stock = CUDABackend.make_ptx\nCUDABackend.make_ptx = lambda *a: edited(stock(*a))"
    ),
    "hook": triton(
        PTX + "def hook(backend=None, stages=None, *_):\n"
        "    if stages:\n"
        "        stages['ptx'] = lambda *a, stock=stages['ptx']: edited(stock(*a))\n"
        "    return 'key', 'hash'\n"
        "triton.knobs.runtime.add_stages_inspection_hook = hook"
    ),
}


@needs("triton")
@seeds
@pytest.mark.large
def test_triton(site, seed):
    compare(
        *(site, seed),
        modules="triton",
        caches="TRITON_CACHE_DIR",
        channels=TRITON_CHANNELS,
        common={"main.py": TRITON},
        unshared=("replaced_stage", "hook"),
    )
