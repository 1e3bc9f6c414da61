"""Programs that work without jitstash work with it, whatever they do to their own process."""

import json
import textwrap

import pytest
from kernel_rigs import needs
from rigs import CLIENT, JITSTASH, PREFIX, PYTHON

WITH_AND_WITHOUT_LAUNCHER = pytest.mark.parametrize("launcher", [(JITSTASH, "run", "--"), ()])
C_LIBRARY = f"""
import ctypes as C
library, libc, handle = C.CDLL("{PREFIX}/lib/libjitstash.so"), C.CDLL(None), C.c_void_p()
libc.calloc.restype = C.c_void_p
assert library.jitstash_open(b"lib", C.byref(handle)) == 0

def compute_in_c(key, size_of_value):
    @C.CFUNCTYPE(C.c_int, C.c_void_p, C.POINTER(C.c_void_p), C.POINTER(C.c_size_t))
    def compute(_, value, size):
        size[0] = size_of_value()
        value[0] = libc.calloc(C.c_size_t(size[0]), C.c_size_t(1))
        return 0
    size = C.c_size_t()
    arguments = key, C.c_size_t(len(key)), compute, None, C.byref(C.c_void_p()), C.byref(size)
    assert library.jitstash_get_or_compute(handle, *arguments) == 0
    return size.value
"""


@WITH_AND_WITHOUT_LAUNCHER
def test_one_that_closes_all_descriptors_keeps_its_files_and_the_cache(site, launcher):
    program = CLIENT + textwrap.dedent("""
        os.closerange(3, 1024)
        os.mkdir("mine")
        held = [os.open("mine", os.O_RDONLY)] + [open(f"file{n}", "w") for n in range(30)]
        assert cache.get(b"b") is not None
        cache.put(b"new", b"value", label="new")
        assert [file.write("mine") and file.close() for file in held[1:]] == [None] * 30
        assert os.listdir(held[0]) == []
    """)
    site.client("a", "b")
    assert site.call(*launcher, PYTHON, "-c", program, "a").stderr == ""
    assert site.labels() == ["a", "b", "new"]


@pytest.mark.parametrize("cache", ["none", "marked"])
def test_one_that_clears_its_environment_keeps_the_jobs_settings(site, cache):
    program = """
        import os, sys
        os.environ.clear()
        os.environ.update(SCRATCH=sys.argv[1], TMPDIR=sys.argv[1])  # These would be the defaults.
        os.environ.update(PATH="/bin", JITSTASH_TIMEOUT="20")
        import numba
        numba.njit(cache=True)(lambda x: x + 1)(1)
    """
    (defaults := site.root / "defaults").mkdir()
    site.python(site.write("main.py", program), defaults, env={"JITSTASH_CACHE": cache})
    assert not [*defaults.iterdir()]
    assert len(site.packs()) == (cache == "marked")


def test_and_those_of_enable(site):
    program = f"""
        import jitstash, os
        jitstash.enable(path="chosen")
        os.environ.clear()
        os.environ.update(SCRATCH="{site.root}", TMPDIR="{site.root}")
        jitstash.Cache("lib").put(b"k", b"v", label="kept")
    """
    site.call(PYTHON, site.write("main.py", program))
    assert site.labels(site.app / "chosen") == ["kept"]


@pytest.mark.parametrize(
    "compute",
    ["len(cache.get_or_compute(key, lambda: os.urandom(size)))", "compute_in_c(key, lambda: size)"],
)
def test_one_with_room_for_its_value_only_once_ends_well(site, compute):
    program = C_LIBRARY + textwrap.dedent(f"""
        import jitstash, os, resource, sys
        cache, key, size = jitstash.Cache("lib"), sys.argv[1].encode(), 50_000_000
        cache.get(b"this starts the threads")
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        if sys.argv[2:]:
            resource.setrlimit(resource.RLIMIT_AS, (used + size * 3 // 2, -1))
        print({compute} == size)
    """)
    for arguments in (["key"], ["key", "limited"], ["other", "limited"]):
        done = site.python("-c", program, *arguments, env={"MALLOC_ARENA_MAX": 1})
        assert done.stdout == "True\n"
    assert "no memory" in done.stderr


@pytest.mark.parametrize("first", ["import jitstash", ""])
def test_c_and_python_in_one_process_share_one_core(site, first):
    program = first + C_LIBRARY
    program += textwrap.dedent("""
        import jitstash, threading, time
        began = threading.Event()
        thread = threading.Thread(
            target=compute_in_c, args=(b"k", lambda: began.set() or time.sleep(0.5) or 1)
        )
        thread.start()
        began.wait()
        print(jitstash.Cache("lib").get_or_compute(b"k", lambda: b"Python's"))
    """)
    done = site.call(PYTHON, "-c", program, env={"JITSTASH_REPORT": "report.json"})
    assert done.stdout == "b'\\x00'\n"
    assert json.loads((site.app / "report.json").read_text())["compiles"] == 1


@pytest.mark.parametrize("wrong", [{"JITSTASH_CACH": "all"}, {"JITSTASH_PATH": "$UNSET/cache"}])
def test_a_wrong_setting_does_not_end_one_that_links_the_library(site, wrong):
    program = C_LIBRARY + "print(compute_in_c(b'k', lambda: 3))" + CLIENT
    done = site.call(PYTHON, "-c", program, "a", env=wrong)
    assert done.stdout == "3\ncompiled: a\n"
    assert done.stderr.count("Nothing is cached") == 1
    in_memory = "import jitstash; c = jitstash.MemoryCache(); c[1] = b'v'; print(len(c))"
    assert site.call(PYTHON, "-c", in_memory, env=wrong).stdout == "1\n"


def test_the_hits_of_a_forked_worker_count(site):
    program = CLIENT + textwrap.dedent("""
        if os.fork() == 0:
            cache.get(b"c"), cache.get(b"d")
            os._exit(0)
        os.wait()
    """)
    site.client(*"abcd")
    site.call(JITSTASH, "run", "--", PYTHON, "-c", program, "a", "b")
    assert site.json("stats")["hits"] == 4


@pytest.mark.large
def test_with_no_launcher_and_no_tier_the_node_is_kept_within_its_limit(site):
    program = CLIENT + textwrap.dedent("""
        import glob, time
        for _ in range(600):
            if len(glob.glob(os.environ["JITSTASH_LOCAL_DIR"] + "/*/*/spaces/lib/*/*")) < 10:
                sys.exit()
            time.sleep(0.1)
        sys.exit("all entries are still there")
    """)
    variables = {"JITSTASH_SHARE": "none", "JITSTASH_LOCAL_MAX_SIZE": "500k"}
    site.call(PYTHON, "-c", program, *(f"{n}:100000" for n in range(10)), env=variables)


@needs("cloudvolume")
def test_cloudvolume_needs_no_home_and_writes_whole_files_to_its_disk_cache(site):
    program = """
        import glob, os, numpy as np
        from cloudvolume import CloudVolume
        voxels = np.full((16, 16, 16), 3, np.uint8)
        path = "file://" + os.path.abspath("volume")
        CloudVolume.from_numpy(voxels, path, layer_type="image", progress=False)
        [chunk] = glob.glob("volume/*/*")
        inode = os.stat(chunk).st_ino
        volume = CloudVolume(path, cache=os.path.abspath("cache"), progress=False)
        volume[:, :, :] = voxels
        [cached] = glob.glob("cache/**/0-16_*", recursive=True)
        with open(cached, "rb") as reader_on_another_node:
            before = open(cached, "rb").read()
            volume[:, :, :] = voxels + 1
            assert reader_on_another_node.read() == before != open(cached, "rb").read()
        assert os.stat(chunk).st_ino == inode
        print(CloudVolume(path, progress=False)[:, :, :].sum())
    """
    main = site.write("main.py", program)
    for home in (main / "home", site.home):
        assert site.python(main, env={"HOME": home}).stdout.endswith("16384\n")
    assert not [*site.home.iterdir()]
    assert not [*site.app.rglob("*.tmp")]


def test_a_label_cannot_steer_the_terminal(site):
    site.client("a\x9b31m\u202eb")
    assert r"a\u009b31m\u202eb" in site.call(JITSTASH, "ls").stdout
    assert site.call(JITSTASH, "ls", "--json").stdout.isascii()


def test_a_url_is_refused_and_a_dollar_in_an_operand_is_text(site):
    for words in (("run", "--path", "s3://bucket/x", "true"), ("verify", "s3://bucket/x")):
        assert "jitstash export" in site.call(JITSTASH, *words, status=125).stderr
    assert not [*site.app.iterdir()]
    site.client("a", env={"JITSTASH_PATH": "dir$$x"})
    assert site.labels("dir$x") == ["a"]
