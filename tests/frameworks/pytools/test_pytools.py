"""The caches of PyOpenCL and loopy are jitstash's. A program's own dictionaries are its data."""

import os
import shutil
import textwrap

import pytest
from kernel_rigs import needs, release, stock_home
from rigs import JITSTASH, PROJECT, files_in

pytestmark = [needs("pytools"), needs("pyopencl")]

START = """
from pytools.persistent_dict import *
from pytools.persistent_dict import NoSuchEntryError, ReadOnlyEntryError
def raises(error, call):
    try:
        call()
    except error:
        return True
    return False
"""
STUBS = "from pyopencl.invoker import invoker_cache as d\n"
OWN = "d = WriteOncePersistentDict('results', safe_sync=True)\n"
# Version 0.1 wrote it, under Python 3.11.2. tests/data/README.md has the program.
OLD_TIER = PROJECT / "tests/data/pytools-0.1"
AS_THAT_PYTHON = "import sys; sys.version_info = (3, 11, 2, 'final', 0)\n"
RECOVER = "from jitstash.recover_pytools import main\n" + AS_THAT_PYTHON + "sys.exit(main())"


def run(site, script, **options):
    return site.python("-c", START + textwrap.dedent(script), **options).stdout.strip()


@pytest.mark.parametrize("version", ["installed", "pyopencl-2023.1.4"])
def test_a_cache_keeps_pytools_contract_and_reaches_other_nodes_until_it_is_cleared(site, version):
    script = """
        assert raises(NoSuchEntryError, lambda: d["a"])
        d["a"] = [1]
        d.store_if_not_present("a", [2])
        d.store(("b", 1), None)
        assert raises(ReadOnlyEntryError, lambda: d.store("a", [3]))
        assert d["a"] == [1] and d.fetch(("b", 1)) is None
        if hasattr(d, "keys"):
            assert list(d.items()) == [("a", [1]), (("b", 1), None)]
            assert len(d) == 2 and "a" in d and "c" not in d and d.nbytes() > 0 and repr(d)
    """
    variables = release(version)
    run(site, STUBS + textwrap.dedent(script), env=variables)
    assert run(site, STUBS + "print(d['a']); d.clear(); d['a'] = 3", env=variables) == "[1]"
    later = "print(d['a'], raises(NoSuchEntryError, lambda: d['b', 1]))"
    assert run(site, STUBS + later, env=variables) == "3 True"


def test_a_program_s_own_dictionary_stays_where_pytools_puts_it(site):
    home = stock_home(site)
    site.stock("-c", START + OWN + "d[1] = 10", env=home)
    site.tier.mkdir()
    (site.tier / "promoted").touch()  # Nothing could be published.
    run(site, OWN + "d[2] = 20; d.store_if_not_present(1, 0)", env=home)
    look = "print(len(d), dict(d.items()), raises(ReadOnlyEntryError, lambda: d.store(2, 0)))"
    for mode in ("marked", "none"):
        found = run(site, OWN + look, env=home | {"JITSTASH_CACHE": mode})
        assert found == "2 {1: 10, 2: 20} True"
    run(site, OWN + "d.clear()", env=home)
    assert site.stock("-c", START + OWN + "print(len(d))", env=home).stdout == "0\n"


def test_a_name_like_loopy_s_or_a_subclass_makes_no_dictionary_a_cache(site):
    script = """
        class Own(WriteOncePersistentDict): pass
        PersistentDict("data", safe_sync=False)["a"] = 1
        WriteOncePersistentDict("loopy-schedule-cache-v4", safe_sync=False)["a"] = 1
        Own("pyopencl-results", safe_sync=False)["a"] = 1
    """
    home = stock_home(site)
    run(site, script, env=home)
    assert [path.suffix for path in files_in(home["HOME"])] == [".sqlite"] * 3
    assert site.packs() == []


def test_enable_takes_over_only_the_caches_that_an_earlier_import_opened(site):
    script = (
        STUBS
        + """
own = WriteOncePersistentDict("pyopencl-results", safe_sync=False)
import jitstash; jitstash.enable()
d["a"] = own["a"] = 1
"""
    )
    site.stock(site.write("late.py", START + script), env=stock_home(site))
    assert site.labels() == ["pyopencl-invoker-cache-v42-nano"]


def test_what_version_0_1_stored_is_never_evicted_and_can_be_recovered(site):
    shutil.copytree(OLD_TIER, site.tier)
    os.utime(site.packs()[0], (0, 0))
    site.call(JITSTASH, "gc", site.tier, "--older-than", "1s")
    home = stock_home(site)

    def recover(*options, status=0):
        return site.stock("-c", RECOVER, *options, env=home, status=status).stdout.splitlines()

    assert recover("--dry-run") == ["'models': 1 to restore", "'results': 2 to restore"]
    assert files_in(home["HOME"]) == []
    models, results = recover(status=1)
    assert "No module named 'models'" in models
    assert "2 restored" in results
    site.write("models.py", "class Model: pass")
    models, results = recover()
    assert "1 restored" in models
    assert "2 already there" in results
    look = AS_THAT_PYTHON + OWN + "print(sorted(d.items()), d['energy'])"
    assert run(site, look, env=home) == "[('energy', 42), ('mass', [1.5])] 42"


def test_recovery_names_a_damaged_pack_and_restores_nothing(site):
    shutil.copytree(OLD_TIER, site.tier)
    pack = site.packs()[0]
    pack.write_bytes(pack.read_bytes()[:100])
    assert pack.name in site.stock("-m", "jitstash.recover_pytools", status=1).stderr


@needs("loopy")
def test_a_memoized_function_s_result_serves_its_process_alone(site):
    script = """
        from loopy.tools import memoize_on_disk
        @memoize_on_disk
        def transform(x):
            print("called")
            return x + 1
        print(transform(1), transform(1))
    """
    program = site.write("app.py", script)
    assert [site.python(program, node="a").stdout for _ in range(2)] == ["called\n2 2\n"] * 2
    [compiled] = site.json("explain", node="a")["compiled"]
    assert compiled["detail"] == "no key covers what __main__.transform does"
