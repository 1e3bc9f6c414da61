"""The real cloud-volume package, on file:// volumes."""

import importlib.util

import pytest
from rigs import PROJECT, PYTHON

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("cloudvolume"), reason="cloud-volume is not installed"
)

START = """
import multiprocessing, os
from volumes import CloudVolume, holds, make_volume, voxels
import jitstash

def read(volume):
    return holds(volume, voxels(0)), jitstash.memory_usage() // 2**16
"""


@pytest.fixture
def env(site):
    not_in_home = dict.fromkeys(["CLOUD_VOLUME_DIR", "CLOUD_FILES_DIR"], site.root / "cloudvolume")
    return {"PYTHONPATH": PROJECT / "tests/support", **not_in_home}


@pytest.mark.large
def test_the_cases_under_the_launcher(site, env):
    cases = PROJECT / "tests/memory/programs/cloudvolume_cases.py"
    options = ("-q", "-p", "no:cacheprovider", "--noconftest", f"--basetemp={site.root / 'cases'}")
    assert site.python("-m", "pytest", *options, cases, env=env).report["warnings"] == []


def test_enable_takes_in_a_handle_that_is_already_open(site, env):
    code = """
volume = CloudVolume(make_volume(os.getcwd() + "/v", 0), lru_bytes=2**30)
print(read(volume))
jitstash.enable(memory_limit="300K")
print(read(volume))
"""
    result = site.call(PYTHON, site.write("app.py", START + code), env=env)
    assert (result.stdout, result.stderr) == ("(True, 0)\n(True, 4)\n", "")


def test_the_pool_needs_no_launcher_and_neither_do_its_workers(site, env):
    code = """
if __name__ == "__main__":
    jitstash.set_memory_limit("600K")
    volume = jitstash.cloudvolume.open(make_volume(os.getcwd() + "/v", 0), lru_bytes=2**30)
    print(read(volume))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(read, (volume,)))
        pool.close()
        pool.join()
"""
    result = site.call(PYTHON, site.write("app.py", START + code), env=env)
    assert (result.stdout, result.stderr) == ("(True, 8)\n(True, 4)\n", "")


def test_an_unknown_version_is_left_whole_with_one_warning(site, env):
    code = """
from cloudvolume.datasource.precomputed.image import PrecomputedImageSource
del PrecomputedImageSource._upload_shard
jitstash.enable()
print(read(CloudVolume(make_volume(os.getcwd() + "/v", 0), lru_bytes=2**30)))
"""
    result = site.call(PYTHON, site.write("app.py", START + code), env=env)
    assert result.stdout == "(True, 0)\n"
    assert result.stderr.count("its chunk caches are not on the memory budget") == 1
