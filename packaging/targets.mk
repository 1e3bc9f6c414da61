# These targets take their tools from conda-forge. docs/install.md describes them.

MICROMAMBA ?= micromamba
# The first argument is the environment's directory, and the second its packages.
conda_environment = @command -v $(MICROMAMBA) > /dev/null || \
  { echo "This needs micromamba, on PATH or named in MICROMAMBA=." >&2; exit 1; }; \
  echo "Getting $(2)"; \
  $(MICROMAMBA) create -q -y -p $(CURDIR)/$(1) --override-channels -c conda-forge $(2)

DIST := build/dist
DIST_TOOLS := $(CURDIR)/$(DIST)/tools/bin
GLIBC := 2.28

.PHONY: dist dist-sdist dist-x86_64 dist-aarch64 test-dist test-dist-aarch64 test-latest conda

dist: dist-sdist dist-x86_64 dist-aarch64 ## An sdist, and manylinux wheels for x86_64 and aarch64, in dist/

dist-sdist: $(DIST)/tools/made
	rm -f dist/*.tar.gz
	$(DIST_TOOLS)/python -m build --sdist --no-isolation --outdir dist

dist-x86_64 dist-aarch64: dist-%: $(DIST)/tools/made $(DIST)/headers/made $(DIST)/%/libraries/made
	packaging/make-wheel $* $(GLIBC)

dist-aarch64: $(DIST)/aarch64/debian/made $(DIST)/aarch64/root/made

test-dist: dist test-dist-aarch64 $(DIST)/old-runtime/made build/packages ## The files of dist/: on an old glibc, under qemu and with no network
	GLIBC=$(GLIBC) PATH=$(DIST_TOOLS):$$PATH pytest -o pythonpath="tests/support tests/api" \
	  packaging/test_dist.py $(TESTS)

# The tests link the same objects as the wheel.
test-dist-aarch64: dist-aarch64
	DIST_ARCH=aarch64 $(DIST_TOOLS)/cmake --log-level=WARNING -DJITSTASH_TESTS=ON $(DIST)/aarch64/build
	$(DIST_TOOLS)/cmake --build $(DIST)/aarch64/build --target unit_tests
	$(DIST_TOOLS)/ctest --test-dir $(DIST)/aarch64/build --output-on-failure --no-tests=error \
	  --parallel $(CMAKE_BUILD_PARALLEL_LEVEL) --timeout 600 \
	  --exclude-from-file $(CURDIR)/packaging/not-under-qemu

conda: $(DIST)/tools/made ## Build and test a conda package of this checkout, in build/conda
	$(DIST_TOOLS)/rattler-build build --recipe packaging/conda/recipe.yaml --channel conda-forge \
	  --output-dir build/conda --experimental

LATEST_WHEEL := build/wheels/*.whl
test-latest: build/installed build/test-packages build/latest/tools/made ## The newest release of each framework, on the newest Python that it supports
	WHEEL=$$(realpath $(LATEST_WHEEL)) MICROMAMBA=$(MICROMAMBA) \
	  build/latest/tools/bin/pytest -v packaging/test_latest.py $(TESTS)

$(DIST)/tools/made:
	$(call conda_environment,$(@D),gxx_impl_linux-64=14 gxx_impl_linux-aarch64=14 \
	  sysroot_linux-64=$(GLIBC) sysroot_linux-aarch64=$(GLIBC) cmake ninja patchelf rattler-build \
	  python=3.12 python-build scikit-build-core auditwheel pip pytest)
	@# These compilers would write their own directory into every program's RPATH.
	sed -i 's/%{!static:-rpath [^}]*}//' $(@D)/lib/gcc/*/*/specs
	@touch $@

$(DIST)/headers/made:
	$(call conda_environment,$(@D),cli11 tomlplusplus nlohmann_json fmt cpp-expected xxhash)
	@touch $@

# The extensions are compiled with the headers of the oldest Python that they serve.
$(DIST)/x86_64/libraries/made:
	$(call conda_environment,$(@D),python=3.10 pip zstd-static)
	@touch $@

$(DIST)/aarch64/libraries/made: export CONDA_OVERRIDE_GLIBC := $(GLIBC)
$(DIST)/aarch64/libraries/made:
	$(call conda_environment,$(@D),--platform linux-aarch64 python=3.10 pip libstdcxx)
	@touch $@

$(DIST)/aarch64/debian/made:
	packaging/get-arm-libraries $(@D) libzstd-dev libgtest-dev librapidcheck-dev
	@touch $@

# qemu finds the loader here. A program that opens "/" also gets this directory, so the rest of it
# leads to the real root.
$(DIST)/aarch64/root/made:
	@scripts/system-packages build/system qemu-user
	rm -rf $(@D) && mkdir -p $(@D) && ln -s /* $(@D)
	ln -sfn $(CURDIR)/$(DIST)/tools/aarch64-conda-linux-gnu/sysroot/lib64 $(@D)/lib
	@touch $@

$(DIST)/old-runtime/made:
	$(call conda_environment,$(@D),gxx_impl_linux-64=8 libstdcxx-ng=8 libgcc-ng=8 \
	  sysroot_linux-64=$(GLIBC))
	@touch $@

build/latest/tools/made:
	$(call conda_environment,$(@D),python=3.12 pytest uv)
	@touch $@
