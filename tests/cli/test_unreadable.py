"""No command removes or replaces anything on the strength of what it could not read."""

import os
import time

import pytest
from rigs import JITSTASH, unprivileged


def tool(site, *words, **options):
    return site.call(*unprivileged(), JITSTASH, *words, **options)


def forbid(site, path):
    path.chmod(0)
    site.call(*unprivileged(), "cat" if path.is_file() else "ls", path, status=1 + path.is_dir())
    return str(path)


def own(tier):
    return tier / f"v1/{os.geteuid()}"


@pytest.mark.parametrize("place", ["lib/*.pack", "lib", "."])
def test_export_and_promote_fail_and_name_it(site, place):
    site.client("kept")
    file, common = site.root / "exported", site.root / "common"
    tool(site, "export", site.tier, "-o", file)
    path = forbid(site, own(site.tier) if place == "." else next(own(site.tier).glob(place)))

    for target in (file, site.root / "new"):
        assert path in tool(site, "export", site.tier, "-o", target, status=125).stderr
    assert site.labels(file) == ["kept"]
    assert not (site.root / "new").exists()
    assert path in tool(site, "promote", site.tier, common, status=1).stdout
    assert not (common / "promoted").exists()
    assert f"unreadable {path}" in tool(site, "verify", "--repair", site.tier, status=1).stdout


@pytest.mark.parametrize(
    "script",
    [
        "chmod g+w tier/v1/*/lib/*",
        "for d in tier/v1/*/lib; do mv $d moved; ln -s $PWD/moved $d; done",
        "truncate -s 0 tier/v1/*/lib/*",
        "sed -i s/kept/lost/ tier/v1/*/lib/*",
        "rm -r tier/v1",
        "rm -r tier; echo notes > tier",
    ],
)
def test_export_keeps_the_earlier_file_whatever_hides_the_entries(site, script):
    site.client("kept")
    site.client("other", env={"SPACE": "other"})
    tool(site, "export", site.tier, "-o", site.root / "exported")
    site.call("sh", "-c", script, cwd=site.root)
    tool(site, "export", site.tier, "-o", site.root / "exported", status=125)
    assert site.labels(site.root / "exported") == ["kept", "other"]


def test_export_keeps_a_file_that_it_cannot_read(site):
    site.client("kept")
    file = site.root / "exported"
    tool(site, "export", site.tier, "-o", file)
    forbid(site, file)
    assert "permission denied" in tool(site, "export", site.tier, "-o", file, status=125).stderr


@pytest.mark.root
def test_another_users_closed_directory_does_not_stop_an_export(site):
    site.client("kept")
    (other := site.tier / "v1/1001").mkdir(0o700)
    os.chown(other, 1001, 1001)
    tool(site, "export", site.tier, "-o", site.root / "exported")
    tool(site, "export", site.tier, "-o", site.root / "exported", "--from-user", 1001, status=125)


@pytest.mark.parametrize("fault", ["own records", "one record", "damage", "another tier", "a loop"])
def test_gc_evicts_nothing_without_all_usage_records(site, fault):
    site.client("used")
    other = site.root / "other"
    variables = {"JITSTASH_PATH": f"{site.tier}:{other}"}
    if fault == "a loop":
        other.symlink_to(path := str(other))
    elif fault == "damage":
        os.truncate(path := str(next((own(site.tier) / ".usage").iterdir())), 9)
    elif fault == "another tier":
        site.client("x", env={"JITSTASH_PATH": other})
        path = forbid(site, other)
    else:
        records = own(site.tier) / ".usage"
        path = forbid(site, records if fault == "own records" else next(records.iterdir()))
    time.sleep(0.1)

    assert path in tool(site, "gc", site.tier, env=variables, status=1).stdout
    command = ("gc", site.tier, "--older-than", "0.01s")
    assert path in tool(site, *command, env=variables, status=125).stderr
    assert site.labels() == ["used"]
    assert path in tool(site, *command, "--force", env=variables, status=1).stdout
    assert site.labels() == []


def test_a_tier_of_the_path_that_is_missing_or_a_file_has_no_records_to_miss(site):
    site.client("used")
    tool(site, "export", site.tier, "-o", site.root / "exported")
    variables = {"JITSTASH_PATH": f"{site.root}/exported:{site.root}/missing"}
    time.sleep(0.1)
    tool(site, "gc", site.tier, "--older-than", "0.01s", env=variables)
    assert site.labels() == []
