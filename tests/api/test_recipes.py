"""Runs the blocks of docs/recipes.md, and checks the manual's links."""

import os
import re

import pytest
from rigs import PREFIX, PROJECT, PYTHON, packs_in

APP = "import jitstash; jitstash.Cache('lib').get_or_compute(b'k', lambda: b'v')"
RECIPES = {
    section.splitlines()[0]: re.findall(r"```(sh|python)\n(.*?)```", section, re.DOTALL)
    for section in (PROJECT / "docs/recipes.md").read_text().split("\n## ")[1:]
}


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_works(site, request, title):
    site.write("app.py", APP)
    env = {
        "PATH": f"{PREFIX}/bin:{os.environ['PATH']}",
        "SCRATCH": site.root / "scratch",
        "PIPELINE": site.root / "pipeline",
        "JITSTASH_PATH": "",
    }
    for language, block in RECIPES[title]:
        if language == "python":
            output = site.call(PYTHON, "-c", block + APP, env=env).stderr
        elif "#SBATCH" in block:
            site.write("job.sh", block)
            submit = "sbatch -Q -o job.out job.sh; while squeue -h | grep -q .; do sleep 0.2; done"
            request.getfixturevalue("in_slurm")(submit, env=env)
            output = (site.app / "job.out").read_text()
        else:
            output = site.call("bash", "-ec", block, env=env).stderr
        assert [line for line in output.splitlines() if not line.endswith(" s saved")] == []
    assert packs_in(site.root / "scratch") or packs_in(site.app)


def test_the_manuals_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in (*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links {file}"
            assert not anchor or anchor in anchors(target), f"{page.name} links {file}#{anchor}"
