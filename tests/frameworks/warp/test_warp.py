"""Warp on the CPU, and its modules for a named GPU."""

import pytest
from kernel_rigs import needs, printed
from rigs import programs_of

WARP = programs_of("warp") / "warp_fill.py"
WARP_TILES = """
    import hashlib, json
    import warp as wp

    @wp.kernel(enable_backward=False)
    def square(matrix: wp.array2d(dtype=float)):
        tile = wp.tile_load(matrix, shape=(4, 4))
        wp.tile_store(matrix, wp.tile_matmul(tile, tile))

    [binary] = wp.compile_aot_module("__main__", arch=80, use_ptx=True)
    print(json.dumps(hashlib.sha256(binary.read_bytes()).hexdigest()))
"""


@needs("warp")
def test_warp_is_warm_on_a_second_node(site):
    for variables, outcome in (
        ({}, "compiled"),
        ({}, "cached"),
        ({"JITSTASH_CACHE": "none"}, "compiled"),
    ):
        result = site.python(WARP, env=variables)
        assert printed(result) == 140
        assert f"({outcome})" in result.stdout


@needs("warp")
@pytest.mark.large
def test_warp_finds_what_an_earlier_job_compiled_ahead_of_time(site):
    kernel, launch = WARP.read_text().split("out = wp.zeros")
    site.python(site.write("app.py", kernel + 'wp.compile_aot_module("__main__", device="cpu")'))
    load = 'wp.load_aot_module("__main__", device="cpu")\n'
    result = site.python(site.write("app.py", kernel + load + "out = wp.zeros" + launch))
    assert (printed(result), result.report["hits"]) == (140, 1)


@needs("warp")
@pytest.mark.large
def test_warp_shares_a_module_for_a_gpu_with_the_tile_operations_that_it_links(site):
    program = site.write("app.py", WARP_TILES)
    cold, warm = site.python(program), site.python(program)
    assert (cold.report["compiles"], warm.report["compiles"]) == (2, 0)
    assert printed(cold) == printed(warm)
