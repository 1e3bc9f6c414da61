"""Dr.Jit on CUDA, and Mitsuba on OptiX, whose cache is an SQLite database."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from kernel_rigs import needs, printed, stock_home, together
from ml_rigs import require_gpus
from rigs import PYTHON, programs_of

pytestmark = needs("drjit")

KERNEL = """
import drjit as dr
from drjit.cuda import Int
print((dr.arange(Int, 64) * 3 + 1)[7])
"""
RENDER = """
import sys
import mitsuba as mi

mi.set_variant("cuda_ad_rgb")
mi.Bitmap(mi.render(mi.load_file(sys.argv[1], parallel=False))).write(sys.argv[2])
"""
SCENE = programs_of("drjit") / "scene.xml"


@pytest.fixture(autouse=True)
def gpu(site):
    require_gpus(site, "import drjit; print(int(drjit.has_backend(drjit.JitBackend.CUDA)))")


def test_a_cuda_kernel_leaves_home_alone(site):
    assert printed(site.stock("-c", KERNEL, env=stock_home(site))) == 22
    assert [*stock_home(site)["HOME"].iterdir()] != []
    for _ in range(2):
        result = site.python("-c", KERNEL)
        assert (printed(result), result.stderr) == (22, "")


@needs("mitsuba")
def test_renders_on_two_nodes_with_one_home_have_a_sound_database_each(site):
    command = (PYTHON, "-c", RENDER, SCENE)
    site.call(*command, "stock.pfm", env=stock_home(site))
    assert [*stock_home(site)["HOME"].rglob("optix*.db")] != []

    def render_on(node):
        return together(site, 3, *command, node + "-{}.pfm", node=node)

    with ThreadPoolExecutor() as pool:
        assert [*pool.map(render_on, "ab")] == [[""] * 3] * 2
    assert site.run(*command, "warm.pfm", node="a").stderr == ""
    images = [path.read_bytes() for path in site.app.iterdir()]
    assert (len(images), len(set(images))) == (8, 1)
    assert len(set(images[0])) > 100, "the image is blank"
    for node in "ab":
        [database] = (site.root / f"node-{node}").rglob("optix*.db")
        assert sqlite3.connect(database).execute("pragma integrity_check").fetchall() == [("ok",)]
