"""JITSTASH_LOG."""

import os

import pytest
from rigs import CLIENT, JITSTASH, PYTHON

LAUNCHER = (JITSTASH, "run", "--")


def kinds(text):
    return [line.removeprefix("jitstash: ").split()[2] for line in text.splitlines()]


@pytest.mark.parametrize("launcher", [LAUNCHER, ()], ids=["launcher", "no launcher"])
def test_each_lookup_fetch_and_publish_has_a_line(site, launcher):
    def log(*keys, to):
        env = {"JITSTASH_LOG": to, "SLURM_PROCID": 3}
        return site.call(*launcher, PYTHON, "-c", CLIENT, *keys, env=env).stderr

    assert kinds(log("a", "a", to="stderr")) == [
        "fetch",
        "miss",
        "compile",
        "hit",
        "fetch",
        "publish",
    ]
    assert log("a", "b\x1b[2J\nc", to="log-%r") == ""
    text = (site.app / "log-3").read_text()
    assert kinds(text) == ["fetch", "hit", "miss", "compile", "fetch", "publish"]
    assert text.splitlines()[1].endswith(f"from {site.tier}: a")
    assert "\x1b" not in text


def test_a_word_for_on_or_off_is_no_file_name(site):
    logged = [
        bool(site.call(*LAUNCHER, PYTHON, "-c", CLIENT, "a", env={"JITSTASH_LOG": word}).stderr)
        for word in ("1", "STDERR", "0", "off")
    ]
    assert (logged, [*site.app.iterdir()]) == ([True, True, False, False], [])


@pytest.mark.parametrize("name", ["missing/log", "pipe"])
def test_a_log_that_fails_or_hangs_costs_one_warning(site, name):
    os.mkfifo(site.app / "pipe")
    env = {"JITSTASH_LOG": name, "JITSTASH_TIMEOUT": 1}
    done = site.call(*LAUNCHER, PYTHON, "-c", CLIENT, "a", "b", env=env)
    [warning] = done.stderr.splitlines()
    assert "Change JITSTASH_LOG" in warning
    assert site.labels() == ["a", "b"]
