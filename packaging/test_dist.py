"""The files of dist/, where their users would run them. `make test-dist` runs this file."""

import os
import platform
import re
import shutil
import tarfile
import zipfile

import pytest
from rigs import CLIENT, PROJECT, PYTHON, Site
from test_install import check_consumer, check_pkg_config, install_consumer

DIST = PROJECT / "build/dist"
GLIBC = os.environ["GLIBC"]
either_processor = pytest.mark.parametrize("arch", ["x86_64", "aarch64"])

USE_THE_REST = """
import jitstash, os, sitecustomize
in_memory = jitstash.MemoryCache("lib")
in_memory["key"] = b"value"
assert jitstash.memory_usage() > 0
print(os.confstr("CS_GNU_LIBC_VERSION"), os.uname().machine, sitecustomize.__file__[-3:])
"""


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def wheel_for(arch):
    (wheel,) = PROJECT.glob(f"dist/*_{arch}.whl")
    return wheel


def on_old_system(arch):
    return PROJECT / "packaging/on-old-system", arch


def python_for(arch):
    return DIST / arch / "libraries/bin/python"


def install(site, arch):
    """Have the old system's pip accept and install the wheel, and return the prefix."""
    prefix = site.root / "prefix"
    options = ("--no-index", "--no-compile", "--prefix", prefix, wheel_for(arch))
    site.call(*on_old_system(arch), python_for(arch), "-m", "pip", "install", *options)
    return prefix


@either_processor
def test_auditwheel_confirms_the_tag(site, arch):
    verdict = " ".join(site.call("auditwheel", "show", wheel_for(arch)).stdout.split())
    needed = re.search(rf'consistent with [a-z ]+: "manylinux_2_(\d+)_{arch}"', verdict)
    assert int(needed[1]) <= int(GLIBC.split(".")[1])
    assert wheel_for(arch).name.endswith(f"manylinux_{GLIBC.replace('.', '_')}_{arch}.whl")


@either_processor
def test_a_wheel_is_whole_and_searches_no_directory_of_the_build_machine(site, arch):
    zipfile.ZipFile(wheel_for(arch)).extractall(site.app)
    files = [path for path in site.app.rglob("*") if path.is_file()]
    wanted = {"jitstash", "jitstash.1", "jitstash.pc", "version.h", "libjitstash.so.1"}
    assert wanted <= {f.name for f in files}
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    sections = site.call("readelf", "--dynamic", *binaries).stdout
    assert set(re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", sections)) == {"$ORIGIN"}


@either_processor
def test_a_second_node_is_warm_under_the_old_glibc(site, arch):
    launcher = (*on_old_system(arch), install(site, arch) / "bin/jitstash", "run", "--")
    # An emulated program can start another one only through the emulator.
    emulator = on_old_system(arch) if arch != platform.machine() else ()
    python = (*emulator, python_for(arch))

    def run(*arguments):
        result = site.call(*launcher, *python, "-c", *arguments)
        assert result.stderr == ""
        return result.stdout

    assert run(CLIENT, "a", "b:1000000") == "compiled: a b\n"
    assert run(CLIENT, "a", "b:1000000", "c") == "compiled: c\n"
    assert run(USE_THE_REST) == f"glibc {GLIBC} {arch} .py\n"


def test_c_and_cpp_programs_from_gcc_8_run_with_its_libstdcxx(site):
    prefix = install(site, "x86_64")
    compilers = DIST / "old-runtime/bin/x86_64-conda-linux-gnu"
    options = (
        f"-DCMAKE_C_COMPILER={compilers}-gcc",
        f"-DCMAKE_CXX_COMPILER={compilers}-g++",
        f"-DCMAKE_EXE_LINKER_FLAGS=-Wl,-rpath-link,{DIST}/old-runtime/lib",
    )
    programs = install_consumer(site, prefix, *options)
    listing = ("/lib64/ld-linux-x86-64.so.2", "--list", programs / "writer")
    loaded = site.call(*on_old_system("x86_64"), *listing).stdout
    assert f"libstdc++.so.6 => {DIST}/old-runtime/" in loaded
    check_consumer(site, programs, prefix / "bin/jitstash", within=on_old_system("x86_64"))


def test_the_sdist_builds_with_no_network_and_installs_with_pip_and_with_cmake(site):
    (sdist,) = PROJECT.glob("dist/*.tar.gz")
    with tarfile.open(sdist) as archive:
        archive.extractall(site.root, filter="data")
    source, build = site.root / sdist.name.removesuffix(".tar.gz"), site.root / "objects"
    by_pip, by_cmake = site.root / "by-pip", site.root / "by-cmake"

    offline = ("unshare", "--map-root-user", "--net")
    pip = (PYTHON, "-m", "pip", "install", "--no-index", "--no-build-isolation")
    # Optimising takes minutes.
    options = (f"-Cbuild-dir={build}", "-Ccmake.build-type=None", "--target", by_pip)
    site.call(*offline, *pip, *options, source, timeout=1800)
    site.call(*offline, "cmake", "-DSKBUILD=", build)
    site.call(*offline, "cmake", "--build", build, timeout=1800)
    site.call("cmake", "--install", build, "--prefix", by_cmake)
    shutil.rmtree(build)

    check_pkg_config(site, by_cmake)
    assert (by_cmake / "lib/libjitstash.so").readlink().name == "libjitstash.so.1"
    check_consumer(site, install_consumer(site, by_cmake), by_cmake / "bin/jitstash")
    for prefix, compiled in ((by_pip, " a"), (by_cmake, "")):
        command = (prefix / "bin/jitstash", "run", "--", PYTHON, "-c", CLIENT, "a")
        assert site.call(*command).stdout == f"compiled:{compiled}\n"
