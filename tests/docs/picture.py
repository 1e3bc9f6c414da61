"""Makes docs/stats.png: the page of `jitstash stats --html` after some real jobs of a group."""

import subprocess
import sys
import tempfile

from PIL import Image, ImageChops
from rigs import PROJECT, programs_of
from sandbox import Sandbox, why_not

SETTINGS = "JITSTASH_PATH=/projects/lab/cache JITSTASH_TRUST=group:lab JITSTASH_CACHE=all"
PROGRAMS = {"a": "app.py", "j": "jax_step.py", "s": "stencil.py"}
JOBS = "a a j a s j a s e a a j s a j a"  # At "e", the program is edited.
MARGIN = 24


def make_page(sandbox):
    def run(user, node, command):
        status, output = sandbox.run(user, node, f"export {SETTINGS}; {command}")
        assert status == 0, output

    sandbox.give("jax_step.py", (programs_of("jax") / "jax_step.py").read_text())
    run("alice", "login", "jitstash init /projects/lab/cache --group lab")
    for number, job in enumerate(JOBS.split()):
        if job == "e":
            sandbox.give("app.py", (PROJECT / "examples/app.py").read_text().replace("0.25", "0.1"))
        else:
            user = "bob" if number % 3 == 1 else "alice"
            run(user, f"node{number}", f"jitstash run -- python {PROGRAMS[job]}")
    run("alice", "login", "jitstash stats --all-users --html stats.html")
    return sandbox.root / "home/alice/stats.html"


def render(page, directory):
    shot = f"{directory}/shot.png"
    options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,3000"]
    subprocess.run(
        ["unshare", "--net", "chromium", *options, f"--screenshot={shot}", page.as_uri()],
        env={"HOME": directory, "PATH": "/usr/bin:/bin"},
        capture_output=True,
        check=True,
    )
    image = Image.open(shot).convert("RGB")
    bottom = ImageChops.invert(image).getbbox()[3]
    return image.crop((0, 0, image.width, bottom + MARGIN)).quantize(64, Image.Quantize.FASTOCTREE)


if __name__ == "__main__":
    if reason := why_not():
        sys.exit(reason)
    with tempfile.TemporaryDirectory() as directory:
        picture = render(make_page(Sandbox(directory)), directory)
        picture.save(PROJECT / "docs/stats.png", optimize=True)
