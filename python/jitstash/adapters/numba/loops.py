"""Caches the loops that Numba builds around a ufunc's kernel. Its own cache has only a gufunc's."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Callable
from typing import Any

from numba.core.compiler_lock import global_compiler_lock
from numba.np.ufunc import wrappers

from . import history, payload
from .attempt import Attempt, Entry
from .errors import Uncacheable


class _LoopAttempt(Attempt):
    """Caches the loop around a ufunc's kernel. It holds a copy of the kernel, by its symbol."""

    def __init__(self, cache: object, library: Any, symbol: str, layout: object) -> None:
        super().__init__(cache)
        self._kernel: Entry | None = getattr(library, "_jitstash_entry", None)
        self._symbol, self._layout = symbol, layout
        self.loop_symbol = ""  # That of a gufunc's loop follows from the layout instead.

    def _load(self) -> Any:
        if (kernel := self._kernel) is None:
            return None
        self._label = f"loop of {kernel.label}"
        # Symbols differ between compiles. With the symbol in the first key, every node of a cold
        # job would have an entry of its own to publish.
        for symbol in ("", self._symbol):
            layout = ascii((self._layout, symbol)).encode()
            if (found := self._peek(hashlib.sha256(kernel.digest + layout).digest())) is None:
                break
            kernel_symbol, self.loop_symbol, code = pickle.loads(found)
            if kernel_symbol == self._symbol:
                library = payload.loads(code, kernel.objects).load(kernel.objects)
                self._store.count_hit(self._digest)
                self._tag(library, kernel)
                return library
        return None

    def _pack(self, result: Any) -> tuple[bytes, Entry]:
        if (kernel := self._kernel) is None:
            raise Uncacheable("its kernel has no entry")
        code = payload.dumps(payload.StoredLibrary.of(result, kernel.objects), kernel.objects)
        self._tag(result, kernel)
        return pickle.dumps((self._symbol, self.loop_symbol, code)), kernel

    def _tag(self, library: Any, kernel: Entry) -> None:
        """Let a parallel loop around this one have an entry in turn."""
        library._jitstash_entry = kernel._replace(digest=self._digest, label=self._label)


def _load_or_build(inner: Any, layout: object, build: Callable[[], Any]) -> Any:
    """Return the library, environment and symbol of a loop around the function `inner`."""
    if not hasattr(inner.library, "_jitstash_entry"):
        return build()
    attempt = _LoopAttempt(None, inner.library, inner.name, layout)
    with global_compiler_lock, attempt:
        if (library := attempt.load()) is not None:
            return wrappers._wrapper_info(library, inner.env, attempt.loop_symbol)
        built = build()
        attempt.loop_symbol = built.name
        built.library.enable_object_caching()
        built.library.finalize()
        attempt.save(built.library)
        return built


# Each of the functions below wraps the function of Numba's that it is named for.


def build(original: Any, self: Any) -> Any:
    """Two gufuncs can share a kernel's entry, and so its symbol. Their loops must not share one."""
    if self.is_parfors:
        return original(self)
    layout = hashlib.sha256(ascii((self.sin, self.sout)).encode()).hexdigest()[:16]
    name = f"__gufunc__.{self.fndesc.mangled_name}.{layout}"
    attempt = _LoopAttempt(self.cache, self.library, self.fndesc.mangled_name, layout)
    with global_compiler_lock, attempt:
        return wrappers._wrapper_info(self._compile_wrapper(name), self.env, name)


def build_ufunc_wrapper(
    original: Any, library: Any, context: Any, fname: str, signature: Any, objmode: bool, cres: Any
) -> Any:
    return _load_or_build(
        wrappers._wrapper_info(library, cres.environment, fname),
        history.signature_text([signature]),
        lambda: original(library, context, fname, signature, objmode, cres),
    )


def build_gufunc_kernel(
    original: Any, library: Any, ctx: Any, info: Any, sig: Any, inner_ndim: int
) -> Any:
    layout = ("parallel", history.signature_text([sig]), inner_ndim)
    return _load_or_build(info, layout, lambda: original(library, ctx, info, sig, inner_ndim))
