"""Dr.Jit and Mitsuba on the LLVM backend."""

import pytest
from kernel_rigs import llvm, needs, printed, release, stock_home, together
from rigs import PREFIX, PYTHON, files_in, programs_of

pytestmark = needs("drjit")

KERNEL = """
import ctypes, json, os
import drjit as dr
from drjit.llvm import Int

dr.set_flag(dr.JitFlag.KernelHistory, True)
y = dr.arange(Int, 64) * 3 + 1
dr.eval(y)
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
print(json.dumps({
    "value": y[7],
    "compiles": sum(not kernel["cache_hit"] for kernel in dr.kernel_history([dr.KernelType.JIT])),
    "homes": [os.environ["HOME"], getenv(b"HOME").decode()],
}))
"""
# Loaded by several threads, a scene's objects and so its kernel's text can come in any order.
RENDER = """
import sys
import drjit as dr, mitsuba as mi

dr.set_log_level(dr.LogLevel.Info)
mi.set_variant("llvm_ad_rgb")
mi.set_log_level(mi.LogLevel.Debug)
mi.Bitmap(mi.render(mi.load_file(sys.argv[1], parallel=False))).write(sys.argv[2])
"""
SCENE = programs_of("drjit") / "scene.xml"
RENDERERS = {
    "python": (PYTHON, "-c", RENDER, SCENE),
    "command": (PREFIX / "bin/mitsuba", "-vv", "-t", 1, "-m", "llvm_ad_rgb", SCENE, "-o"),
}


@pytest.mark.parametrize("version", ["installed", "drjit-1.3.1"])
def test_kernels_are_shared_and_the_program_keeps_its_home(site, version):
    def compiles(node, **more):
        result = site.python("-c", KERNEL, node=node, env=release(version) | llvm(15) | more)
        found = printed(result)
        assert (found["value"], found["homes"]) == (22, [str(site.home)] * 2)
        assert result.stderr == ""
        assert [*site.home.iterdir()] == []
        return found["compiles"]

    assert compiles("a") == 1
    assert compiles("b") == 0
    [kernel] = (site.root / "node-b").rglob("*.bin")
    kernel.write_bytes(kernel.read_bytes()[:40])
    assert compiles("b") == 0
    assert compiles("b", JITSTASH_CACHE="none") == 1

    chosen = site.root / "chosen"
    chosen.mkdir()
    assert compiles("b", DRJIT_CACHE_DIR=chosen) == 1
    assert len([*chosen.rglob("*.bin")]) == 1


def test_enable_says_when_it_comes_too_late(site):
    late = "import drjit, jitstash; jitstash.enable()"
    assert "before importing drjit" in site.stock("-c", late, env=stock_home(site)).stderr


@needs("mitsuba")
@pytest.mark.parametrize(
    ("renderer", "version"),
    [("python", "installed"), ("command", "installed"), ("python", "mitsuba-3.8.0")],
)
def test_mitsuba_renders_four_at_once_and_then_warm(site, renderer, version):
    command, variables = RENDERERS[renderer], release(version) | llvm(17)

    def compiles(result):
        return (result.stdout + result.stderr).count("cache miss")

    assert compiles(site.call(*command, "stock.pfm", env=variables | stock_home(site))) > 0
    together(site, 4, *command, "cold-{}.pfm", env=variables)
    warm = site.run(*command, "warm.pfm", env=variables)
    assert (compiles(warm), warm.report["compiles"]) == (0, 0)
    images = [path.read_bytes() for path in files_in(site.app)]
    assert (len(images), len(set(images))) == (6, 1)
    assert len(set(images[0])) > 100, "the image is blank"
