"""pytools' write-once dictionaries keep their contract; its other dictionaries are not ours."""

import textwrap

import pytest
from kernel_rigs import needs, release, stock_home
from rigs import files_in

pytestmark = needs("pytools")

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


def run(site, script, **options):
    return site.python("-c", START + textwrap.dedent(script), **options).stdout.strip()


@pytest.mark.parametrize("version", ["installed", "pyopencl-2023.1.4"])
@pytest.mark.parametrize("mode", ["marked", "none"])
def test_a_process_sees_what_it_would_without_jitstash(site, version, mode):
    script = """
        d = WriteOncePersistentDict("mine")
        assert raises(NoSuchEntryError, lambda: d["a"])
        d["a"] = [1]
        d.store_if_not_present("a", [2])
        d.store(("b", 1), None)
        assert raises(ReadOnlyEntryError, lambda: d.store("a", [3]))
        assert d["a"] == [1] and d.fetch(("b", 1)) is None and d["a"] is d["a"]
        if hasattr(d, "keys"):
            assert list(d.items()) == [("a", [1]), (("b", 1), None)]
            assert len(d) == 2 and "a" in d and "c" not in d and d.nbytes() > 0 and repr(d)
        assert raises(NoSuchEntryError, lambda: WriteOncePersistentDict("other")["a"])
        d.clear()
        assert raises(NoSuchEntryError, lambda: d["a"])
        d["a"] = [4]
        print(d["a"])
    """
    stock = site.stock(
        "-c", START + textwrap.dedent(script), env=release(version) | stock_home(site)
    )
    assert run(site, script, env=release(version) | {"JITSTASH_CACHE": mode}) == "[4]"
    assert stock.stdout == "[4]\n"


def test_values_and_a_clear_reach_other_nodes(site):
    opened = "d = WriteOncePersistentDict('mine'); "
    run(site, opened + "d['a'] = 1; d['b'] = 2")
    assert (
        run(site, opened + "print(d['a'], raises(ReadOnlyEntryError, lambda: d.store('b', 0)))")
        == "1 True"
    )
    assert run(site, opened + "print(d.get('a'))", env={"JITSTASH_CACHE": "none"}) == "None"
    run(site, opened + "d.clear(); d['a'] = 3")
    assert run(site, opened + "print(d['a'], d.get('b'))") == "3 None"


def test_a_later_process_does_not_replace_a_value_that_it_has_not_fetched(site):
    script = "d = WriteOncePersistentDict('mine'); d.store_if_not_present('a', {}); print(d['a'])"
    assert [run(site, script.format(value)) for value in (1, 2)] == ["1", "1"]


def test_fetched_values_stay_in_memory_no_longer_than_the_program_asks(site):
    opened = "d = WriteOncePersistentDict('mine', in_mem_cache_size=1)\n"
    run(site, opened + "for n in range(20): d[n] = bytes([n]) * 10**5")
    script = """
        import tracemalloc
        d[0]
        tracemalloc.start()
        assert all(d[n][0] == n for n in range(20))
        print(tracemalloc.get_traced_memory()[0] // 10**5, len(d), sum(v[0] for v in d.values()))
    """
    assert run(site, opened + textwrap.dedent(script)) == "1 20 190"


def test_a_colliding_key_and_a_value_that_cannot_be_loaded_are_misses(site):
    opened = "d = WriteOncePersistentDict('mine', key_builder=lambda key: key[0]); "
    run(site, "class Gone: pass\n" + opened + "d['a1'] = 1; d['b1'] = Gone()")
    assert run(site, opened + "print(d['a1'], d.get('a2'), d.get('b1'))") == "1 None None"


def test_mutable_dictionaries_and_chosen_directories_stay_as_they_are(site):
    script = """
        PersistentDict("data", safe_sync=False)["a"] = 1
        WriteOncePersistentDict("mine", None, "chosen", safe_sync=False)["a"] = 1
    """
    home = stock_home(site)
    run(site, script, env=home)
    assert [path.suffix for path in files_in(home["HOME"]) + files_in(site.app)] == [".sqlite"] * 2
    assert site.packs() == []


@needs("pyopencl")
def test_enable_takes_over_what_an_earlier_import_opened(site):
    script = """
        import jitstash, pyopencl.invoker
        jitstash.enable()
        pyopencl.invoker.invoker_cache["a"] = 1
    """
    site.stock(site.write("late.py", script), env=stock_home(site))
    assert len(site.labels()) == 1


@needs("loopy")
def test_loopy_does_not_confuse_two_functions_of_one_name(site):
    script = """
        from loopy.tools import memoize_on_disk
        @memoize_on_disk
        def transform(x):
            print("called")
            return x + {}
        print(transform(1))
    """
    for step, output in ((1, "called\n2\n"), (1, "2\n"), (2, "called\n3\n")):
        assert site.python(site.write("app.py", script.format(step))).stdout == output
