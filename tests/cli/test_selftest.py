"""`jitstash selftest` on the real frameworks. With no GPU, those for one only compile."""

import json
import os
import signal

import pytest
from kernel_rigs import llvm, with_nvrtc, with_pycuda
from rigs import JITSTASH, PYTHON

FIELDS = "name version device status cold_compiles warm_compiles"
SELFTEST = (JITSTASH, "selftest", "--python", PYTHON)


@pytest.fixture
def selftest(site):
    local, shared = site.root / "missing/local", site.root / "shared"

    def run(*words, status=0, **variables):
        variables = with_nvrtc() | llvm(15) | {"JITSTASH_LOCAL_DIR": local} | variables
        done = site.call(
            *SELFTEST, "--path", shared, *words, env=variables, status=status, timeout=900
        )
        assert [*local.iterdir(), *shared.iterdir()] == []
        return done

    shared.mkdir()
    return run


def verdicts(done):
    return {one["name"]: one for one in json.loads(done.stdout)["frameworks"]}


def check_passed(found):
    assert {name: one["reason"] for name, one in found.items() if one["status"] != "passed"} == {}
    for name, one in found.items():
        assert [*one][:6] == FIELDS.split()
        assert (one["cold_compiles"] > 0, one["warm_compiles"]) == (name != "cloudvolume", 0)


def test_it_shows_progress_a_table_and_lines_for_a_bug_report(site, selftest):
    done = selftest("CuPy", "drjit")
    heading, cupy, drjit, _, title, machine, *summary = done.stdout.splitlines()
    assert heading.split()[:3] == ["FRAMEWORK", "VERSION", "DEVICE"]
    assert [row.split()[-1] for row in (cupy, drjit, *summary)] == ["passed"] * 4
    assert title == "For a bug report:"
    assert "jitstash 0." in machine
    assert done.stderr.splitlines()[-1] == "jitstash: [2/2] drjit, warm"
    assert not site.tier.exists()


@pytest.mark.large
def test_every_framework_passes(site, selftest):
    # PBS has brackets in a job array's TMPDIR, and Flux this letter. Stock Cython fails there.
    cython = verdicts(selftest("--json", "cython"))
    found = verdicts(selftest("--json", JITSTASH_LOCAL_DIR=site.root / "12[3]-ƒ4")) | cython
    for name in ("brian2", "devito", "pycuda", "pytensor"):
        assert found.pop(name)["reason"] == "not installed"
    check_passed(found)
    assert len(found) == 15


@pytest.mark.large
def test_pycuda_passes(site, selftest):
    check_passed(verdicts(selftest("--json", "pycuda", **with_pycuda(site))))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (
            "sys.modules['jitstash.adapters.cupy'] = None",
            "the warm run compiled; jitstash: cannot attach",
        ),
        (
            "from jitstash.adapters.common.store import Store\n"
            "put = Store.put\n"
            "Store.put = lambda s, key, value, *a, **k: put(s, key, value + b'!', *a, **k)",
            "the warm run's result differs",
        ),
    ],
    ids=["no adapter", "another value"],
)
def test_it_names_the_framework_that_fails(site, selftest, fault, reason):
    own = site.write("own/sitecustomize.py", "import sys\n" + fault)
    [found] = verdicts(selftest("--json", "cupy", status=1, PYTHONPATH=own.parent)).values()
    assert (found["name"], found["status"]) == ("cupy", "failed")
    assert found["reason"].startswith(reason)


def test_with_no_framework_all_are_skipped_and_it_fails(site):
    site.call(PYTHON, "-m", "venv", "--without-pip", "bare")
    words = ("--python", "bare/bin/python", "--local-dir", site.root)
    found = verdicts(site.call(JITSTASH, "selftest", "--json", *words, status=1))
    assert {(one["status"], one["reason"]) for one in found.values()} == {
        ("skipped", "not installed")
    }


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tritn"], 'did you mean "triton"?'),
        (["--path", "absent"], "cannot make a directory there"),
        (["--path", "a:b"], "cannot hold a colon"),
        (["--python", "false"], "no working Python"),
    ],
)
def test_a_wrong_argument_is_named(site, words, message):
    done = site.call(JITSTASH, "selftest", "--local-dir", site.root, *words, status=125)
    assert message in done.stderr
    assert sorted(os.listdir(site.root)) == ["app", "home"]


def test_a_framework_that_is_named_must_pass(selftest):
    found = verdicts(selftest("--json", "drjit", "pycuda", status=1))
    assert [one["status"] for one in found.values()] == ["passed", "skipped"]


def test_an_interrupted_one_leaves_nothing(site):
    with site.start(*SELFTEST, "--local-dir", site.app, "numba", start_new_session=True) as test:
        assert "numba, stock" in test.stderr.readline()
        os.killpg(test.pid, signal.SIGINT)
        assert test.wait(60) == 128 + signal.SIGINT
    assert os.listdir(site.app) == []


@pytest.mark.parametrize(
    ("module", "switch"),
    [
        ("pyopencl", "POCL_KERNEL_CACHE=0"),
        ("pyopencl", "PYOPENCL_NO_CACHE=true"),
        ("triton", "TRITON_ALWAYS_COMPILE=1"),
    ],
)
def test_a_frameworks_own_switch_shows_in_doctor_and_is_no_proof_of_warmth(site, module, switch):
    name, value = switch.split("=")
    [problem] = site.json("doctor", env={name: value}, status=1)["problems"]
    assert problem["problem"].startswith(name)
    proof = (JITSTASH, "run", "--on-miss", "fail", "--", PYTHON, "-c", f"import {module}")
    assert f"{name} turns off" in site.call(*proof, env={name: value}, status=123).stderr
