"""Fails if a test was skipped for a reason that is not listed.

Usage: check_skips.py LIST REPORT.xml... The reports are pytest's and CTest's, in JUnit's format.
"""

import sys
from pathlib import Path
from xml.etree import ElementTree


def problems_in(report, allowed):
    tests = [*ElementTree.parse(report).iter("testcase")]
    if not tests:
        yield "it has no test"
    for test in tests:
        skipped = test.find("skipped")
        if skipped is None and test.get("status") != "disabled":
            continue
        # pytest gives the reason as the message, and GoogleTest prints it.
        message = "disabled" if skipped is None else skipped.get("message", "")
        reason = f"{message} {test.findtext('system-out', '')}".strip()
        if not any(part in reason for part in allowed):
            yield f"{test.get('name')} was skipped: {reason}"


def main(listing, *reports):
    lines = (line.strip() for line in Path(listing).read_text().splitlines())
    allowed = [line for line in lines if line and not line.startswith("#")]
    problems = [f"{report}: {one}" for report in reports for one in problems_in(report, allowed)]
    if problems:
        fix = f"Give these tests what they need, or add their reasons to {listing}."
        sys.exit("\n".join([*problems, fix]))


if __name__ == "__main__":
    main(*sys.argv[1:])
