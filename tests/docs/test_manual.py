"""The manual's examples give the output that they show, and its links lead somewhere."""

import re
import tempfile

import pytest
from rigs import JITSTASH, PROJECT
from sandbox import Sandbox, why_not
from transcripts import COMMAND, PAGES, masked, refreshed


@pytest.fixture
def sandbox():
    if reason := why_not():
        pytest.skip(reason)
    with tempfile.TemporaryDirectory() as directory:
        yield Sandbox(directory)


@pytest.mark.root
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_shows_the_real_output(page, sandbox):
    shown = page.read_text()
    real = refreshed(shown, sandbox)
    assert masked(real) == masked(shown), 'if the new output is right, run "make docs"'


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        (" 0.10 s", "12.34 s", False),
        ("7.5 KiB", "980 B", False),
        ("0.68.1", "0.69.0", False),
        ("1 entry", "2 entries", True),
        ("50%", "66%", True),
        ("-k2", "-k3", True),
        ("0.10 s  7.5 KiB", "7.5 KiB  0.10 s", True),
        ("/scratch/alice", "/home/alice", True),
    ],
)
def test_only_what_varies_is_masked(old, new, matters):
    line = "/scratch/alice: 1 entry  numba-0.68.1-k2  50%   0.10 s  7.5 KiB\n"
    assert old in line
    assert (masked(line.replace(old, new)) != masked(line)) == matters


def test_each_command_has_an_example_in_its_own_section(site):
    commands = site.call(JITSTASH, "--help").stdout.split("\n\n")
    listing = next(part for part in commands if "selftest" in part)
    parts = (PROJECT / "docs/commands.md").read_text().split("\n## ")
    sections = {part.splitlines()[0]: part for part in parts}
    for name in re.findall(r"^  (\w+)  ", listing, re.MULTILINE):
        examples = [command for _, _, command in COMMAND.findall(sections.get(name, ""))]
        assert f"jitstash {name}" in " ".join(examples)


def test_the_manuals_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in (*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links {file}"
            assert not anchor or anchor in anchors(target), f"{page.name} links {file}#{anchor}"
