"""stats and doctor."""

import html.parser
import json
import os
import shutil
import time

import pytest
from rigs import JITSTASH, PYTHON

MARKUP = "<script>document.title='ran'</script><img src=x> & \x1b[2J"
SLOW = f"""
import jitstash, time
entries = ("lib", {MARKUP!r}, 0.2), ("lib", "quick", 0), ("tool-1.2-k1", "other", 0.05)
for space, label, seconds in entries:
    compile = lambda: time.sleep(seconds) or b"v"
    jitstash.Cache(space).get_or_compute(label.encode(), compile, label=label)
"""


def test_stats_count_hits_and_time_by_framework(site):
    assert "No job" in site.call(JITSTASH, "stats").stdout
    reports = [site.python("-c", SLOW).report for _ in range(4)]
    stats = site.json("stats")
    assert (stats["jobs"], stats["hits"], stats["compiles"], stats["hit_rate"]) == (4, 9, 3, 0.75)
    for field in ("seconds_saved", "seconds_compiling"):
        assert stats[field] == pytest.approx(sum(report[field] for report in reports))
    assert {name: part["hits"] for name, part in stats["frameworks"].items()} == {
        "lib": 6,
        "tool": 3,
    }
    assert [miss["label"] for miss in stats["costliest_misses"]] == [MARKUP, "other", "quick"]
    text = site.call(JITSTASH, "stats").stdout
    assert "one node of each job" in text
    assert "75%" in text
    assert "\x1b" not in text


def test_stats_count_each_job_once_however_records_are_folded(site):
    site.client("a")
    [record] = site.tier.rglob("?*.usage")
    for digit in "012":
        shutil.copy(record, record.with_name(digit * 32 + ".usage"))
    site.client("a", node="a")
    assert site.json("stats", node="a")["jobs"] == 2


def test_stats_work_from_the_node_alone(site):
    local = {"env": {"JITSTASH_SHARE": "none"}, "node": "a"}
    for _ in range(2):
        site.client("a", **local)
    assert site.json("stats", **local)["hit_rate"] == 0.5
    assert not site.tier.exists()


UNMARKED = """
from numba import njit, objmode

@njit
def helper(x):
    return x + 1

@njit(cache=True)
def marked(x):
    return helper(x)

@njit
def impure(x):
    with objmode():
        pass

import shapes
marked(1), impure(1), shapes.area(2.0)
"""


def test_what_cache_all_would_save_is_shown_by_package(site):
    site.write("shapes.py", "import numba\narea = numba.njit(lambda r: r * r)")
    app = site.write("app.py", UNMARKED)
    done = site.call(JITSTASH, "run", "-v", "--", PYTHON, app)
    assert (
        "s more went into 1 compile that the program did not ask to cache; --cache all"
        in done.stderr
    )
    report = site.python(app).report
    assert (report["hits"], report["unmarked"], report["seconds_unmarked"] > 0) == (1, 1, True)
    for _ in range(2):
        assert site.python(app, env={"JITSTASH_CACHE": "all"}).report["unmarked"] == 0
    packages = site.json("stats")["packages"]
    assert {name: (one["hits"], one["unmarked"]) for name, one in packages.items()} == {
        "__main__": (3, 0),
        "shapes": (1, 2),
    }
    assert "--cache all would cache them" in site.call(JITSTASH, "stats").stdout


@pytest.fixture
def seed(site):
    """Return a promoted tier, of which two later jobs have used one entry."""
    tier, staging = site.root / "seed", site.root / "staging"
    site.client("used", "unused", env={"JITSTASH_PATH": staging})
    site.call(JITSTASH, "promote", staging, tier)
    for _ in range(2):
        site.client("used", "own", env={"JITSTASH_PATH": f"{tier}:{site.tier}"})
    return tier


def test_stats_show_that_a_seeded_tier_is_used(site, seed):
    elsewhere = {"JITSTASH_PATH": site.root / "admin"}
    assert "--usage-from" in site.call(JITSTASH, "stats", seed, env=elsewhere).stdout
    for arguments, env in (
        (("--usage-from", site.tier), elsewhere),
        ((site.tier,), elsewhere),
        ((), {"JITSTASH_PATH": f"{seed}:{site.tier}"}),
    ):
        tiers = site.json("stats", seed, *arguments, env=env)["tiers"]
        assert [tiers[str(seed)][key] for key in ("hits", "entries", "entries_used")] == [2, 2, 1]
        assert tiers[str(site.tier)]["hits"] == 1
    assert "no tier here" in site.call(JITSTASH, "stats", "--usage-from", "typo", status=125).stderr
    site.call(JITSTASH, "export", seed, "-o", "file")
    assert site.json("stats", "file")["tiers"][str(site.app / "file")]["entries"] == 2


def test_gc_by_age_needs_a_record_of_the_tiers_use(site, seed):
    unrelated = {"JITSTASH_PATH": site.root / "staging"}
    [entry, *_] = site.json("ls", seed)["tiers"][0]["entries"]
    last_use = site.json("explain")["started"]

    def gc(*arguments, **options):
        age = f"{time.time() - last_use}s"
        return site.call(
            JITSTASH, "gc", seed, "--older-than", age, *arguments, env=unrelated, **options
        )

    assert entry["created"] < last_use
    for arguments in ((), ("--usage-from", site.root / "staging")):
        assert "--usage-from" in gc(*arguments, status=125).stderr
    assert "would remove 2 entries" in gc("--force", "--dry-run").stdout
    gc("--usage-from", site.tier)
    assert site.labels(seed) == ["used"]


def test_stats_since_a_time_and_by_user(site):
    site.client("a")
    theirs = site.tier / "v1/1001/.usage"
    theirs.parent.mkdir()
    next(site.tier.rglob(".usage")).rename(theirs)
    between = time.time()
    site.client("a")
    assert site.json("stats", "--all-users", "--since", f"{time.time() - between}s")["jobs"] == 1
    for since, jobs in (("2001-02-03", 2), ("2001-02-03T04:05", 2), ("2199-01-01 00:00", 0)):
        assert site.json("stats", "--all-users", "--since", since)["jobs"] == jobs
    assert "30d or 2026" in site.call(JITSTASH, "stats", "--since", "soon", status=125).stderr

    users = site.json("stats", "--all-users")["users"].values()
    assert {one["uid"]: (one["hits"], one["compiles"], one["bytes"]) for one in users} == {
        1001: (0, 1, 0),
        os.geteuid(): (1, 0, site.packs()[0].stat().st_size),
    }
    site.call(JITSTASH, "stats", "--all-users", "--html", "stats.html")
    page = Page((site.app / "stats.html").read_text()).text
    assert all(word in page for word in ("By user", "By tier", str(site.tier)))


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_shows_markup_as_text(site):
    for _ in range(2):
        site.python("-c", SLOW)
    site.call(JITSTASH, "stats", "--html", "out/stats.html")
    page = Page((site.app / "out/stats.html").read_text())
    assert "svg" in page.tags
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href"}
    assert MARKUP.replace("\x1b", "\\x1b") in page.text


def test_doctor_describes_a_sound_set_up(site):
    code = "from jitstash.adapters.common.store import store_for\n"
    code += "store_for('lib').put(b'k', b'v', '', 0, notes={'cpu': 1})"
    site.python("-c", code)
    site.client("a")
    report = site.json("doctor", env={"NUMBA_CACHE_DIR": "/elsewhere"})
    [tier] = report["tiers"]
    assert (tier["state"], tier["writable"], tier["entries"], tier["entries_for_this_cpu"]) == (
        "directory",
        True,
        2,
        2,
    )
    assert report["node"]["path"].startswith(str(site.root))
    assert {"python", "numba"} <= set(report["frameworks"])
    assert report["own_directories"] == {"NUMBA_CACHE_DIR": "/elsewhere"}
    assert site.call(JITSTASH, "doctor").stdout.endswith("No problem found.\n")


def test_doctor_gives_a_fix_for_each_problem(site):
    site.client("a")
    site.packs()[0].write_bytes(site.packs()[0].read_bytes()[:-1])
    home = site.root / "crowded"
    (home / ".cupy/kernel_cache").mkdir(parents=True)
    (home / ".cupy/kernel_cache/k.cubin").write_bytes(bytes(5000))
    env = {
        "HOME": home,
        "POCL_CACHE_DIR": home / "pocl",
        "JITSTASH_PATH": f"{site.tier}:/proc/typo",
    }
    report = site.json("doctor", env=env, status=1)
    assert [(cache["framework"], cache["bytes"]) for cache in report["caches_in_home"]] == [
        ("cupy", 5000)
    ]
    fixes = " ".join(problem["fix"] for problem in report["problems"])
    assert all(
        fix in fixes
        for fix in ("verify --repair", "JITSTASH_PATH", "Unset it", f"Delete {home}/.cupy")
    )
    [wrong] = site.json("doctor", env={"JITSTASH_CACHE": "al"}, status=1)["problems"]
    assert "is not a mode" in wrong["problem"]


def test_doctor_flags_a_missing_tier_that_no_job_will_make(site):
    def problems(path, **env):
        report = site.json("doctor", env={"JITSTASH_PATH": path, **env}, status=None)
        return [problem["problem"] for problem in report["problems"]]

    flagged = [f"{site.app}/typo does not exist, and your jobs do not make it"]
    assert problems("typo") == []
    assert problems("first:typo") == problems("typo", JITSTASH_SHARE="read") == flagged


@pytest.mark.parametrize("command", ["doctor", "stats", "explain"])
def test_they_return_from_a_hung_tier(cluster, command):
    report = cluster.job(
        JITSTASH,
        command,
        "--json",
        faults=["hang:scratch"],
        flags=["--timeout", 60],
        JITSTASH_TIMEOUT=2,
    )
    [rank] = report["ranks"]
    assert rank["exit"] == 1
    assert "no answer in time" in json.dumps(json.loads(rank["stdout"]))
