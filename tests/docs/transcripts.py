"""Runs the examples of the manual's pages, and writes their output into them.

Usage: transcripts.py [PAGE...]. CONTRIBUTING.md says how to write an example.
"""

import re
import sys
import tempfile
from pathlib import Path

from rigs import PROJECT
from sandbox import Sandbox, why_not

PAGES = [
    page
    for page in (PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md")))
    if "```console" in page.read_text()
]
COMMAND = re.compile(r"^(\w+)@(\w+)\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
_PIECE = re.compile(
    r"^```console\n(?P<shown>.*?)^```$"
    r"|^```\w+ file=(?P<name>\S+)\n(?P<content>.*?)^```$"
    r"|^<!-- unseen\n(?P<unseen>.*?)^-->$",
    re.MULTILINE | re.DOTALL,
)
# Each of these differs from run to run, or from machine to machine.
_VARYING = {
    r"(?<=FOUND BY python3).*\n(  .*\n)+": "PACKAGES\n",
    r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d)?|\d\d:\d\d:\d\d(\.\d+)?": "DATE",
    r"\b\d+(\.\d+)? (s|ms|min)\b": "TIME",
    r'("seconds\w*": )[\d.e-]+': r"\1TIME",
    r"\b\d+(\.\d+)? (B|[KMGT]iB)\b": "SIZE",
    r"\b[0-9a-f]{8,}\b|(?<=\w\[)\d+(?=\])": "ID",
    r"\b\d+\.\d+\.\d+\w*|(?<=python)3\.\d+": "VERSION",
    r"\b(ext4|xfs|btrfs|zfs|f2fs|overlay\w*|tmpfs)\b": "FILE-SYSTEM",
    r" +": " ",  # Columns are as wide as their values.
}


def masked(text):
    for pattern, name in _VARYING.items():
        text = re.sub(pattern, name, text)
    # Some tables are sorted by a time.
    rows_with_times = re.compile(r"(^ .*TIME.*\n)+", re.MULTILINE)
    return rows_with_times.sub(lambda rows: "".join(sorted(rows[0].splitlines(True))), text)


def refreshed(text, sandbox):
    """Return a page's text with the output that its commands give now."""

    def transcript(block):
        assert COMMAND.match(block), f"this block does not begin with USER@NODE$:\n{block}"
        lines = ""
        for command in COMMAND.finditer(block):
            status, output = sandbox.run(*command.groups())
            lines += command[0] + "".join(f"{line.rstrip()}\n" for line in output.splitlines())
            lines += f"[exit status {status}]\n" if status else ""
        return lines

    def replace(piece):
        if piece["name"]:
            sandbox.give(piece["name"], piece["content"])
        elif piece["unseen"]:
            lines = transcript(piece["unseen"])
            assert "[exit status" not in lines, lines
        else:
            return f"```console\n{transcript(piece['shown'])}```"
        return piece[0]

    return _PIECE.sub(replace, text)


def main():
    if reason := why_not():
        sys.exit(reason)
    for page in map(Path, sys.argv[1:] or PAGES):
        print(page.name, flush=True)
        with tempfile.TemporaryDirectory() as directory:
            page.write_text(refreshed(page.read_text(), Sandbox(directory)))


if __name__ == "__main__":
    main()
