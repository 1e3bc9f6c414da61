# SPDX-License-Identifier: Apache-2.0

from pathlib import Path

from spack_repo.builtin.build_systems.python import PythonPackage

from spack.package import *


class Jitstash(PythonPackage):
    """A cluster-safe cache for JIT-compiled kernels."""

    # No release is published, so the source is the checkout that holds this file.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("Apache-2.0")

    version("main", branch="main")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.25:", type="build")
    depends_on("ninja", type="build")
    depends_on("py-scikit-build-core@0.11:", type="build")
    depends_on("python@3.10:", type=("build", "link", "run"))

    # Only their headers are used.
    depends_on("cli11@2.1:", type="build")
    depends_on("fmt@9.1:", type="build")
    depends_on("nlohmann-json@3.11:", type="build")
    depends_on("tl-expected@1:", type="build")
    depends_on("tomlplusplus@3.3:", type="build")
    depends_on("xxhash@0.8.1:", type="build")

    # Spack's static zstd may lack -fPIC, so the shared one is linked.
    depends_on("zstd@1.5: libs=shared")

    conflicts("%gcc@:11", msg="jitstash needs the C++20 of GCC 12")
    requires("platform=linux")

    def config_settings(self, spec, prefix):
        return {"cmake.define.JITSTASH_ZSTD_LIBRARY": spec["zstd"].libs[0]}

    def test_version(self):
        """Check that the launcher starts."""
        Executable(self.prefix.bin.jitstash)("--version")
