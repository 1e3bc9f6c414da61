"""Shares the modules that FFCx compiles for DOLFINx.

FFCx still writes the C each time, since its own signature of a form leaves out some of what shapes
it. Each node builds for itself what it lacks, so no rank needs a file of another's.
"""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from .._attach import after_import, guarded
from .builds import place, setuptools_builds
from .common import patching


def attach() -> None:
    after_import("ffcx.codegeneration.jit", _patch)


def _patch() -> None:
    jit: Any = sys.modules["ffcx.codegeneration.jit"]
    names = ("compile_forms", "compile_expressions")
    signatures = {name: patching.signature_with(getattr(jit, name), "cache_dir") for name in names}
    patching.replace(
        *(patching.around(jit, n, functools.partial(_compile, signatures[n])) for n in names),
        patching.around(sys.modules["ufl.algorithms"], "sort_elements", _sort_elements),
    )
    setuptools_builds.share()
    # The tables of a form are those of its elements. An expression's follow from the user's points.
    setuptools_builds.holds_data["libffcx_forms"] = False
    for name in ("libffcx_forms", "libffcx_expressions"):
        setuptools_builds.sorters[name] = _sort_comments


def _sort_elements(stock: Callable[[Any], Any], elements: Any) -> Any:
    """FFCx numbers its tables in the order of a set, which differs in each process."""
    return stock(sorted(elements, key=repr) if isinstance(elements, set) else elements)


def _sort_comments(source: bytes) -> bytes:
    """FFCx prints these lists from sets too."""
    pattern = rb"(?m)^( *// (?:In|Out)puts: )([\w, ]*)$"
    return re.sub(pattern, lambda line: line[1] + b", ".join(sorted(line[2].split(b", "))), source)


def _compile(
    signature: inspect.Signature, stock: Callable[..., Any], *arguments: Any, **named: Any
) -> Any:
    call = signature.bind(*arguments, **named)
    with guarded("ffcx"):
        if _is_default(call.arguments.get("cache_dir")):
            ours = place.directory_for("ffcx", sys.modules["ffcx"].__version__)
            call.arguments["cache_dir"] = ours or call.arguments["cache_dir"]
    return stock(*call.args, **call.kwargs)


def _is_default(directory: Any) -> bool:
    """Tell whether it is the one that DOLFINx passes if the program names none."""
    parents = filter(None, ("~/.cache", os.environ.get("XDG_CACHE_HOME")))
    defaults = [os.path.abspath(os.path.expanduser(f"{parent}/fenics")) for parent in parents]
    return directory is not None and os.path.abspath(os.path.expanduser(directory)) in defaults
