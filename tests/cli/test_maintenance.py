"""init, promote, export, gc and verify, --on-miss, and the size limits."""

import os
import pty
import shutil
import stat
import time

import pytest
from rigs import CLIENT, JITSTASH, PYTHON, files_in, packs_in

KIB = 1024


def snapshot(directory):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in directory.rglob("*")
    }


def size_of(directory):
    return sum(path.stat().st_size for path in files_in(directory))


def test_init_refuses_to_open_a_directory_that_is_no_tier(site):
    site.write("thesis.tex", "")
    before = site.app.stat().st_mode
    assert "thesis.tex" in site.call(JITSTASH, "init", ".", "--shared", status=125).stderr
    assert site.app.stat().st_mode == before
    assert "either --shared or --group" in site.call(JITSTASH, "init", site.tier, status=125).stderr


def test_init_shares_a_private_tier_with_its_entries(site):
    site.client("a")
    site.call(JITSTASH, "init", f"{site.tier}/", "--shared")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (site.tier, site.tier / "v1")} == {0o1777}
    assert site.labels() == ["a"]


def test_promote_compacts_is_readable_and_adds_only_what_is_new(site):
    common = site.root / "common"
    for key in "abc":
        site.client(key)
    site.call("sh", "-c", f"umask 077; {JITSTASH} promote {site.tier} {common}")
    assert all(path.stat().st_mode & 0o004 for path in (common, *common.rglob("*.pack")))
    before = snapshot(common)
    assert site.json("promote", site.tier, common)["already_there"] == 3
    assert snapshot(common) == before
    site.client("d")
    assert site.json("promote", site.tier, common)["copied"] == 1
    assert (site.labels(common), len(packs_in(common))) == (list("abcd"), 1)
    assert (
        "name another" in site.call(JITSTASH, "promote", common, f"{common}/.", status=125).stderr
    )


def test_jobs_write_to_a_promoted_tier_only_if_it_is_named(site):
    common = site.root / "common"
    site.client("a")
    site.call(JITSTASH, "promote", site.tier, common)
    shutil.rmtree(site.tier)
    before, both = snapshot(common), {"JITSTASH_PATH": f"{common}:{site.tier}"}
    assert site.client("a", "b", env=both) == ["b"]
    assert (snapshot(common), site.labels()) == (before, ["b"])
    site.client("c", env=both | {"JITSTASH_WRITE": common})
    assert site.labels(common) == ["a", "c"]


@pytest.mark.parametrize("local_limit", ["1G", "8K"], ids=["copied", "by range"])
def test_an_exported_file_is_a_tier(site, local_limit):
    file = site.root / "kernels.jitstash"
    site.client("a:5000", "b")
    site.client("c", env={"SPACE": "other"})
    site.call(JITSTASH, "export", site.tier, "-o", file)
    shutil.rmtree(site.tier)
    both = {"JITSTASH_PATH": f"{file}:{site.tier}", "JITSTASH_LOCAL_MAX_SIZE": local_limit}
    result = site.python("-c", CLIENT, "a:5000", "b", "c", env=both)
    assert (result.stdout, result.stderr) == ("compiled: c\n", "")
    assert site.client("c", env=both | {"SPACE": "other"}) == []
    assert (site.labels(file), site.labels()) == (["a", "b", "c"], ["c"])
    assert site.json("promote", file, site.root / "unpacked")["copied"] == 3


def test_export_replaces_only_an_earlier_export(site):
    site.client("a")
    thesis = site.write("thesis.tex", "mine")
    assert (
        "no exported tier"
        in site.call(JITSTASH, "export", site.tier, "-o", thesis, status=125).stderr
    )
    site.call(JITSTASH, "verify", "--repair", thesis, status=1)
    assert thesis.read_text() == "mine"
    for _ in range(2):
        site.call(JITSTASH, "export", site.tier, "-o", "out")
    assert sorted(os.listdir(site.app)) == ["out", "thesis.tex"]


def test_export_removes_what_a_killed_one_has_left(site):
    site.client("a:100000")
    site.call("bash", "-c", f"ulimit -c 0 -f 8; {JITSTASH} export {site.tier} -o out", status=None)
    assert len(os.listdir(site.app)) == 1
    site.call(JITSTASH, "export", site.tier, "-o", "out")
    assert os.listdir(site.app) == ["out"]


@pytest.mark.parametrize("command", [["gc"], ["verify"], ["export", "-o", "out"]])
def test_a_mistyped_tier_is_an_error(site, command):
    site.write("notes", "")
    for path in (site.root / "typo", site.app):
        assert "there is no tier here" in site.call(JITSTASH, *command, path, status=125).stderr
    assert "the path is empty" in site.call(JITSTASH, *command, "", status=125).stderr


def test_on_miss_tells_a_warm_install_from_a_cold_one(site):
    def run(mode, *keys, status):
        return site.call(
            JITSTASH, "run", f"--on-miss={mode}", PYTHON, "-c", CLIENT, *keys, status=status
        ).stderr

    assert "not warm: 1 compile (a)" in run("fail", "a", status=123)
    assert run("fail", "a", status=0) == ""
    assert "not warm: 1 compile (b)" in run("warn", "a", "b", status=0)
    run("fail", "c", "d:x", status=1)


def test_gc_evicts_what_was_used_least_recently(site):
    for key in "abcd":
        site.client(f"{key}:{10 * KIB}")
    site.client(f"a:{10 * KIB}")
    before = snapshot(site.tier)
    planned = site.json("gc", site.tier, "--max-size", "24K", "--dry-run")
    assert snapshot(site.tier) == before
    assert site.json("gc", site.tier, "--max-size", "24K") == planned | {"dry_run": False}
    assert (site.labels(), planned["evicted"]) == (["a", "d"], 2)
    assert [pack.stat().st_size for pack in site.packs()] == [planned["bytes_after"]]
    assert size_of(site.tier) <= 24 * KIB

    before = snapshot(site.tier)
    site.call(JITSTASH, "gc", site.tier)
    assert snapshot(site.tier) == before, "a purge must not be dodged"


def test_age_counts_from_the_last_use_or_the_promotion_and_not_from_a_merge(site):
    site.client("old")
    site.client("used")
    time.sleep(0.1)
    line = time.time()
    time.sleep(0.1)
    site.client("used", "new")
    site.call(JITSTASH, "gc", site.tier)
    site.call(JITSTASH, "promote", site.tier, "common")
    for tier, kept in (("common", ["new", "old", "used"]), (site.tier, ["new", "used"])):
        site.call(JITSTASH, "gc", tier, "--older-than", f"{time.time() - line} s")
        assert site.labels(tier) == kept
    assert "30d" in site.call(JITSTASH, "gc", site.tier, "--older-than", "3m", status=125).stderr


def test_gc_removes_leftovers_and_no_file_that_jitstash_did_not_write(site):
    site.client("a")
    directory = site.packs()[0].parent
    foreign = [directory / name for name in ("notes.tmp", "backup.pack", ".purged_2026")]
    dead, live = (directory / f"{digit * 32}.tmp" for digit in "01")
    for path in (*foreign, dead, live, directory / "merge.claim"):
        shutil.copy(site.packs()[0], path)
        if path != live:
            os.utime(path, (0, 0))
    assert site.json("gc", site.tier, "--older-than", "0s")["litter"] == 2
    assert files_in(directory) == sorted([*foreign, live])


def test_the_tier_keeps_within_its_limit_by_itself(site):
    limit = {"JITSTASH_MAX_SIZE": "50K"}
    for n in range(10):
        # One node throughout: it still has all that was evicted, and must not bring it back.
        site.client(f"often:{10 * KIB}", f"k{n}:{10 * KIB}", env=limit, node="a")
        assert size_of(site.tier) <= 50 * KIB
    assert site.labels() == ["k7", "k8", "k9", "often"]
    roomy = site.client("tiny", node="a")
    assert (roomy, site.labels()) == (["tiny"], ["k7", "k8", "k9", "often", "tiny"])


@pytest.mark.parametrize("launcher", [(JITSTASH, "run", "--"), ()], ids=["run", "no launcher"])
def test_the_node_directory_keeps_within_its_limit_by_itself(site, launcher):
    limit = {"JITSTASH_LOCAL_MAX_SIZE": "60K", "JITSTASH_SHARE": "none"}

    def compiled(*keys, **more):
        sized = [f"{key}:{10 * KIB}" for key in keys]
        return site.call(
            *launcher, PYTHON, "-c", CLIENT, *sized, env=limit | more, node="a"
        ).stdout.split()[1:]

    compiled("other", "settings", JITSTASH_SHARE="read")
    for n in range(9):
        assert ("often" in compiled("often", f"k{n}")) == (n == 0)
        assert size_of(site.root / "node-a") <= 60 * KIB
    assert compiled("often", "k8", "k7", "k0") == ["k0"]


def test_a_job_with_a_small_limit_spares_what_another_has_yet_to_publish(site):
    keys = [f"k{n}:{10 * KIB}" for n in range(5)]
    waiting = CLIENT + "sys.stdout.flush(); sys.stdin.read()"
    with site.start(JITSTASH, "run", "--", PYTHON, "-c", waiting, *keys, node="a") as running:
        running.stdout.readline()
        site.client("b", node="a", env={"JITSTASH_LOCAL_MAX_SIZE": "8K", "JITSTASH_SHARE": "none"})
        running.communicate("")
    assert len(site.labels()) == 5


def test_caches_that_stay_on_the_node_count_towards_its_limit(site):
    script = "sleep 0.05; head -c 1M /dev/zero > $CUDA_CACHE_PATH/index"
    site.run("sh", "-c", script, node="a", env={"JITSTASH_LOCAL_MAX_SIZE": "500K"})
    assert size_of(site.root / "node-a") <= 500 * KIB


def test_gc_of_a_promoted_tier_knows_the_callers_use_and_has_no_default_limit(site):
    site.client(f"used:{10 * KIB}", f"idle:{10 * KIB}")
    site.call(JITSTASH, "promote", site.tier, "common")
    site.client(f"used:{10 * KIB}", env={"JITSTASH_PATH": f"common:{site.tier}"})
    assert site.json("gc", "common", env={"JITSTASH_MAX_SIZE": "2K"})["evicted"] == 0
    site.call(JITSTASH, "gc", "common", "--max-size", "15K")
    assert site.labels("common") == ["used"]


def test_verify_names_the_file_and_repair_keeps_the_sound_entries(site):
    site.client("a", "b", "c")
    site.client("d")
    assert site.json("verify", site.tier)["entries"] == 4
    pack = max(site.packs(), key=lambda path: path.stat().st_size)
    [usage] = site.tier.rglob("?*.usage")
    for path in (pack, usage):
        content = bytearray(path.read_bytes())
        content[100] ^= 1
        path.write_bytes(content)
    output = site.call(JITSTASH, "verify", site.tier, status=1).stdout
    assert str(pack) in output
    assert str(usage) in output
    site.call(JITSTASH, "verify", "--repair", site.tier)
    assert site.json("verify", site.tier)["entries"] == 3
    assert len(site.client("a", "b", "c", "d")) == 1


def test_progress_is_shown_on_a_terminal_only(site):
    site.client(*(f"k{n}:{2**20}" for n in range(4)))
    assert site.call(JITSTASH, "verify", site.tier).stderr == ""
    ours, theirs = pty.openpty()
    site.call(JITSTASH, "verify", site.tier, stderr=theirs)
    os.close(theirs)
    assert b"verify: 1.0 MiB of 4.0 MiB" in os.read(ours, 4096)
    os.close(ours)
