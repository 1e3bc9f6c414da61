"""PoCL's staged directory, and PyOpenCL's binaries and launch stubs."""

import contextlib
import fcntl
import subprocess

import pytest
from kernel_rigs import needs, needs_pocl, printed, python_together, release
from rigs import files_in, programs_of

pytestmark = [needs_pocl, needs("pyopencl")]

PROGRAM = programs_of("opencl") / "opencl_fill.py"
COLD = {"value": 140, "builds": 1, "links": 1, "stubs": 1, "from_binary": False}
WARM = COLD | {"builds": 0, "links": 0, "stubs": 0}
RELEASES = ["installed", "pyopencl-2023.1.4"]


def fill(site, *options, node=None, **variables):
    return printed(site.python(PROGRAM, *options, node=node, env=variables))


def test_a_second_node_does_no_work_while_all_files_are_locked(site):
    assert fill(site, node="a") == COLD
    names = [path.name for path in files_in(site.root)]
    assert not [name for name in names if "sqlite" in name]
    assert not [path for path in files_in(site.tier) if "lock" in path.name]
    with contextlib.ExitStack() as held:
        for path in files_in(site.tier) + files_in(site.root / "node-a"):
            fcntl.lockf(held.enter_context(path.open("r+")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert fill(site, node="b") == WARM


def test_damaged_files_are_replaced_before_pocl_reads_them(site):
    fill(site, node="a")
    [library] = (site.root / "node-a").rglob("fill.so")
    library.write_bytes(library.read_bytes()[:1000])  # PoCL would die of SIGBUS.
    assert fill(site, node="a") == WARM

    for path in files_in(site.tier) + files_in(site.root / "node-a"):
        path.write_bytes(b"")
    assert fill(site, node="a") == COLD
    assert fill(site, node="b") == WARM


@pytest.mark.parametrize("version", RELEASES)
def test_none_turns_all_three_caches_off(site, version):
    variables = release(version) | {"BINARY_CACHE": 1}
    fill(site, node="a", **variables)
    before = files_in(site.tier)
    assert fill(site, node="a", JITSTASH_CACHE="none", **variables) == COLD
    assert files_in(site.tier) == before


@pytest.mark.parametrize("version", RELEASES)
def test_a_binary_is_built_once_and_follows_its_header(site, version):
    site.write("include/factor.h", "#define FACTOR 2")
    variables = release(version) | {"BINARY_CACHE": 1, "PREAMBLE": '#include "factor.h"'}
    ranks = python_together(site, 2, PROGRAM, "-Iinclude", env=variables)
    assert sorted(rank["from_binary"] for rank in ranks) == [False, True]
    assert "fill" in site.labels()
    assert fill(site, "-Iinclude", **variables) == WARM | {"value": 280, "from_binary": True}

    site.write("include/factor.h", "#define FACTOR 3")
    edited = fill(site, "-Iinclude", **variables)
    assert (edited["value"], edited["from_binary"]) == (420, False)


def test_a_binary_whose_header_a_macro_names_stays_within_the_run(site):
    variables = {"BINARY_CACHE": 1, "PREAMBLE": "#include HEADER"}
    for factor in (2, 3):
        site.write("include/factor.h", f"#define FACTOR {factor}")
        found = fill(site, "-Iinclude", "-DHEADER=<factor.h>", node="a", **variables)
        assert found["value"] == 140 * factor
    assert "fill" not in site.labels()


def test_a_binary_is_named_for_kernels_in_either_spelling(site):
    preamble = "#define FACTOR 1\n__kernel void other(global int *out) {}"
    fill(site, BINARY_CACHE=1, PREAMBLE=preamble)
    assert "other, fill" in site.labels()


def test_a_build_counts_though_pyopencls_own_switch_is_off(site):
    compiled = site.python(PROGRAM, env={"PYOPENCL_NO_CACHE": 1}).report["compiled"]
    assert "its framework's cache is off" in [one["uncacheable"] for one in compiled]


def test_a_build_error_reaches_the_program(site):
    result = site.python(PROGRAM, env={"BINARY_CACHE": 1, "PREAMBLE": "#error no good"}, status=1)
    assert "BUILD_PROGRAM_FAILURE" in result.stderr
    assert "no good" in result.stderr


def test_a_c_program_is_warm_with_no_setting_but_the_path(site):
    program = site.root / "fill"
    subprocess.run(
        ["cc", programs_of("opencl") / "opencl_fill.c", "-o", program, "-lOpenCL"], check=True
    )

    def work(**variables):
        result = site.run(program, env={"POCL_DEBUG": "general,llvm", **variables})
        assert result.stdout == "140\n"
        return [
            result.stderr.count(mark) for mark in ("Writing program.bc", "Linking final module")
        ]

    assert work() == [1, 1]
    assert [label.rpartition("/")[2] for label in site.labels()] == ["fill.so", "program.bc"]
    assert work() == [0, 0]
    assert work(JITSTASH_CACHE="none") == [1, 1]


@needs("loopy")
def test_loopy_generates_no_code_on_a_second_node(site):
    program, strict = programs_of("pytools") / "loopy_double.py", {"LOOPY_ABORT_ON_CACHE_MISS": 1}
    assert site.python(program).stdout == "56\n"
    warm = site.python(program, env=strict)
    assert (warm.stdout, warm.report["compiles"]) == ("56\n", 0)
    off = site.python(program, env={"JITSTASH_CACHE": "none"})
    assert (off.stdout, off.report["hits"]) == ("56\n", 0)
