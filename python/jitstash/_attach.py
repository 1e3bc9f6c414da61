"""Attaches each framework's adapter when the framework is imported."""

from __future__ import annotations

import importlib
import os
import sys

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# _hook/sitecustomize.py repeats these names, so that other programs load nothing more of ours.
FRAMEWORKS = ("numba",)


class _AttachingLoader:
    """Stands in for a framework's loader until the framework runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        usable = _redirect()
        self._loader.exec_module(module)
        if usable:
            _attach(self._spec.name)


class _Finder:
    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Other import hooks delegate in the same way, and so come back here.
        if name not in FRAMEWORKS or name in self._asking:
            return None
        self._asking.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._asking.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _AttachingLoader(spec)  # type: ignore[assignment]
        return spec


finder = _Finder()


def attach_all() -> None:
    """Attach to the frameworks that are imported, and later to the others."""
    if finder not in sys.meta_path:
        sys.meta_path.insert(0, finder)
    if _redirect():
        # Numba reads its variables at import, and keeps its own cache if the adapter fails.
        if config := sys.modules.get("numba.core.config"):
            vars(config)["CACHE_DIR"] = os.environ.get("NUMBA_CACHE_DIR", "")
        for name in FRAMEWORKS:
            if sys.modules.get(name) is not None:
                _attach(name)


def publish_for_workers() -> None:
    """Publish what is on the node, though this process may never have used the cache itself."""
    try:
        _core.cache_mode()  # Opens the node directory.
    except ValueError:
        return  # A worker that needed the cache has already said what is wrong.
    _core.finish()


def _warn(topic: str, message: str) -> None:
    _core.warn(topic, message.encode(errors="backslashreplace"))


def _redirect() -> bool:
    """Set the frameworks' variables afresh: the launcher may be on another node."""
    try:
        os.environ.update(_core.node_variables())
    except ValueError as error:
        _warn("settings", f"{error}. This program runs without jitstash.")
        return False
    return True


def _attach(name: str) -> None:
    try:
        importlib.import_module(f"{__package__}.adapters.{name}").attach()
    except Exception as error:
        version = getattr(sys.modules.get(name), "__version__", "of unknown version")
        _warn(
            f"adapter {name}",
            f"cannot attach to {name} {version} ({type(error).__name__}: {error}); its kernels "
            "are not shared. Upgrade jitstash, or use a version that its documentation lists.",
        )
