"""Installs, outside the checkout."""

import shutil
import sys
import zipfile

from rigs import JITSTASH, PREFIX, PROJECT, PYTHON, files_in, make_environment

APP = """
from numba import njit
double = njit(cache=True)(lambda x: 2 * x)
print(double(21), double.stats.cache_misses.total())
"""


def check_main_job(site, jitstash, python):
    command = (jitstash, "run", "--", python, site.write("app.py", APP))
    writing = {"PYTHONDONTWRITEBYTECODE": ""}
    results = [site.call(*command, env=writing) for _ in range(2)]
    assert [(one.stdout, one.stderr) for one in results] == [("42 1\n", ""), ("42 0\n", "")]


def test_the_wheel_serves_a_python_that_it_is_not_installed_in(site, tmp_path, find_python):
    (wheel,) = PROJECT.glob("build/wheels/*.whl")
    install = make_environment(tmp_path / "install", PYTHON, wheel)
    versions = [f"3.{minor}" for minor in (13, 12, 11, 10) if minor != sys.version_info.minor]
    other = make_environment(tmp_path / "other", find_python(*versions), "--no-compile", "numba")
    before = files_in(install.parent)
    check_main_job(site, install / "jitstash", other / "python")
    assert files_in(install.parent) == before


def test_the_wheel_is_manylinux_and_has_its_stubs_and_pages(site):
    (wheel,) = PROJECT.glob("build/wheels/*.whl")
    verdict = " ".join(site.call(PYTHON, "-m", "auditwheel", "show", wheel).stdout.split())
    assert 'consistent with the following platform tag: "manylinux_' in verdict
    names = {name.rsplit("/", 1)[-1] for name in zipfile.ZipFile(wheel).namelist()}
    assert {"py.typed", "_core.pyi", "_memory.pyi", "jitstash.1"} <= names


def test_a_cmake_project_links_the_library(site):
    shutil.copytree(PROJECT / "tests/consumer", site.app, dirs_exist_ok=True)
    site.call("cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={PREFIX}")
    site.call("cmake", "--build", "build")
    site.call("build/reader", status=1)
    site.call("build/writer")
    assert site.call(JITSTASH, "run", "build/reader").stdout == "from C++\n"


def test_without_libraries_or_network_configuring_names_the_fix(site):
    offline = {"GIT_ALLOW_PROTOCOL": "file"}
    command = ("cmake", "-S", PROJECT, "-B", "build", "-DJITSTASH_FMT_INCLUDE=OFF")
    message = site.call(*command, env=offline, status=1).stderr
    assert all(tool in message for tool in ("apt-get install", "dnf install", "conda install"))
