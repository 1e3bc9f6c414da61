"""Shares the modules of PyTensor's C back end.

Each process gets a compiledir of its own, so its lock holds up nobody. PyTensor still writes the C
each time, since its own keys rest on version numbers that an Op's author must remember to raise.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from .._attach import after_import, guarded
from .builds import commands, place
from .common import patching


def attach() -> None:
    after_import("pytensor.configparser", _patch_settings)
    after_import("pytensor.link.c.cmodule", _patch)


def _patch_settings() -> None:
    parser = sys.modules["pytensor.configparser"].PyTensorConfigParser
    patching.expect(parser, "add", "self name ...")
    patching.replace(patching.around(parser, "add", _add_setting))


def _add_setting(
    stock: Callable[..., None], self: Any, name: str, *more: Any, **named: Any
) -> None:
    """After enable() in a program that has imported PyTensor, the directory is fixed already."""
    if name == "base_compiledir":
        with guarded("pytensor"):
            if not _is_named(self) and (ours := place.directory_for("pytensor")):
                self._flags_dict[name] = ours
    stock(self, name, *more, **named)


def _is_named(config: Any) -> bool:
    for name in ("base_compiledir", "compiledir"):
        try:
            config.fetch_val_for_key(name)
        except KeyError:
            continue
        return True
    return False


def _patch() -> None:
    cmodule = sys.modules["pytensor.link.c.cmodule"]
    patching.expect(cmodule, "output_subprocess_Popen", "command ...")
    patching.replace(patching.around(cmodule, "output_subprocess_Popen", _run))


def _run(stock: Callable[..., Any], command: list[str], **named: Any) -> Any:
    """Return the output, the errors and the status of the command."""
    output = command[command.index("-o") + 1] if "-o" in command[:-1] and not named else "/"
    if (ours := place.holding(output)) is None:
        return stock(command, **named)

    def build() -> Any:
        result = stock(command)
        if result[2] != 0 and os.path.exists(output):
            os.remove(output)
        return result

    # Each module has a directory with a random name.
    ours = ours._replace(path=os.path.dirname(output))
    label = "module" if len(name := os.path.basename(output)) > 32 else name.partition(".")[0]
    return commands.run(ours, label, lambda: [command], build) or (b"", b"", 0)
