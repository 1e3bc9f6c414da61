"""Several users, with real uids and no privileges, on the simulated cluster."""

import json
import os
import shutil
from pathlib import Path

import pytest
from rigs import CLIENT, JITSTASH, PREFIX, PYTHON, operations, packs_in

ALICE, BOB, CAROL, LAB = 1001, 1002, 1003, 2000
LMOD = Path("/usr/share/lmod/lmod/init/bash")


class Users:
    def __init__(self, cluster):
        self.cluster = cluster

    def do(self, uid, *command, status=0, flags=(), **variables):
        [rank] = self.cluster.job(*command, uid=uid, flags=flags, **variables)["ranks"]
        assert rank["exit"] == status, rank
        return rank

    def tool(self, uid, *words, **options):
        """Run a command of jitstash's. $NAME in the words is expanded on the node."""
        script = " ".join([JITSTASH, *words])
        return self.do(uid, "sh", "-c", script, **options)["stdout"]

    def compiles(self, uid, *keys, launcher=(JITSTASH,), **options):
        self.last = self.do(uid, *launcher, "run", "--", PYTHON, "-c", CLIENT, *keys, **options)
        return self.last["stdout"].split()[1:]


@pytest.fixture
def users(cluster):
    return Users(cluster)


@pytest.fixture
def shared(users):
    users.tool(ALICE, "init $SCRATCH/tier --shared")
    assert users.compiles(ALICE, "a") == ["a"]
    return users


@pytest.mark.parametrize(
    "trust", ["everyone", f"user:{ALICE}", f"group:{ALICE}", "path:$SCRATCH/tier"]
)
def test_a_wider_trust_admits_another_users_entries(shared, trust):
    assert shared.compiles(BOB, "a", JITSTASH_TRUST=trust) == []
    assert shared.compiles(BOB, "a", "b", JITSTASH_TRUST=trust) == ["b"]
    assert shared.compiles(BOB, "b", JITSTASH_TRUST=trust) == []
    assert shared.last["stderr"] == ""


def test_by_default_they_are_skipped_with_one_message_that_names_the_setting(shared):
    command = (JITSTASH, "run", "--", PYTHON, "-c", CLIENT, "a")
    ranks = shared.cluster.job(*command, uid=BOB, ranks=3)["ranks"]
    assert sum(rank["stdout"].split()[1:] == ["a"] for rank in ranks) == 1
    [message] = "".join(rank["stderr"] for rank in ranks).splitlines()
    assert f"JITSTASH_TRUST=user:{ALICE} admits it" in message
    [why] = json.loads(shared.tool(BOB, "explain --json"))["compiled"]
    assert why["reason"] == "untrusted owner"
    assert f"user:{ALICE}" in why["detail"]
    assert shared.compiles(CAROL, "a", JITSTASH_TRUST=f"user:{CAROL + 1},group:{LAB}") == ["a"]


def test_no_user_can_delete_or_replace_anothers_packs(shared):
    [pack] = packs_in(shared.cluster.tier)
    content = pack.read_bytes()
    attack = f"""cd $SCRATCH/tier; rm -rf v1/{ALICE}; mv v1/{ALICE} v1/x; mv v1 v2
        for p in v1/{ALICE}/lib/*.pack; do echo >> $p; done; touch v1/{ALICE}/lib/new.pack
        {JITSTASH} gc . --max-size 1K --older-than 0s"""
    shared.do(BOB, "sh", "-c", attack)
    assert [(one, one.read_bytes()) for one in packs_in(shared.cluster.tier)] == [(pack, content)]


def test_even_under_everyone_only_plain_files_that_one_user_can_write_count(shared):
    [pack] = packs_in(shared.cluster.tier)
    moved = pack.rename(shared.cluster.server / "scratch/elsewhere")
    pack.symlink_to("../../../../elsewhere")
    os.mkfifo(pack.with_name("fifo.pack"))
    shutil.copy(moved, pack.with_name("open.pack"))
    pack.with_name("open.pack").chmod(0o666)
    assert shared.compiles(BOB, "a", JITSTASH_TRUST="everyone") == ["a"]


def test_a_group_tier_is_for_the_members_alone(users):
    member = {"flags": ["--group", LAB], "JITSTASH_TRUST": f"group:{LAB}"}
    assert (
        "member"
        in users.do(CAROL, "sh", "-c", f"{JITSTASH} init $SCRATCH/tier --group {LAB}", status=125)[
            "stderr"
        ]
    )
    users.tool(ALICE, f"init $SCRATCH/tier --group {LAB}", **member)
    users.compiles(ALICE, "a", **member)
    assert users.compiles(BOB, "a", "b", **member) == ["b"]
    assert users.compiles(ALICE, "b", **member) == []
    assert users.compiles(CAROL, "a", JITSTASH_TRUST="everyone") == ["a"]


def test_what_a_wider_trust_admitted_does_not_pass_under_a_narrower_one(shared):
    kept = {"flags": ["--keep-local"]}
    # Bob's "b" is compiled beside Alice's code, which may be linked into it.
    assert shared.compiles(BOB, "a", "b", JITSTASH_TRUST="everyone") == ["b"]
    assert shared.compiles(CAROL, "b", JITSTASH_TRUST=f"user:{BOB}", JITSTASH_SHARE="read") == ["b"]

    login = {"flags": ["--login"]}
    assert "may hold code of uid 1001" in shared.tool(
        BOB, "promote $SCRATCH/tier $SCRATCH/own", JITSTASH_TRUST="everyone", **login
    )
    assert packs_in(shared.cluster.server / "scratch/own") == []
    shared.tool(BOB, f"promote $SCRATCH/tier $SCRATCH/own --from-user {ALICE}")
    assert shared.compiles(BOB, "a", "b", JITSTASH_PATH="$SCRATCH/own") == []

    shared.compiles(BOB, "a", "b", JITSTASH_TRUST="everyone")
    shutil.rmtree(shared.cluster.tier / f"v1/{ALICE}")
    assert shared.compiles(BOB, "a", "b", **kept) == ["a", "b"], "on the same node"
    assert shared.compiles(BOB, "a", "b") == [], "his own compiles take their place"


def test_files_staged_beside_admitted_code_do_not_pass_either(shared):
    config = shared.cluster.server / "common/site.toml"
    config.write_text('[framework.tool]\nvariable = "TOOL"\nfiles = ["*.bin"]')
    script = f'{PYTHON} -c "$0" a && echo linked > $TOOL/k.bin'
    site = {"JITSTASH_CONFIG": "$COMMON/site.toml", "JITSTASH_STAGE": "tool"}
    shared.do(BOB, JITSTASH, "run", "sh", "-c", script, CLIENT, JITSTASH_TRUST="everyone", **site)
    assert (
        shared.tool(BOB, "run -- sh -c 'ls $TOOL'", JITSTASH_TRUST="everyone", **site) == "k.bin\n"
    )
    assert shared.tool(BOB, "run -- sh -c 'ls $TOOL'", **site) == ""


def test_strangers_cost_a_bounded_number_of_operations(shared):
    shared.compiles(BOB, "b")
    for uid in range(500, 600):
        (shared.cluster.tier / f"v1/{uid}/lib").mkdir(parents=True)
        os.chown(shared.cluster.tier / f"v1/{uid}", uid, uid)
    command = (JITSTASH, "run", "--", PYTHON, "-c", CLIENT, "b")
    report = shared.cluster.job(*command, uid=BOB)
    assert report["ranks"][0]["last_line"] == "compiled:"
    assert operations(report)[0] <= 30


def test_nothing_admitted_is_published_again_as_ones_own(shared):
    wide = {"JITSTASH_TRUST": "everyone", "flags": ["--keep-local"]}
    shared.compiles(BOB, "a", **wide)
    shutil.rmtree(shared.cluster.tier / f"v1/{ALICE}")
    shared.compiles(BOB, "b", **wide)
    [tier] = json.loads(shared.tool(BOB, "ls --json", **wide))["tiers"]
    assert [entry["label"] for entry in tier["entries"]] == ["b"]


def test_in_a_user_namespace_path_admits_a_site_tier(users):
    users.compiles(0, "a")
    users.tool(0, "promote $SCRATCH/tier $COMMON/tier", flags=["--login"])
    inside = ("unshare", "--map-current-user", JITSTASH)
    if users.cluster.job(*inside, "--version", uid=BOB)["exit_codes"] != [0]:
        pytest.skip("this machine gives users no namespaces")
    site = {"JITSTASH_PATH": "$COMMON/tier:$SCRATCH/bob", "launcher": inside}
    assert users.compiles(BOB, "a", JITSTASH_TRUST="everyone", JITSTASH_SHARE="read", **site) == [
        "a"
    ]
    assert "JITSTASH_TRUST=path:" in users.last["stderr"]
    assert users.compiles(BOB, "a", "b", JITSTASH_TRUST="path:$COMMON/tier", **site) == ["b"]
    assert users.compiles(BOB, "a", "b", JITSTASH_TRUST="path:$COMMON/tier", **site) == []


def test_after_a_purge_the_installs_settings_make_the_tier_shared_again(shared):
    prefix = shared.cluster.root / "prefix"
    [package] = PREFIX.glob("lib/python3*/site-packages/jitstash")
    shutil.copytree(package, prefix / "lib/jitstash/python/jitstash")
    for name in ("bin", "etc"):
        (prefix / name).mkdir()
    settings = 'path = "$SCRATCH/tier"\ncreate = "shared"\ntrust = "everyone"'
    (prefix / "etc/jitstash.toml").write_text(settings)
    launcher = shutil.copy(JITSTASH, prefix / "bin")
    shutil.rmtree(shared.cluster.tier)
    site = {
        "launcher": ("sh", "-c", 'umask 077; exec "$@"', "sh", launcher),
        "JITSTASH_PATH": "",
        "JITSTASH_CONFIG": "",
    }
    assert shared.compiles(BOB, "a", **site) == ["a"]
    assert shared.compiles(CAROL, "a", "c", **site) == ["c"]
    assert shared.compiles(ALICE, "a", "c", **site) == []


@pytest.mark.skipif(not LMOD.exists(), reason="Lmod is not installed")
def test_a_promoted_tier_serves_users_who_only_load_a_module(users):
    cluster, login = users.cluster, {"flags": ["--login"]}
    cold = cluster.numba_job(uid=0, KERNELS=3)["ranks"][0]["json"]
    users.tool(0, "promote $SCRATCH/tier $COMMON/cache", **login)
    shutil.rmtree(cluster.tier)
    (cluster.server / "common/modules").mkdir()
    users.tool(
        0,
        "env --shell lmod --path '$COMMON/cache:$SCRATCH/mine' > $COMMON/modules/pipeline.lua",
        **login,
    )

    script = (
        f"source {LMOD}; module use $COMMON/modules; module load pipeline; {PYTHON} {cluster.app}"
    )
    report = cluster.job("bash", "-ec", script, uid=BOB, nodes=2, KERNELS=3, JITSTASH_PATH="")
    assert {
        (r["json"]["compiles"], r["json"]["checksum"], r["stderr"]) for r in report["ranks"]
    } == {(0, cold["checksum"], "")}
    assert cold["compiles"] == 3


def test_a_clearing_reaches_other_users_copies_and_spares_their_entries(shared):
    trusting = {"JITSTASH_TRUST": "everyone"}
    assert shared.compiles(BOB, "a", "b", **trusting) == ["b"]
    shared.tool(BOB, f"clear --user {ALICE}", status=125)
    assert "left 1 pack" in shared.tool(ALICE, "clear")
    assert shared.compiles(BOB, "a", "b", **trusting) == ["a"]
