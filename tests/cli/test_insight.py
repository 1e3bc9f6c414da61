"""stats, explain and doctor."""

import html.parser
import json
import shutil

import pytest
from rigs import JITSTASH

MARKUP = "<script>document.title='ran'</script><img src=x> & \x1b[2J"
SLOW = f"""
import jitstash, time
entries = ("lib", {MARKUP!r}, 0.2), ("lib", "quick", 0), ("tool-1.2-k1", "other", 0.05)
for space, label, seconds in entries:
    compile = lambda: time.sleep(seconds) or b"v"
    jitstash.Cache(space).get_or_compute(label.encode(), compile, label=label)
"""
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
    assert reasons(NUMBA_CPU_NAME="generic")["__main__.kernel"][0] == "other CPU"
    assert reasons(NUMBA_OPT="1")["__main__.kernel"][0] == "other options"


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
