"""Parses faults, and writes the file from which a node's simfs reads them."""

import argparse
import os
import re
from dataclasses import dataclass

from job import AREAS

SYNTAX = "KIND[:AREA][@NODE]"
KINDS = ("erofs", "eio", "eio-data", "quota", "quota-close", "quota-files", "no-lock", "hang")


@dataclass(frozen=True)
class Fault:
    kind: str
    area: str
    host: str | None


def parse_fault(text):
    match = re.fullmatch(r"([a-z-]+)(?::(\w+))?(?:@(\d+))?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not {SYNTAX}")
    kind, area, node = match.groups()
    if kind not in KINDS:
        raise argparse.ArgumentTypeError(f"no fault {kind!r}; choose from {', '.join(KINDS)}")
    if area and area not in AREAS:
        raise argparse.ArgumentTypeError(f"no area {area!r}; choose from {', '.join(AREAS)}")
    return Fault(kind, area or "*", node and f"node{int(node)}")


def write_faults(node_directory, faults):
    own = [fault for fault in faults if fault.host in (None, node_directory.name)]
    temporary = node_directory / f"faults.{os.getpid()}"
    temporary.write_text("".join(f"{fault.kind} {fault.area}\n" for fault in own))
    temporary.replace(node_directory / "faults")
