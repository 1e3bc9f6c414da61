"""`jitstash clear`: what it removes, and that no warm node brings it back."""

import os
import shutil

import pytest
from rigs import CLIENT, JITSTASH, PYTHON, files_in, unprivileged

PUT = """
import jitstash, sys
print(jitstash.Cache("lib").get_or_compute("key", sys.argv[1].encode, label="key").decode())
"""


def clear(site, *arguments, **options):
    return sorted(one["label"] for one in site.json("clear", *arguments, **options)["entries"])


@pytest.mark.parametrize(
    ("arguments", "removed"),
    [
        ("", "f g m.f(int64) m.ff(int64) x[0]"),
        ("--framework tool", "g"),
        ("--framework Tool", "g"),
        ("--framework tool-1.2-k1", "g"),
        ("--label f", "f m.f(int64)"),
        ("--label m.f", "m.f(int64)"),
        ("--label m.*", "m.f(int64) m.ff(int64)"),
        ("--label x[0]", "x[0]"),
        ("--framework tool --label f", ""),
    ],
)
def test_it_removes_what_is_selected_and_nothing_else(site, arguments, removed):
    site.client("f", "m.f(int64)", "m.ff(int64)", "x[0]")
    site.client("g", env={"SPACE": "tool-1.2-k1"})
    labels, files = site.labels(), files_in(site.tier)
    assert clear(site, "--dry-run", *arguments.split()) == removed.split()
    assert files_in(site.tier) == files
    assert clear(site, *arguments.split()) == removed.split()
    assert site.labels() == [label for label in labels if label not in removed.split()]
    assert site.json("verify")["damaged"] == []


def test_an_id_from_ls_selects_one_entry(site):
    site.client("a", "b")
    short_id = site.call(JITSTASH, "ls").stdout.splitlines()[-1].split()[-2]
    assert clear(site, "--label", short_id) == ["b"]


def test_a_mistake_removes_nothing_and_names_the_fix(site):
    site.client("a")
    assert 'did you mean "lib"' in site.call(JITSTASH, "clear", "--framework", "lbi").stdout
    assert "no label matches" in site.call(JITSTASH, "clear", "--label", "b").stdout
    site.call(JITSTASH, "export", site.tier, "-o", "file")
    for arguments, message in (
        (("--label", ""), "is empty"),
        (("--framework", " "), "is empty"),
        (("",), "is empty"),
        (("typo",), "no tier here"),
        (("file",), "never changes"),
    ):
        assert message in site.call(JITSTASH, "clear", *arguments, status=125).stderr
    assert site.labels() == ["a"]
    assert not (site.app / "typo").exists()


@pytest.mark.parametrize("size", [100, 40_000_000], ids=["copied", "fetched by range"])
def test_no_warm_node_serves_or_publishes_it_again(site, size):
    keys = ("bad", "good", f"filler:{size}")
    site.client(*keys, node="writer")
    assert site.client(*keys, node="reader") == []
    clear(site, "--label", "bad")
    assert site.client("good", "other", node="writer") == ["other"]
    assert site.labels() == ["filler", "good", "other"]
    assert site.client("bad", "good", node="reader") == ["bad"]
    # The clearing is applied once, and what is compiled after it stays.
    assert [site.client("bad", node=node) for node in ("reader", "writer", "fresh")] == [[]] * 3


def test_it_reaches_warm_nodes_after_the_tier_was_deleted_and_each_time(site):
    for old, new in (("first", "second"), ("second", "third")):
        assert site.python("-c", PUT, old, node="a").stdout == f"{old}\n"
        shutil.rmtree(site.tier)
        assert clear(site) == []
        assert site.python("-c", PUT, new, node="a").stdout == f"{new}\n"
    assert site.tier.stat().st_mode & 0o77 == 0


def test_a_job_that_is_running_does_not_publish_it(site):
    waiting = CLIENT + "sys.stdout.flush(); input()"
    with site.start(JITSTASH, "run", "--", PYTHON, "-c", waiting, "bad", "good") as job:
        job.stdout.readline()
        clear(site, "--label", "bad")
        assert job.communicate("\n") == ("", "")
    assert site.labels() == ["good"]


def test_a_node_that_only_reads_or_never_shares_drops_its_own(site):
    reading = {"env": {"JITSTASH_SHARE": "read"}, "node": "a"}
    alone = {"env": {"JITSTASH_SHARE": "none"}, "node": "b"}
    assert [site.client("a", **how) for how in (reading, alone) * 2] == [["a"], ["a"], [], []]
    clear(site, **alone)
    assert [site.client("a", **how) for how in (reading, alone)] == [["a"], ["a"]]


def test_a_preload_brings_the_clearing_to_nodes_that_do_not_read_the_tier(site):
    preload = """
import jitstash._core as core
place = core.broadcast_place()[0]
core.write_broadcast(f"{place}/incoming".encode())
core.adopt_broadcast("incoming")
core.reload_broadcast(True, 0)
"""
    site.client("bad", "good", node="a")
    clear(site, "--label", "bad")
    done = site.python("-c", preload + CLIENT, "bad", "good", node="a")
    assert done.stdout == "compiled: bad\n"


def test_a_damaged_note_clears_the_nodes_once(site):
    site.client("a", node="a")
    clear(site)
    [note] = site.tier.rglob("*.cleared")
    note.write_bytes(note.read_bytes()[:-1])
    assert [site.client("a", node="a") for _ in range(2)] == [["a"], []]


def test_a_pack_that_cannot_be_read_is_no_success(site):
    site.client("a")
    site.packs()[0].chmod(0)
    failed = site.call(*unprivileged(), JITSTASH, "clear", "--label", "a", status=1)
    assert "permission denied" in failed.stdout


@pytest.mark.root
def test_root_deletes_a_users_packs_whole_and_writes_none(site):
    site.client("theirs")
    site.client("their tool", env={"SPACE": "tool"})
    theirs = site.tier / "v1/1001"
    (site.tier / "v1/0").rename(theirs)
    for path in (theirs, *theirs.rglob("*")):
        os.chown(path, 1001, 1001)
    site.client("own")
    assert site.json("clear", "--label", "theirs")["packs_of_others"] == 2
    refused = site.call(JITSTASH, "clear", "--user", "1001", "--label", "theirs", status=125)
    assert "only deleted whole" in refused.stderr

    own = files_in(site.tier / "v1/0")
    assert clear(site, "--user", "1001", "--dry-run") == ["their tool", "theirs"]
    assert clear(site, "--user", "1001", "--framework", "tool") == ["their tool"]
    assert clear(site, "--user", "1001") == ["theirs"]
    assert (files_in(theirs), files_in(site.tier / "v1/0")) == ([], own)


def test_it_works_at_once_within_a_job_step_and_under_other_settings(site):
    for env in ({"SLURM_JOB_ID": 5, "SLURM_STEP_ID": 0}, {"JITSTASH_SHARE": "none"}):
        assert site.python("-c", PUT, "bad", node="a", env=env).stdout == "bad\n"
        clear(site, node="a")
        assert site.python("-c", PUT, "good", node="a", env=env).stdout == "good\n"


def test_it_names_another_tier_that_still_has_the_entry(site):
    site.client("bad")
    site.call(JITSTASH, "promote", site.tier, site.root / "seed")
    said = site.call(
        JITSTASH, "clear", env={"JITSTASH_PATH": f"{site.root}/seed:{site.tier}"}
    ).stdout
    assert f"{site.root}/seed also holds 1 such entry" in said
