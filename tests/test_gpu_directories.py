"""Warp, PyCUDA, and the GPU caches that stay on the node."""

from pathlib import Path

from kernel_rigs import PROGRAMS, needs, printed, with_pycuda

WARP = PROGRAMS / "warp_fill.py"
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
ON_THE_NODE = [
    *("CUDA_CACHE_PATH", "OPTIX_CACHE_PATH", "NUMBA_CACHE_DIR", "MIOPEN_CUSTOM_CACHE_DIR"),
    *("MIOPEN_USER_DB_PATH", "AMD_COMGR_CACHE_DIR", "SYCL_CACHE_DIR", "NEO_CACHE_DIR"),
    "ACPP_APPDB_DIR",
]
OFF = {
    "CUDA_CACHE_DISABLE": "1",
    "OPTIX_CACHE_MAXSIZE": "0",
    "MIOPEN_DISABLE_CACHE": "1",
    "AMD_COMGR_CACHE": "0",
    "SYCL_CACHE_PERSISTENT": "0",
    "NEO_CACHE_PERSISTENT": "0",
    "PYCUDA_DISABLE_CACHE": "1",
}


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
def test_warp_finds_what_an_earlier_job_compiled_ahead_of_time(site):
    kernel, launch = WARP.read_text().split("out = wp.zeros")
    site.python(site.write("app.py", kernel + 'wp.compile_aot_module("__main__", device="cpu")'))
    load = 'wp.load_aot_module("__main__", device="cpu")\n'
    result = site.python(site.write("app.py", kernel + load + "out = wp.zeros" + launch))
    assert (printed(result), result.report["hits"]) == (140, 1)


@needs("warp")
def test_warp_shares_a_module_for_a_gpu_with_the_tile_operations_that_it_links(site):
    program = site.write("app.py", WARP_TILES)
    cold, warm = site.python(program), site.python(program)
    assert (cold.report["compiles"], warm.report["compiles"]) == (2, 0)
    assert printed(cold) == printed(warm)


def test_pycuda_is_warm_on_a_second_node(site):
    variables, program = with_pycuda(site), PROGRAMS / "pycuda_compile.py"
    compiles, cubin = printed(site.python(program, env=variables))
    assert compiles == 1
    assert printed(site.python(program, env=variables)) == [0, cubin]
    assert printed(site.python(program, env=variables | {"JITSTASH_CACHE": "none"}))[0] == 1


def test_databases_get_a_directory_on_the_node_and_are_never_published(site):
    script = """for name; do place=$(printenv "$name")
        [ "$name" != NUMBA_CACHE_DIR ] || mkdir -p "$place"  # As Numba does.
        echo "${place:?}" | tee "$place/cache.db"; done"""
    directories = site.run("sh", "-ec", script, "sh", *ON_THE_NODE, node="a").stdout.split()
    assert len(set(directories)) == len(ON_THE_NODE)
    assert all(Path(one).is_relative_to(site.root / "node-a") for one in directories)
    assert site.packs() == []


def test_none_sets_each_switch(site):
    def variables(mode):
        listing = site.run("env", env={"JITSTASH_CACHE": mode}).stdout
        return dict(line.partition("=")[::2] for line in listing.splitlines())

    assert OFF.items() <= variables("none").items()
    assert not OFF.keys() & variables("marked").keys()
