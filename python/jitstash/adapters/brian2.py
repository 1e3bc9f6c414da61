"""Shares the Cython modules of Brian2's runtime mode, and its trials of compiler flags."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._attach import after_import, guarded, is_users_directory
from .builds import commands, cython_translations, place, setuptools_builds
from .common import patching

_MANAGER = "brian2.codegen.runtime.cython_rt.extension_manager"
_PREFERENCES = "brian2.codegen.cpp_prefs"


def attach() -> None:
    after_import(_MANAGER, _patch_manager)
    after_import(_PREFERENCES, _patch_trials)


def _patch_manager() -> None:
    patching.replace(patching.around(sys.modules[_MANAGER], "get_cython_cache_dir", _cache_dir))
    cython_translations.share()


def _directory() -> str | None:
    """Return ours, unless the user has named one."""
    with guarded("brian2"):
        named = sys.modules["brian2.core.preferences"].prefs.get("codegen.runtime.cython.cache_dir")
        if named is None and not is_users_directory(os.environ.get("CYTHON_CACHE_DIR")):
            return place.directory_for("brian2")
    return None


def _cache_dir(stock: Callable[[], Any]) -> Any:
    return _directory() or stock()


def _patch_trials() -> None:
    preferences = sys.modules[_PREFERENCES]
    patching.expect(preferences, "_determine_flag_compatibility", "compiler flagname")
    patching.replace(patching.around(preferences, "_determine_flag_compatibility", _try_flag))


def _try_flag(stock: Callable[..., bool], compiler: Any, flagname: str) -> bool:
    """A flag works if an empty program compiles with it. Brian2 reports one that does not."""
    with contextlib.suppress(Exception):
        if ours := place.holding(_directory() or "/"):
            source = Path(ours.path, "flag_test.cpp")
            source.write_text("int main() { return 0; }\n")
            build = functools.partial(
                compiler.compile, [str(source)], output_dir=ours.path, extra_postargs=[flagname]
            )
            found = functools.partial(setuptools_builds.commands_of, compiler, build)
            # An exception that left std_silent() would print the compiler's errors.
            with sys.modules["brian2.utils.logger"].std_silent(), contextlib.suppress(Exception):
                commands.run(ours, f"trial of {flagname}", found, build)
                return True
    return stock(compiler, flagname)
