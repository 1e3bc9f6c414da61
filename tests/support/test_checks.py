"""The checks that guard the other tests can fail: that of skips, and that of home."""

import shutil

import pytest
from rigs import PROJECT, PYTHON

GOOGLE_TEST = """
    #include <gtest/gtest.h>
    TEST(Unit, Passes) {}
    TEST(Unit, NeedsRoot) { GTEST_SKIP() << "this needs root"; }
"""
CMAKE_LISTS = """
    cmake_minimum_required(VERSION 3.25)
    project(skips CXX)
    enable_testing()
    find_package(GTest REQUIRED)
    include(GoogleTest)
    add_executable(unit unit.cpp)
    target_link_libraries(unit GTest::gtest_main)
    gtest_discover_tests(unit)
"""


def run_pytest(site, *arguments, **options):
    return site.call(PYTHON, "-m", "pytest", "-p", "no:cacheprovider", *arguments, **options)


def check_skips(site, allowed, status):
    command = (PYTHON, PROJECT / ".ci/check_skips.py", site.write("allowed", allowed), "report.xml")
    return site.call(*command, status=status).stderr


def test_a_skip_under_xdist_fails_the_check_unless_its_reason_is_listed(site):
    tests = """
        import pytest
        def test_passes(): pass
        def test_in_its_body(): pytest.skip("there is no FUSE")
        @pytest.mark.skip(reason="this needs root")
        def test_by_a_marker(): pass
    """
    site.write("test_some.py", tests)
    run_pytest(site, "-n", 2, "--junitxml", "report.xml")
    message = check_skips(site, "# this needs root\n\nno FUSE\n", status=1)
    assert "test_by_a_marker was skipped: this needs root" in message
    assert "test_in_its_body" not in message
    check_skips(site, "needs root\nno FUSE\n", status=0)


def test_a_module_that_is_skipped_whole_fails_the_check(site):
    site.write("test_some.py", "def test_passes(): pass")
    site.write("test_other.py", "import pytest; pytest.importorskip('no_such_framework')")
    run_pytest(site, "--junitxml", "report.xml")
    assert "test_other was skipped" in check_skips(site, "", status=1)


def test_a_skip_of_google_test_fails_the_check_unless_its_reason_is_listed(site):
    site.write("unit.cpp", GOOGLE_TEST)
    site.write("CMakeLists.txt", CMAKE_LISTS)
    site.call("cmake", "-S", ".", "-B", "build")
    site.call("cmake", "--build", "build")
    site.call("ctest", "--test-dir", "build", "--output-junit", site.app / "report.xml")
    assert "Unit.NeedsRoot was skipped" in check_skips(site, "no FUSE", status=1)
    check_skips(site, "needs root", status=0)


def test_a_report_that_is_missing_or_empty_fails_the_check(site):
    assert "report.xml" in check_skips(site, "", status=1)
    run_pytest(site, "--junitxml", "report.xml", status=pytest.ExitCode.NO_TESTS_COLLECTED)
    assert "it has no test" in check_skips(site, "", status=1)


def test_an_empty_directory_in_home_fails_a_test(site):
    shutil.copy(PROJECT / "tests/conftest.py", site.app)
    site.write("test_some.py", "def test_it(site): (site.home / '.cache').mkdir()")
    rigs = {"PYTHONPATH": PROJECT / "tests/support"}
    result = run_pytest(site, "--basetemp", site.root / "inner", env=rigs, status=1)
    assert "something was made in home" in result.stdout
