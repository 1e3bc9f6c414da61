"""explain."""

import re
import shlex
import socket
import subprocess
from pathlib import Path

import pytest
from rigs import CLIENT, JITSTASH, PYTHON, files_in

KERNELS = """
from numba import njit, objmode
SCALE = {scale}

@njit
def helper(x):
    return x + {offset}

@njit(cache=True)
def kernel(x):
    return helper(x) * SCALE

@njit(cache=True)
def impure(x):
    with objmode():
        pass

kernel(1)
"""


def test_explain_says_what_changed_for_numba(site):
    def reasons(more="", scale=2, offset=1, **env):
        site.python(
            site.write("app.py", KERNELS.format(scale=scale, offset=offset) + more), env=env
        )
        return {
            c["label"].split("(")[0]: (c["reason"], c["detail"])
            for c in site.json("explain")["compiled"]
        }

    first = reasons("impure(1)")
    assert first["__main__.kernel"] == ("never seen", "")
    assert first["__main__.impure"][0] == "uncacheable"
    assert "object mode" in first["__main__.impure"][1] or "objmode" in first["__main__.impure"][1]
    assert reasons() == {}
    assert reasons(offset=5) == {"__main__.kernel": ("source changed", "function __main__.helper")}
    assert reasons(scale=3) == {"__main__.kernel": ("source changed", "global SCALE in kernel")}
    for expected, more, env in (
        (
            ("other CPU", "NUMBA_CPU_NAME is generic, was not set"),
            "",
            {"NUMBA_CPU_NAME": "generic"},
        ),
        (("other options", "NUMBA_BOUNDSCHECK is 1, was not set"), "", {"NUMBA_BOUNDSCHECK": 1}),
        (
            ("other options", "fastmath is True, was not set"),
            "njit(cache=True, fastmath=True)(kernel.py_func)(1)",
            {},
        ),
        (("new signature", "it is cached for (int64)"), "kernel(1.5)", {}),
    ):
        assert reasons(more, **env) == {"__main__.kernel": expected}


def test_explain_names_another_version_and_a_tier_that_was_not_read(site):
    site.client("a", env={"SPACE": "lib-1.0-k1"})
    site.client("a", env={"SPACE": "lib-2.0-k1"})
    [compiled] = site.json("explain")["compiled"]
    assert compiled["reason"] == "other version"
    assert "lib-1.0-k1" in compiled["detail"]
    assert "other version" in site.call(JITSTASH, "explain").stdout

    alone = {"env": {"SPACE": "lib-2.0-k1", "JITSTASH_SHARE": "none"}, "node": "a"}
    site.client("a", **alone)
    assert site.json("explain", **alone)["compiled"][0]["reason"] == "unavailable"


def test_it_names_the_processor_and_the_compilers_flag(site):
    def reason(notes):
        code = f"""
from jitstash.adapters.common.notes import flag_notes
from jitstash.adapters.common.store import store_for
store_for("lib").put({notes!r}.encode(), b"", "kernel", 0, notes={notes})"""
        site.python("-c", code)
        [compiled] = site.json("explain")["compiled"]
        return compiled["detail"]

    def with_flags(*flags):
        return reason(f"{{'cpu': 0, 'options': {flags}, **flag_notes({flags})}}")

    with_flags("-O2", "-DKEY=secret1", "--std=c++17")
    assert with_flags("-O2", "-DKEY=secret1", "--std=c++20") == "--std is c++20, was c++17"
    assert with_flags("-O2", "-DKEY=secret2", "--std=c++20") == "-DKEY has another value"
    model = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1] or "MIDR"
    assert model in reason("{'cpu': 1}")


def test_it_names_the_job_and_finds_an_earlier_one(site):
    def job(number, step, *keys):
        site.client(*keys, env={"SLURM_JOB_ID": number, "SLURM_STEP_ID": step})

    def labels(*arguments):
        return {one["label"] for one in site.json("explain", *arguments)["compiled"]}

    many = {f"key{n}" for n in range(30)}
    job(4711, 0, *many)
    job(4711, 1, "key0")
    job(4712, 0, "other")
    site.python(site.write("app.py", CLIENT), "last")
    assert (labels(), labels("--job", "4712"), labels("--job", "4711.1")) == (
        {"last"},
        {"other"},
        set(),
    )
    assert labels("--job", "4711") == many
    jobs = site.json("explain", "--list")["jobs"]
    assert [one["id"] for one in jobs[1:]] == ["4712.0", "4711.1", "4711.0"]
    assert labels("--job", jobs[0]["id"]) == labels("--job", "app.py") == {"last"}
    heading = site.call(JITSTASH, "explain").stdout.splitlines()[0]
    assert re.fullmatch(
        rf"Job {jobs[0]['id']} \(app.py\) ended .* on {socket.gethostname()}\.", heading
    )
    assert "--list" in site.call(JITSTASH, "explain", "--job", "471", status=125).stderr


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["-W", "ignore", "-u", "./private/app.py"], "app.py"),
        (["-Bm", "private.app"], "python -m private.app"),
        (["-c", CLIENT], "python"),
    ],
)
def test_records_hold_a_programs_name_and_no_argument(site, words, name):
    site.write("private/app.py", CLIENT.replace("sys.argv[1:]", "'a'"))
    words = [word.replace("sys.argv[1:]", "'a'") for word in words]
    for wrapper in ((), ("sh", "-c", '"$@"; true', "sh")):
        site.run(*wrapper, PYTHON, *words, "--token=SECRET")
        assert site.json("explain")["program"] == (
            name if name != "python" or not wrapper else "sh"
        )
    for record in files_in(site.tier):
        content = record.read_bytes()
        if (start := content.find(b"\x28\xb5\x2f\xfd")) >= 0 and record.suffix == ".usage":
            content = subprocess.check_output(["zstd", "-d"], input=content[start:])
        assert record.suffix != ".usage" or socket.gethostname().encode() in content
        assert b"SECRET" not in content


def test_a_script_whose_name_begins_like_pythons_is_no_interpreter(site):
    site.write("python_tool", f'#!/bin/sh\nexec {PYTHON} -c "$CLIENT" a').chmod(0o755)
    site.run("./python_tool", "patient-4711", env={"CLIENT": CLIENT})
    assert site.json("explain")["program"] == "python_tool"


def test_the_advice_of_a_failed_warm_check_works_as_it_stands(site):
    check = (JITSTASH, "run", "--share", "read", "--path", "seed", "--on-miss", "fail", "--")
    message = site.call(*check, PYTHON, "-c", CLIENT, "cold", node="a", status=123).stderr
    assert socket.gethostname() in message
    advice = shlex.split(re.search('"jitstash (explain.*?)"', message)[1])
    explained = site.call(JITSTASH, *advice, node="a").stdout
    assert "never seen  cold" in explained
    assert f"Its path was {site.app}/seed" in explained
