# Each target installs what it needs. All that is not a system package goes below build/.

VENV := build/venv
PIP := $(VENV)/bin/python -m pip -q
# Targets may run side by side, and only one at a time may change the environment.
INSTALL := flock $(VENV) $(PIP) install
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH):$(CURDIR)/build/system/usr/bin
export CMAKE_PREFIX_PATH := $(CURDIR)/build/system/usr$(if $(CMAKE_PREFIX_PATH),:$(CMAKE_PREFIX_PATH))
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

LIBRARIES := libzstd-dev libxxhash-dev libcli11-dev libtomlplusplus-dev nlohmann-json3-dev \
             libfmt-dev libexpected-dev
TEST_LIBRARIES := libgtest-dev librapidcheck-dev ocl-icd-opencl-dev libfuse3-dev
# Only root can get these. The tests that need one skip without it.
TEST_PROGRAMS := fuse3 pkg-config tcsh fish tcl lua5.4 lmod strace zsh zstd \
                 pocl-opencl-icd libllvm19 slurmctld slurmd slurm-client munge iproute2
AS_ROOT = $(if $(filter 0,$(shell id -u)),$(1))
WITH_RIGS := PYTHONPATH=tests/support
# Many tests wait, so two cores need three workers.
WORKERS := 3
PYTEST := pytest -n $(WORKERS) --dist worksteal
SIDE_BY_SIDE := --jobs --output-sync=target --no-print-directory

SOURCES := $(shell find cmake include python share src -type f ! -name '*.pyc') CMakeLists.txt pyproject.toml
CPP_FILES := $(shell find bench include python src tests -name '*.cpp' -o -name '*.h' -o -name '*.c')

# Other releases, each in a directory of its own: build/releases/NAME-VERSION.
RELEASE_cupy-13.6.0 := cupy-cuda12x==13.6.0 fastrlock
RELEASE_cupy-14.0.1 := cupy-cuda12x==14.0.1
RELEASE_cupy-14.1.0 := cupy-cuda12x==14.1.0
RELEASE_drjit-1.3.1 := drjit==1.3.1
RELEASE_mitsuba-3.8.0 := mitsuba==3.8.0 drjit==1.3.1
RELEASE_pyopencl-2023.1.4 := pyopencl==2023.1.4 pytools==2023.1.1 'numpy<2'
RELEASE_pycuda-2026.1 := pycuda==2026.1
# These change Numba for every program, or only a few tests need them.
RELEASE_awkward-2.16.0 := awkward==2.16.0 awkward-cpp==60 fsspec packaging
RELEASE_sympy-1.14.0 := sympy==1.14.0 mpmath==1.3.0
TESTED_RELEASES := cupy-13.6.0 drjit-1.3.1 awkward-2.16.0 sympy-1.14.0
RELEASES := cupy-14.0.1 cupy-14.1.0 mitsuba-3.8.0 pyopencl-2023.1.4
WITH_NVCC := $(if $(shell command -v nvcc),build/releases/pycuda-2026.1)

.PHONY: help demo test test-builds test-core test-python test-large test-gpu gpu-bundle test-releases test-keys \
        test-suites test-library-suites test-import-suites test-compilers test-faults test-upgrade test-git-install test-nfs test-apptainer test-free-threaded \
        lint lint-sources lint-tidy format \
        unit-build-asan unit-build-tsan unit-test-asan unit-test-tsan \
        bench bench-memory bench-loader bench-ml bench-gpu bench-imports bench-builds bench-frameworks bench-libraries bench-real \
        soak fuzz wheel clean

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 20

demo: build/installed build/group-demo ## Run librosa cold, then warm on a fresh node directory
	@python examples/demo.py

TEST_INSTALLS := build/installed build/test-packages build/group-ml $(addprefix build/releases/,$(TESTED_RELEASES))
test: ## All tests but the large ones and those for a GPU (gigabytes of packages)
	$(MAKE) $(SIDE_BY_SIDE) test-builds
	$(MAKE) $(SIDE_BY_SIDE) test-core
	$(MAKE) test-python

test-builds: unit-build-asan unit-build-tsan $(TEST_INSTALLS)

test-core: unit-test-asan unit-test-tsan ## The C++ tests, under ASan with UBSan and under TSan

unit-build-asan unit-build-tsan: unit-build-%: build/test-packages build/group-build
	cmake --preset $* --log-level=WARNING
	cmake --build --preset $*

unit-test-asan unit-test-tsan: unit-test-%: unit-build-%
	@mkdir -p build/results
	ctest --preset $* --output-junit $(CURDIR)/build/results/$*.xml

test-python: $(TEST_INSTALLS) ## The end-to-end tests of `make test`
	$(PYTEST) -m "not large and not gpu and not nfs" --junitxml build/results/python.xml $(TESTS)

test-large: $(TEST_INSTALLS) build/old-release/made ## The tests that are too slow for `make test`
	$(PYTEST) -m large $(TESTS)

test-gpu: build/installed build/group-ml ## The tests that need a GPU
	pytest -m gpu $(TESTS)

GPU_BUNDLE := build/jitstash-gpu-tests
gpu-bundle: build/installed ## The wheel and the GPU tests in one file, for a machine with no network
	rm -rf $(GPU_BUNDLE) && mkdir -p $(GPU_BUNDLE)/wheels
	cp build/wheels/*.whl $(GPU_BUNDLE)/wheels
	$(PIP) download --only-binary :all: --dest $(GPU_BUNDLE)/wheels pip pytest pytest-xdist
	cp -r --parents pyproject.toml src/config/frameworks python/jitstash/selftest tests/conftest.py \
	  tests/support tests/gpu tests/frameworks/*/programs $(GPU_BUNDLE)
	mv $(GPU_BUNDLE)/tests/gpu/run $(GPU_BUNDLE)
	tar -C build -czf $(GPU_BUNDLE).tar.gz --exclude __pycache__ $(notdir $(GPU_BUNDLE))
	@du -h $(GPU_BUNDLE).tar.gz

test-releases: $(addprefix build/releases/,$(RELEASES)) $(WITH_NVCC) ## Older frameworks, and PyCUDA where there is an nvcc
	$(MAKE) test-python TESTS="-k '$(foreach name,$(RELEASES),$(name) or) pycuda'"

SEEDS := 3
test-keys: build/installed build/test-packages build/group-ml build/releases/cupy-13.6.0 ## Generated programs, against their frameworks with no cache
	$(WITH_RIGS) python tests/frameworks/numba/numba_differential.py $(KEYS)
	DIFFERENTIAL_SEEDS=$(SEEDS) $(PYTEST) tests/frameworks/*/test_*differential.py tests/imports/test_random_trees.py

test-suites: build/installed build/group-real ## Numba's and pynndescent's own tests, through the cache
	$(WITH_RIGS) python tests/frameworks/numba/foreign_suites.py $(SUITES)

# Each of these needs CPython's own package "test", which some distributions leave out.
PYTHONS := $(VENV)/bin/python
test-import-suites: build/installed build/group-test ## CPython's import tests and NumPy's, with imports on
	$(WITH_RIGS) python tests/imports/foreign_suites.py $(PYTHONS)

test-compilers: $(TEST_INSTALLS) build/compilers/installed build/dolfinx/made ## The frameworks that run a C compiler (needs root and micromamba)
	$(PYTEST) tests/frameworks/builds $(TESTS)

test-faults: $(TEST_INSTALLS) $(WITH_NVCC) ## Each call of each adapter into jitstash raises in turn, and a worker dies at each step
	cmake --preset release --log-level=WARNING -DJITSTASH_PYTHON=OFF -DJITSTASH_TESTS=ON -B build/bench
	cmake --build build/bench --target unit_tests
	EACH_CALL_IN_TURN=1 build/bench/tests/unit/unit_tests --gtest_filter='SharedChunksWalk.*'
	EACH_CALL_IN_TURN=1 $(PYTEST) tests/frameworks/*/test_*_faults.py $(TESTS)

test-library-suites: build/libraries/installed ## The same for the tests of QuantEcon and xarray-spatial
	$(WITH_RIGS) build/libraries/bin/python tests/frameworks/numba/foreign_suites.py quantecon xrspatial

test-upgrade: build/installed build/group-test build/old-release/made ## The last release and this code, on one tier and one node
	pytest tests/api/test_old_release.py $(TESTS)

test-git-install: build/installed build/group-test ## pip install of the working tree, through a git URL
	pytest tests/api/test_git_install.py $(TESTS)

test-nfs: build/installed build/group-test build/nfs/made build/nfs/broken/bin/jitstash ## Linux's NFS server and two clients, under qemu
	timeout 30m pytest -m nfs --verbose -rP tests/nfs $(TESTS)

build/nfs/made:
	@scripts/system-packages build/system qemu-system-x86
	@UNPACK=1 scripts/system-packages build/nfs linux-image-amd64 busybox-static kmod e2fsprogs quota \
	  nfs-kernel-server nfs-common rpcbind
	touch $@

# This launcher waits for a tier without a deadline, so that test-nfs can show a broken promise.
build/nfs/broken/bin/jitstash: $(SOURCES) build/group-build
	rm -rf build/nfs/broken-source && mkdir -p build/nfs/broken-source
	cp -rp CMakeLists.txt cmake include python share src bench build/nfs/broken-source
	sed -i 's/wait_until(deadline)/wait_until(deadline + std::chrono::hours(1))/' build/nfs/broken-source/src/util/threads.h
	cmake -S build/nfs/broken-source -B build/nfs/broken -G Ninja --log-level=WARNING \
	  -DJITSTASH_PYTHON=OFF -DCMAKE_BUILD_TYPE=None
	cmake --build build/nfs/broken --target jitstash_cli

test-apptainer: build/installed build/group-test build/apptainer ## A program in real Apptainer (needs micromamba)
	pytest tests/cluster/test_apptainer.py $(TESTS)

test-free-threaded: build/installed build/group-test build/free-threaded ## A build for free-threaded CPython (needs micromamba)
	build/free-threaded/bin/python -m pip -q install --config-settings build-dir=build/free-threaded-build . numba
	pytest tests/cli/test_hook.py $(TESTS)

soak: build/installed build/test-packages ## Ten minutes of writers, readers, gc, a purge and SIGKILL
	$(WITH_RIGS) python tests/cluster/soak.py $(SOAK)

FUZZ_CXX := clang++-19
FUZZ_SECONDS := 330
fuzz: build/group-build ## libFuzzer on each parser, for over five minutes of CPU each
	@scripts/system-packages build/system $(call AS_ROOT,clang-19 libclang-rt-19-dev llvm-19)
	CXX=$(FUZZ_CXX) cmake -S tests/fuzz -B build/fuzz -G Ninja --log-level=WARNING
	cmake --build build/fuzz
	tests/fuzz/run build/fuzz $(FUZZ_SECONDS) $(FUZZ)

lint: lint-sources lint-tidy ## clang-format, ruff, mypy and clang-tidy

lint-sources: build/group-lint
	clang-format --dry-run --Werror $(CPP_FILES)
	ruff format --check .
	ruff check .
	mypy

lint-tidy: build/test-packages build/group-build build/group-lint
	cmake --preset dev --log-level=WARNING -B build/lint -DCMAKE_UNITY_BUILD=ON \
	  -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python
	@# In batches, since most of a file's time goes into the same headers.
	@sed -n 's/^ *"file": "\(.*\)",*$$/\1/p' build/lint/compile_commands.json | sort -u | \
	  xargs -d '\n' -P "$$(nproc)" -n 1 clang-tidy --quiet --config-file=.clang-tidy -p build/lint
	clang-tidy --quiet $(CURDIR)/tests/support/simcluster/simfs/main.cpp -- -std=c++20 \
	  -isystem /usr/include/fuse3 -isystem build/system/usr/include/fuse3

format: build/group-lint ## Format all code
	clang-format -i $(CPP_FILES)
	ruff format .

bench: build/installed build/test-packages build/group-test build/group-bench ## The figures and the plot of docs/performance.md
	@status=0; for name in startup metadata alternatives stores scale large_tier; do \
	  echo "== $$name"; python bench/$$name.py || status=1; done; exit $$status

bench-memory: build/installed build/group-test build/group-bench ## MemoryCache's speed and hit ratio, and 216 CloudVolumes
	cmake --preset release --log-level=WARNING -DJITSTASH_PYTHON=OFF -B build/bench
	cmake --build build/bench --target memory_threads
	@status=0; build/bench/memory_threads || status=1; for name in speed traces volumes; do \
	  python bench/memory_$$name.py || status=1; done; exit $$status

bench-loader: build/installed build/group-test build/group-ml ## A PyTorch data loader on CloudVolumes, and the cost of a hit
	python bench/loader.py

bench-ml: build/installed build/group-test build/group-ml ## Triton, JAX and torch.compile, against their own caches
	python bench/machine_learning.py

bench-gpu: build/installed build/group-ml ## CuPy, Triton, torch.compile and JAX on a GPU
	python bench/gpu.py

bench-imports: build/umap/installed build/imports/installed ## What imports ask of a file server, for umap, PyTorch and SciPy (needs root)
	python bench/imports.py build/imports torch scipy
	python bench/imports.py build/umap umap

bench-builds: build/installed build/dolfinx/made build/pymc/made ## DOLFINx and PyMC, against their own caches (needs root and micromamba)
	python bench/builds.py build/dolfinx build/pymc

bench-frameworks: build/installed build/test-packages build/group-ml $(WITH_NVCC) ## Each framework's warm CPU time; OTHER=path/to/jitstash compares
	python bench/warm_frameworks.py $(OTHER)

bench-libraries: build/libraries/installed ## Twenty libraries, against Numba's own cache
	build/libraries/bin/python bench/libraries.py $(JOBS)

bench-real: build/installed build/group-real build/releases/awkward-2.16.0 ## Older umap and pynndescent, which mark few functions
	python bench/unmarked_libraries.py

.PHONY: docs docs-picture
docs: build/installed build/test-packages build/group-test ## Run the manual's examples, and write their output into it (needs root)
	$(WITH_RIGS) python tests/docs/transcripts.py $(PAGES)

docs-picture: build/installed build/test-packages build/group-test build/group-bench ## docs/stats.png, from real jobs (needs root)
	@scripts/system-packages build/system chromium fonts-dejavu-core
	$(WITH_RIGS) python tests/docs/picture.py

wheel: build/installed ## Build the wheel into build/wheels

include packaging/targets.mk

clean: ## Remove build/
	rm -rf build

build/packages: scripts/system-packages Makefile
	@scripts/system-packages build/system $(LIBRARIES) $(call AS_ROOT,g++ git python3-venv python3-dev)
	@mkdir -p build && touch $@

build/test-packages: build/packages
	@scripts/system-packages build/system $(TEST_LIBRARIES) $(call AS_ROOT,$(TEST_PROGRAMS))
	@touch $@

$(VENV)/made: | build/packages
	@scripts/make-venv $(VENV) $(PYTHON)
	@touch $@

build/group-%: $(VENV)/made pyproject.toml
	$(INSTALL) --group $*
	@touch $@

# PyTorch brings a cuda-bindings with which CuPy cannot be imported, and can do without it.
build/group-ml: build/group-test
	$(INSTALL) --no-warn-conflicts --group ml
	$(INSTALL) --no-warn-conflicts --group test
	@touch $@

build/releases/%: | $(VENV)/made
	@rm -rf $@.part
	LIBRARY_PATH=$$LIBRARY_PATH:/usr/local/cuda/lib64/stubs $(INSTALL) --no-deps --target $@.part $(RELEASE_$*)
	@mv $@.part $@

# Each of these is an environment of its own, with the dependency group of that name.
ENVIRONMENTS := build/compilers build/imports build/libraries build/umap
$(ENVIRONMENTS:=/made): pyproject.toml | build/packages
	@scripts/make-venv $(@D) $(PYTHON)
	$(@D)/bin/python -m pip -q install --group $(notdir $(@D))
	@touch $@

$(ENVIRONMENTS:=/installed): %/installed: %/made build/installed
	$(@D)/bin/python -m pip -q install --force-reinstall build/wheels/*.whl
	@touch $@

build/dolfinx/made:
	$(call conda_environment,$(@D),fenics-dolfinx=0.11 mpich c-compiler)
	@touch $@

# PyMC 6 compiles with Numba.
build/pymc/made:
	$(call conda_environment,$(@D),pymc=5)
	@touch $@

build/apptainer:
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge apptainer

build/free-threaded:
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge python-freethreading pip

OLD_RELEASE := b2e420b
build/old-release/made: build/group-build
	rm -rf $(@D) && mkdir -p $(@D)/source
	git archive $(OLD_RELEASE) | tar -x -C $(@D)/source
	python -m venv --without-pip $(@D)/venv
	$(PIP) --python $(@D)/venv/bin/python install $(@D)/source
	@touch $@

build/installed: build/group-build $(SOURCES)
	@echo "Building jitstash"
	@rm -rf build/wheels
	$(PIP) wheel --wheel-dir build/wheels --config-settings build-dir=build/wheel-build .
	$(INSTALL) --force-reinstall build/wheels/*.whl
	@touch $@
