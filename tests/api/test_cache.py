"""jitstash.Cache, jitstash.enable() and the import hook."""

import json
import os
import shutil
import signal

import pytest
from rigs import JITSTASH, PROJECT, PYTHON

HOLDER = """
import jitstash, os, sys
def compile():
    if sys.argv[1] == "fork" and os.fork() == 0:
        sys.stdin.read()
        os._exit(0)
    print("compiling", flush=True)
    sys.stdin.readline()
    return b"holder's"
jitstash.Cache("lib").get_or_compute(b"key", compile)
"""
WAITER = """
import jitstash
cache = jitstash.Cache("lib")
print("asking", flush=True)
print(cache.get_or_compute(b"key", lambda: b"waiter's").decode())
"""


def test_wrong_arguments_name_the_fix(site):
    code = """
        import jitstash, pickle, pytest
        cache = pickle.loads(pickle.dumps(jitstash.Cache("lib")))
        cache.put(bytearray(b"a"), memoryview(b"\\0b"))
        assert (cache.get(b"a"), cache.get(b"")) == (b"\\0b", None)
        with pytest.raises(TypeError, match="must be bytes or str, not int"):
            cache.get(1)
        with pytest.raises(TypeError, match="must be bytes, not str"):
            cache.put(b"a", "text")
        with pytest.raises(TypeError, match="computed value"):
            cache.get_or_compute(b"b", lambda: 5)
        with pytest.raises(ValueError, match="limit is 1048576"):
            cache.get(bytes(2**20 + 1))
        with pytest.raises(ValueError, match="empty"):
            jitstash.Cache("")
        with pytest.raises(ValueError, match='did you mean "path"'):
            jitstash.enable(pth="/a")
        with pytest.raises(ValueError, match="marked, all, none"):
            jitstash.enable(cache=True)
        """
    assert site.call(PYTHON, site.write("app.py", code)).stderr == ""


def test_of_many_processes_and_threads_one_computes_each_key(site):
    code = """
        import jitstash, time
        from concurrent.futures import ThreadPoolExecutor
        cache = jitstash.Cache("lib")
        def compile():
            time.sleep(0.02)
            return b"value"
        ask = lambda n: cache.get_or_compute(b"%d" % (n // 4), compile)
        assert set(ThreadPoolExecutor(4).map(ask, range(80))) == {b"value"}
        """
    site.write("app.py", code)
    result = site.run("sh", "-c", f'seq 4 | xargs -n 1 -P 4 "{PYTHON}" app.py')
    assert (result.report["compiles"], result.report["hits"]) == (20, 60)


@pytest.mark.parametrize(
    ("mode", "fate", "value"),
    [
        ("plain", None, "holder's"),
        ("plain", signal.SIGKILL, "waiter's"),
        ("fork", signal.SIGKILL, "waiter's"),
        ("plain", signal.SIGSTOP, "waiter's"),
    ],
)
def test_a_waiter_goes_on_whatever_becomes_of_the_holder(site, mode, fate, value):
    with site.start(PYTHON, "-c", HOLDER, mode, node="one") as holder:
        holder.stdout.readline()
        with site.start(PYTHON, "-c", WAITER, node="one") as waiter:
            waiter.stdout.readline()
            if fate:
                holder.send_signal(fate)
            else:
                holder.stdin.close()
            assert waiter.stdout.read().strip() == value
        holder.kill()


def test_a_signal_handler_can_end_the_wait(site):
    alarm = "import signal, sys; signal.signal(14, lambda *_: sys.exit(7)); signal.alarm(2)"
    with site.start(PYTHON, "-c", HOLDER, "plain", node="one") as holder:
        holder.stdout.readline()
        site.call(PYTHON, "-c", alarm + WAITER, node="one", status=7)


def test_enable_overrides_variables_and_reaches_children(site):
    code = """
        import jitstash, pathlib, subprocess, sys
        jitstash.enable(path=[pathlib.Path("mine")], timeout=30)
        put = "import jitstash; jitstash.Cache('lib').put(b'k', b'v', label='child')"
        subprocess.run([sys.executable, "-c", put], cwd="/", check=True)
        """
    site.call(PYTHON, site.write("app.py", code))
    assert site.labels(site.app / "mine") == ["child"]
    assert not site.tier.exists()


def test_the_hook_runs_the_sitecustomize_that_it_hides_and_leaves_no_trace(site):
    site.write("site/sitecustomize.py", "MARK = 'theirs'")
    code = "import sys, sitecustomize as s; print(s.MARK, sys.path, 'jitstash' in sys.modules)"
    theirs = {"PYTHONPATH": site.app / "site"}
    assert site.python("-c", code, env=theirs).stdout == site.stock("-c", code, env=theirs).stdout


def test_the_hook_does_not_hide_an_error_in_the_other_sitecustomize(site):
    site.write("site/sitecustomize.py", "import not_there")
    assert "not_there" in site.python("-c", "", env={"PYTHONPATH": site.app / "site"}).stderr


@pytest.mark.parametrize("version", ["2.7", "3.6"])
def test_the_hook_is_silent_in_a_python_that_is_too_old(site, find_python, version):
    result = site.run(find_python(version), "-c", "print(1)")
    assert (result.stdout, result.stderr) == ("1\n", "")


def test_an_install_that_cannot_load_leaves_the_program_alone(site):
    package = os.path.dirname(site.run("printenv", "PYTHONPATH").stdout.strip())
    shutil.copytree(package, site.app / "broken/jitstash")
    site.write("broken/jitstash/_core.abi3.so", "for another machine")
    site.write("numba.py", "print('imported')")
    broken = {"PYTHONPATH": site.app / "broken/jitstash/_hook"}
    result = site.call(PYTHON, "-c", "import numba", env=broken)
    assert (result.stdout, result.stderr.count("\n")) == ("imported\n", 1)


def test_a_process_and_its_children_warn_once_between_them(site):
    code = """
        import jitstash, subprocess, sys
        jitstash.enable(path="app.py/below")
        for _ in range(3):
            subprocess.run([sys.executable, "-c", "import jitstash; jitstash.Cache('a').get(b'')"])
        """
    assert site.call(PYTHON, site.write("app.py", code)).stderr.count("not a directory") == 1


def test_a_tier_of_format_1_opens_whole(site):
    shutil.copytree(PROJECT / "tests/data/format-1", site.tier)
    for path in site.tier.rglob("*"):
        path.chmod(0o755)
    code = "import jitstash; c = jitstash.Cache('demo'); print(c.get(b'key'), c.get(b'zeros'))"
    assert site.python("-c", code).stdout == f"b'value' {bytes(1000)}\n"


def test_the_fallback_for_programs_without_the_hook_ends_with_the_run(site):
    script = 'mkdir -p "$NUMBA_CACHE_DIR"; echo "$NUMBA_CACHE_DIR"; echo "$HOME"'
    directory, home = site.run("sh", "-c", script, node="one").stdout.splitlines()
    assert directory.startswith(str(site.root / "node-one"))
    assert not os.path.exists(directory)
    assert home == str(site.home)
    chosen = site.call(
        JITSTASH, "run", "printenv", "NUMBA_CACHE_DIR", env={"NUMBA_CACHE_DIR": "/x"}
    )
    assert chosen.stdout == "/x\n"


def test_text_is_a_key_and_asking_for_one_is_no_hit(site):
    code = """
        import jitstash
        cache, key = jitstash.Cache("lib"), "é " + jitstash.cpu_key()
        print(key in cache, key.encode() in cache, "\\ud800" in cache, r"\\ud800" in cache)
        cache.put(key, b"value")
        cache.put("\\ud800", b"odd")
    """
    app = site.write("app.py", code)
    assert site.python(app).stdout == "False False False False\n"
    warm = site.python(app)
    assert (warm.stdout, warm.report["hits"]) == ("True True True False\n", 0)


def test_stats_answer_while_the_program_runs(site):
    code = """
        import jitstash, json
        assert jitstash.stats()["hits"] == jitstash.stats()["compiles"] == 0
        jitstash.enable()
        jitstash.Cache("lib").get(b"old")
        jitstash.Cache("lib").get_or_compute("new", lambda: b"v", label="new")
        jitstash.MemoryCache("tiles").get(1)
        print(json.dumps(jitstash.stats()))
    """
    for launcher in ((), (JITSTASH, "run", "--")):
        env = {"JITSTASH_PATH": site.root / f"tier{len(launcher)}"}
        site.client("old", env=env)
        stats = json.loads(site.call(*launcher, PYTHON, site.write("app.py", code), env=env).stdout)
        assert (stats["hits"], [one["label"] for one in stats["compiled"]]) == (1, ["new"])
        assert stats["memory"]["caches"]["tiles"]["misses"] == 1
