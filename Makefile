# Each target installs what it needs. All that is not a system package goes below build/.

VENV := build/venv
PIP := $(VENV)/bin/python -m pip -q
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH):$(CURDIR)/build/system/usr/bin
export CMAKE_PREFIX_PATH := $(CURDIR)/build/system/usr$(if $(CMAKE_PREFIX_PATH),:$(CMAKE_PREFIX_PATH))

LIBRARIES := libzstd-dev libxxhash-dev libcli11-dev libtomlplusplus-dev nlohmann-json3-dev \
             libfmt-dev libexpected-dev
TEST_LIBRARIES := libgtest-dev librapidcheck-dev
# Only root can get these. The tests that need one skip without it.
TEST_PROGRAMS := libfuse3-dev fuse3 pkg-config tcsh fish tcl lua5.4
AS_ROOT = $(if $(filter 0,$(shell id -u)),$(1))

SOURCES := $(shell find cmake include python src -type f ! -name '*.pyc') CMakeLists.txt pyproject.toml
CPP_FILES := $(shell find include python src tests -name '*.cpp' -o -name '*.h' -o -name '*.c')

.PHONY: help demo test test-core test-python test-suites lint format bench bench-real wheel clean
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

demo: build/installed build/group-demo ## Run librosa cold, then warm on a fresh node directory
	@python examples/demo.py

test: test-core test-python ## Run all tests

test-core: build/test-packages build/group-build ## The C++ tests, under ASan with UBSan and under TSan
	@set -e; for preset in asan tsan; do \
	  cmake --preset $$preset --log-level=WARNING; cmake --build --preset $$preset; \
	  ctest --preset $$preset; done

test-python: build/installed build/test-packages build/group-test ## The end-to-end tests
	pytest -n 2 $(TESTS)

test-suites: build/installed build/group-real ## Numba's and pynndescent's own tests, through the cache
	python tests/foreign_suites.py $(SUITES)

lint: build/test-packages build/group-build build/group-lint ## clang-format, ruff, mypy and clang-tidy
	clang-format --dry-run --Werror $(CPP_FILES)
	ruff format --check .
	ruff check .
	mypy
	cmake --preset dev --log-level=WARNING -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python
	@printf '%s\n' $(filter-out %.h,$(CPP_FILES)) | xargs -P "$$(nproc)" -n 1 clang-tidy --quiet -p build/dev

format: build/group-lint ## Format all code
	clang-format -i $(CPP_FILES)
	ruff format .

bench: build/installed build/test-packages build/group-test ## Start-up cost and metadata operations
	python bench/startup.py
	python bench/metadata.py

bench-real: build/installed build/group-real ## Real libraries, against Numba's own cache
	python bench/real_jobs.py

wheel: build/installed ## Build the wheel into build/wheels

clean: ## Remove build/
	rm -rf build

build/packages: scripts/system-packages
	@scripts/system-packages build/system $(LIBRARIES) $(call AS_ROOT,g++ git python3-venv python3-dev)
	@mkdir -p build && touch $@

build/test-packages: build/packages
	@scripts/system-packages build/system $(TEST_LIBRARIES) $(call AS_ROOT,$(TEST_PROGRAMS))
	@touch $@

$(VENV)/made: build/packages
	@scripts/make-venv $(VENV) $(PYTHON)
	@touch $@

build/group-%: $(VENV)/made pyproject.toml
	$(PIP) install --group $*
	@touch $@

build/installed: build/group-build $(SOURCES)
	@echo "Building jitstash"
	@rm -rf build/wheels
	$(PIP) wheel --wheel-dir build/wheels --config-settings build-dir=build/wheel-build .
	$(PIP) install --force-reinstall build/wheels/*.whl
	@touch $@
