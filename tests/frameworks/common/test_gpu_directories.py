"""The GPU caches that stay on the node."""

from pathlib import Path

ON_THE_NODE = [
    *("CUDA_CACHE_PATH", "OPTIX_CACHE_PATH", "NUMBA_CACHE_DIR", "MIOPEN_CUSTOM_CACHE_DIR"),
    *("MIOPEN_USER_DB_PATH", "AMD_COMGR_CACHE_DIR", "SYCL_CACHE_DIR", "NEO_CACHE_DIR"),
    *("ACPP_APPDB_DIR", "PYTORCH_KERNEL_CACHE_PATH"),
]
OFF = {
    "CUDA_CACHE_DISABLE": "1",
    "OPTIX_CACHE_MAXSIZE": "0",
    "MIOPEN_DISABLE_CACHE": "1",
    "AMD_COMGR_CACHE": "0",
    "SYCL_CACHE_PERSISTENT": "0",
    "NEO_CACHE_PERSISTENT": "0",
    "USE_PYTORCH_KERNEL_CACHE": "0",
    "PYCUDA_DISABLE_CACHE": "1",
}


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
