"""Installs, outside the checkout."""

import json
import shutil
import sys
import zipfile

import pytest
from rigs import JITSTASH, PREFIX, PROJECT, PYTHON, files_in, make_environment

CONSUMER = PROJECT / "tests/consumer"
LONG_TEXT = "This is too long to lie within a std::string."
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


@pytest.mark.large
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


def install_consumer(site, prefix, *options):
    """Build tests/consumer against the prefix, install it, and return its bin/."""
    site.call("cmake", "-S", CONSUMER, "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    site.call("cmake", "--build", "build")
    site.call("cmake", "--install", "build", "--prefix", site.root / "consumer")
    shutil.rmtree(site.app / "build")
    return site.root / "consumer/bin"


def check_consumer(site, programs, jitstash, within=()):
    """Run each program on a fresh node. All must see what the first one stored."""
    version = site.call(jitstash, "--version").stdout.split()[1]
    site.call(*within, programs / "reader", status=1)
    for writer, text in (("old_abi_writer", LONG_TEXT), ("writer", "2"), ("old_abi_writer", "3")):
        result = site.call(*within, programs / writer, text)
        assert (result.stdout, result.stderr) == (f"{LONG_TEXT}\n", "")
    read = site.call(*within, jitstash, "run", programs / "reader").stdout
    assert read == f"{LONG_TEXT}\n{version} {version}\n"
    (tier,) = json.loads(site.call(jitstash, "ls", "--json").stdout)["tiers"]
    labels = sorted(entry["label"] for entry in tier["entries"])
    assert labels == ["computed from C", "from C++", "put from C"]


def copy_of_library(site):
    """Return another prefix, with only the files that linking needs."""
    moved = site.root / "moved"
    for directory in ("include/jitstash", "lib/cmake/jitstash", "lib/pkgconfig"):
        shutil.copytree(PREFIX / directory, moved / directory)
    for library in PREFIX.glob("lib/libjitstash*"):
        shutil.copy(library, moved / "lib")
    return moved


def test_a_cmake_project_starts_after_its_own_install_with_either_string_abi(site):
    check_consumer(site, install_consumer(site, PREFIX), JITSTASH)


def test_a_shipped_program_needs_no_install_of_jitstash(site):
    prefix = copy_of_library(site)
    shipped = site.root / "shipped"
    install_consumer(site, prefix, "-DSHIP=ON").parent.rename(shipped)
    shutil.rmtree(prefix)
    assert str(prefix) not in site.call("readelf", "-d", shipped / "bin/writer").stdout
    check_consumer(site, shipped / "bin", JITSTASH)


def check_pkg_config(site, prefix):
    """Link a C program by the prefix's pkg-config file, and check what it loads."""
    search = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = site.call("pkg-config", "--cflags", "--libs", "jitstash", env=search).stdout.split()
    site.call("cc", CONSUMER / "reader.c", *flags, "-o", "reader")
    assert f"libjitstash.so.1 => {prefix}/" in site.call("ldd", "./reader").stdout
    assert site.call("./reader", status=1).stderr == ""
    return site.call("pkg-config", "--modversion", "jitstash", env=search).stdout


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="pkg-config is not installed")
def test_pkg_config_follows_a_prefix_that_was_moved(site):
    version = check_pkg_config(site, copy_of_library(site))
    assert f"jitstash {version}" == site.call(JITSTASH, "--version").stdout


def test_the_library_keeps_the_functions_that_older_headers_declared(site):
    symbols = site.call("nm", "-DC", "--defined-only", PREFIX / "lib/libjitstash.so").stdout
    for name in ("get[abi:cxx11]", "get_or_compute"):
        assert f" jitstash::Cache::{name}(" in symbols


def test_without_libraries_or_network_configuring_names_the_fix(site):
    offline = {"GIT_ALLOW_PROTOCOL": "file"}
    command = ("cmake", "-S", PROJECT, "-B", "build", "-DJITSTASH_FMT_INCLUDE=OFF")
    message = site.call(*command, env=offline, status=1).stderr
    assert all(tool in message for tool in ("apt-get install", "dnf install", "conda install"))
