"""Prepares the cache for each framework, and attaches its adapter, when it is imported.

An adapter is the module `adapters.<framework>`. Its `attach()` runs once: just before the
framework's own code, or in `enable()` if that has run already. So it imports nothing of the
framework, and asks to be called later with `after_import` or `around_import`.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import sys

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    _Context = Callable[[], contextlib.AbstractContextManager[object]]

# The build fills these in from src/config/frameworks.
_ADAPTED_MODULES = "@ADAPTED_MODULES@"
_WATCHED_MODULES = "@WATCHED_MODULES@"
_SITE_MODULES = "_JITSTASH_MODULES"  # This variable lists those of the site's own declarations.

HOOK_DIRECTORY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_hook")

_attached: set[str] = set()
_variants: dict[str, str] = {}
_waiting: dict[str, list[_Context]] = {}
_for_submodules: dict[str, Callable[[ModuleType], contextlib.AbstractContextManager[object]]] = {}
stores: dict[str, Any] = {}  # See adapters.common.store. They hold for the present settings.


def after_import(module: str, patch: Callable[[], object], guard: attaching | None = None) -> None:
    """Call `patch` as soon as the module has run, or now if it has.

    If `patch` raises, the `guard` warns the user and the framework keeps its own cache. So `patch`
    looks up all that it needs before it changes anything.
    """

    def run() -> None:
        with guard or attaching(module.partition(".")[0]):
            patch()

    @contextlib.contextmanager
    def then_run() -> Iterator[None]:
        yield
        run()

    if not is_imported(module):
        around_import(module, then_run)
    else:
        run()


def around_import(module: str, context: _Context) -> None:
    """Run the module's code, if it is yet to run, within `context()`, which must not raise."""
    if not is_imported(module):
        _install_finder()
        _waiting.setdefault(module, []).append(context)


def after_submodules(package: str, visit: Callable[[ModuleType], object]) -> None:
    """Call `visit`, which must not raise, with each module of the package that runs from now on."""

    @contextlib.contextmanager
    def then_visit(module: ModuleType) -> Iterator[None]:
        yield
        visit(module)

    around_submodules(package, then_visit)


def around_submodules(
    package: str, context: Callable[[ModuleType], contextlib.AbstractContextManager[object]]
) -> None:
    """Run each further module of the package within `context(module)`, which must not raise."""
    _install_finder()
    _for_submodules[package] = context


def is_imported(module: str) -> bool:
    return sys.modules.get(module) is not None and module not in _waiting


def stage(framework: str, variant: str) -> dict[str, str]:
    """Fill a declared directory for files whose names leave out `variant`, and point at it.

    Return the variable that was set. There is none if the user chose a directory.
    """
    _variants[framework] = variant
    with guarded(framework):
        variables = _core.stage(framework, variant)
        os.environ.update(variables)
        return variables
    return {}


def restore_directories(framework: str) -> None:
    """Make the frameworks' directories again, if the node directory was deleted."""
    with guarded(framework):
        _core.restore_directories()


def attach_all() -> None:
    """Take up the settings, for the frameworks that are imported and later for the others."""
    _install_finder()
    stores.clear()
    if _redirect():
        for name in _frameworks():
            if is_imported(name):
                _prepare(name)


def publish_for_workers() -> None:
    """Publish what is on the node, though this process may never have used the cache itself."""
    # A worker that needed the cache has already said what is wrong with a setting.
    with guarded("the workers"), contextlib.suppress(ValueError):
        _core.cache_mode()  # This opens the node directory.
        _core.finish()


def is_users_directory(path: str | os.PathLike[str] | None) -> bool:
    """Tell whether the user chose this directory for a framework, and not jitstash."""
    with guarded("a framework"):
        return bool(path) and not _core.is_in_node_directory(os.fsencode(path or ""))
    return True


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def warn(topic: str, message: str, *, hides_compiles: bool = False) -> None:
    """Print the message once for each topic, node and job.

    A problem `hides_compiles` if the report may lack some. `--on-miss fail` then fails.
    """
    with contextlib.suppress(Exception):
        _core.warn(topic, encode(message), hides_compiles)


class guarded:
    """The one guard around an adapter's own work. A failure becomes a warning, and a compile."""

    _hides_compiles = True

    def __init__(self, framework: str) -> None:
        self._framework = framework

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        message = self._message(f"{type(error).__name__}: {error}")
        warn(f"failure {self._framework}", message, hides_compiles=self._hides_compiles)
        return True

    def _message(self, cause: str) -> str:
        return (
            f"cannot cache some of {self._framework}'s code ({cause}); it is compiled instead. If "
            "this persists, upgrade jitstash."
        )


class attaching(guarded):
    """The same guard while an adapter patches its framework. `effect` is what a failure costs."""

    def __init__(
        self,
        framework: str,
        effect: str = "its kernels are not shared",
        *,
        hides_compiles: bool = True,
    ) -> None:
        super().__init__(framework)
        self._effect, self._hides_compiles = effect, hides_compiles

    def _message(self, cause: str) -> str:
        version = getattr(sys.modules.get(self._framework), "__version__", "of unknown version")
        return (
            f"cannot attach to {self._framework} {version} ({cause}); {self._effect}. Upgrade "
            "jitstash, or use a version that its documentation lists."
        )


class _AttachingLoader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        name = self._spec.name
        module.__loader__ = self._spec.loader = self._loader
        _waiting.setdefault(name, [])  # It is in sys.modules, but has not run.
        if name in _frameworks() and _redirect():
            _prepare(name)
        with contextlib.ExitStack() as contexts:
            if around := _for_submodules.get(name.partition(".")[0]):
                contexts.enter_context(around(module))
            for context in reversed(_waiting[name]):
                contexts.enter_context(context())
            self._loader.exec_module(module)
            _waiting.pop(name, None)  # This comes last, since a failed import can be tried again.


class _Finder:
    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Other import hooks delegate in the same way, and so come back here.
        is_watched = name in _waiting or name.partition(".")[0] in _for_submodules
        if name in self._asking or not (is_watched or name in _frameworks()):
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


def _install_finder() -> None:
    if finder not in sys.meta_path:
        sys.meta_path.insert(0, finder)


def _frameworks() -> list[str]:
    return f"{_WATCHED_MODULES} {os.environ.get(_SITE_MODULES, '')}".split()


def _redirect() -> bool:
    """Set the frameworks' variables afresh: the launcher may be on another node."""
    try:
        variables = _core.node_variables()
        for framework, variant in _variants.items():
            variables |= _core.stage(framework, variant)
        os.environ.update(variables)
        for name in [name for name, value in variables.items() if not value]:
            del os.environ[name]
    except Exception as error:
        warn("settings", f"{error}. This program runs without jitstash.", hides_compiles=True)
        return False
    return True


def _prepare(name: str) -> None:
    with guarded(name):
        os.environ.update(_core.stage_for_module(name))
    if name in _ADAPTED_MODULES.split() and name not in _attached:
        _attached.add(name)
        with attaching(name):
            importlib.import_module(f"{__package__}.adapters.{name.lower()}").attach()
