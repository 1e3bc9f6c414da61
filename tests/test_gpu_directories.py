"""Warp, PyCUDA, and the GPU caches that stay on the node."""

import shutil
from pathlib import Path

import pytest
from kernel_rigs import needs, printed, release

WARP = """
    import json
    import warp as wp

    @wp.kernel
    def fill(out: wp.array(dtype=int)):
        out[wp.tid()] = wp.tid() * wp.tid()

    wp.set_module_options({"strip_hash": STRIP})
    out = wp.zeros(8, dtype=int, device="cpu")
    wp.launch(fill, 8, [out], device="cpu")
    print(json.dumps(int(out.numpy().sum())))
"""
PYCUDA = """
    import hashlib, json
    from pycuda import compiler

    calls, stock = [], compiler.call_capture_output
    compiler.call_capture_output = lambda words, **more: calls.append(words) or stock(words, **more)
    cubin = compiler.compile("__global__ void twice(int* x) { *x *= 2; }", arch="sm_80")
    print(json.dumps([sum("--cubin" in words for words in calls), hashlib.md5(cubin).hexdigest()]))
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
    program = site.write("app.py", WARP.replace("STRIP", "False"))
    for variables, outcome in (
        ({}, "compiled"),
        ({}, "cached"),
        ({"JITSTASH_CACHE": "none"}, "compiled"),
    ):
        result = site.python(program, env=variables)
        assert printed(result) == 140
        assert f"({outcome})" in result.stdout


@needs("warp")
def test_a_warp_module_with_no_hash_in_its_name_is_not_shared(site):
    assert printed(site.python(site.write("app.py", WARP.replace("STRIP", "True")))) == 140
    assert site.packs() == []


def test_pycuda_is_warm_on_a_second_node(site):
    variables, program = release("pycuda-2026.1"), site.write("app.py", PYCUDA)
    toolkit = Path(shutil.which("nvcc") or pytest.skip("there is no nvcc")).resolve().parent.parent
    # The toolkit's stub of the driver lets PyCUDA load where there is none.
    (site.root / "libcuda.so.1").symlink_to(toolkit / "lib64/stubs/libcuda.so")
    variables["LD_LIBRARY_PATH"] = f"{site.root}:{toolkit}/lib64"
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
