"""Shares the entries of AOTAutograd's cache and of Inductor's graph cache.

One key of theirs has several values, told apart by guards on dynamic shapes. These lie in numbered
slots. A lookup offers each to PyTorch, which checks the guards, and a compile takes the first free
one. If two nodes fill one slot, the loser is compiled once more and then takes the next.
"""

from __future__ import annotations

import collections
import contextvars
import dataclasses
import functools
import inspect
import itertools
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from ..._attach import guarded, is_users_directory
from ..common import hardware, patching
from ..common.privacy import SMALL_TABLES
from ..common.recent import Recent
from ..common.store import Store, fetch, key_of
from . import build, inherited_directory, sharing

_MOST_SLOTS = 64
_DIRECTORY = "TORCHINDUCTOR_CACHE_DIR"


class _Entry(NamedTuple):
    guards: str
    vectors: str  # Its C++ code, if it has any, needs this instruction set.
    content: bytes


@dataclasses.dataclass
class _Graph:
    sharing: sharing.Sharing
    label: str
    notes: dict[str, object]


_graphs = Recent[str, _Graph](1024)  # The keys are PyTorch's.
# Loading an autograd entry looks up the graphs that it names, under the rule of that entry.
_rule: contextvars.ContextVar[sharing.Sharing | None] = contextvars.ContextVar("rule", default=None)
_saving: contextvars.ContextVar[Any] = contextvars.ContextVar("saving", default=None)


def share_inductor_graphs(codecache: Any) -> None:
    stock_key = patching.expect(
        codecache, "compiled_fx_graph_hash", "gm example_inputs fx_kwargs ..."
    )
    stock_save = patching.expect(codecache.FxGraphCache, "_save_graph", "key compiled_graph ...")
    patching.replace(
        *_replacements(codecache.FxGraphCache, lambda graph: graph._time_taken_ns or 0),
        (codecache.FxGraphCache, "_save_graph", staticmethod(_marking_saves(stock_save))),
        (codecache, "compiled_fx_graph_hash", _describing(stock_key, autograd=False)),
    )


def share_autograd_graphs(autograd_cache: Any) -> None:
    cache = autograd_cache.AOTAutogradCache
    stock_key = autograd_cache.autograd_cache_key
    stock_save = patching.expect(cache, "save", "key entry ...")
    patching.replace(
        *_replacements(cache, lambda entry: 0),  # Its times are those of the graphs that it names.
        (cache, "save", staticmethod(_marking_saves(stock_save))),
        (autograd_cache, "autograd_cache_key", _describing(stock_key, autograd=True)),
    )


def _replacements(cache: Any, nanoseconds: Callable[[Any], int]) -> list[patching.Patch]:
    stock_candidates, stock_write = cache.iterate_over_candidates, cache._write_to_local_cache
    # Versions that have this method give a candidate three parts.
    patching.expect(cache, "_record_result", "key local_hit ...")
    # What load_cache_artifacts() has brought serves this process alone.
    brought: dict[str, list[bytes]] = collections.defaultdict(list)

    def candidates(local: bool, remote_cache: Any, key: str) -> Iterator[Any]:
        if not (store := build.store()):
            return
        yield from stock_candidates(local and _uses_directory(), remote_cache, key)
        with guarded("torch"):
            for content in (
                itertools.chain(brought.get(key, ()), _load(store, key)) if local else ()
            ):
                if _uses_directory():
                    stock_write(key, content)
                yield pickle.loads(content), content, True

    def write(key: str, content: bytes) -> None:
        if _uses_directory():
            stock_write(key, content)
        if (saved := _saving.get()) is None:
            brought[key].append(content)
            return
        with guarded("torch"):
            if (store := build.store()) and (graph := _graphs.get(key)):
                entry = _Entry(saved.guards_expr or "", _vectors_of(content), content)
                _save(store, key, graph, entry, saved, nanoseconds(saved) / 1e9)

    return [
        (cache, "iterate_over_candidates", staticmethod(candidates)),
        (cache, "_write_to_local_cache", staticmethod(write)),
    ]


def _uses_directory() -> bool:
    """Tell whether Inductor also keeps graphs in its directory, which the user has then chosen.

    A graph that is not shared has a key that never recurs. It goes there only if the program has
    set the variable as it runs, since it may then note the key and look it up, as vLLM does.
    """
    directory, rule = os.environ.get(_DIRECTORY), _rule.get()
    is_never_read = rule is not None and bool(rule.why_not) and directory == inherited_directory
    return is_users_directory(directory) and not is_never_read


def _marking_saves(stock_save: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock_save)
    def save(*arguments: Any, **named: Any) -> Any:
        token = _saving.set(inspect.signature(stock_save).bind(*arguments, **named).args[1])
        try:
            return stock_save(*arguments, **named)
        finally:
            _saving.reset(token)

    return save


def _describing(stock_key: Callable[..., Any], *, autograd: bool) -> Callable[..., Any]:
    @functools.wraps(stock_key)
    def make_key(*arguments: Any, **named: Any) -> Any:
        key, parts = stock_key(*arguments, **named)
        stock, key = key, _completed(key, os.urandom(16))
        _rule.set(None)
        with guarded("torch"):
            module, inputs, options, *_ = (
                inspect.signature(stock_key).bind(*arguments, **named).args
            )
            module = getattr(module, "gm", module)
            stage = "autograd" if autograd else "forward"
            stage = "backward" if not autograd and options.get("is_backward") else stage
            rule = sharing.Sharing(module, inputs, autograd=autograd)
            # PyTorch's own directory, artifacts and servers then go by the whole key too.
            key = key if rule.why_not else _completed(stock, rule.left_out)
            _graphs[key] = _Graph(
                rule, f"{_traced_name()} ({stage})", _notes(module, inputs, parts)
            )
            _rule.set(rule)
        return key, parts

    return make_key


def _completed(key: str, left_out: object) -> str:
    """AOTAutograd's entries are pickles with code objects, so the version names Python's too."""
    return key[0] + key_of(key, left_out, hardware.cpu(), build.version()).decode()[: len(key) - 1]


def _traced_name() -> str:
    context = torch._guards.TracingContext.try_get()
    codes = list(getattr(context, "traced_code", ()))
    own = os.path.dirname(torch.__file__) + os.sep
    # A built-in module is traced through a wrapper, and so comes second.
    code = next((c for c in codes if not c.co_filename.startswith(own)), [None, *codes[:2]][-1])
    return str(getattr(code, "co_qualname", code.co_name)) if code else "graph"


def _notes(module: Any, inputs: Sequence[Any], parts: list[str]) -> dict[str, object]:
    names = (part.partition(":")[0] for part in parts)  # Each begins with its value's hash.
    tensors = (value for value in inputs if isinstance(value, torch.Tensor))
    return {
        "source": key_of(module.code),
        "shapes": key_of([(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors]),
        "options": key_of([name for name in names if "config" in name], sharing.switches()),
        "threads": torch.get_num_threads(),
        "cpu": hardware.cpu(),
        "gpu": hardware.gpus(),
        "version": build.version(),
    }


def _vectors() -> str:
    """Inductor's key lacks it, and a loop that steps by 8 is wrong when built for 16."""
    return str(torch._inductor.cpu_vec_isa.pick_vec_isa())


def _vectors_of(content: bytes) -> str:
    has_cpp = b"async_compile.cpp" in content or b"CppWrapperCodeCache.load" in content
    return _vectors() if has_cpp else ""


def _slots(key: str, audience: str) -> Iterator[bytes]:
    stem = key_of("graph", key, audience)
    return (b"%s %d" % (stem, slot) for slot in range(_MOST_SLOTS))


def _load(store: Store, key: str) -> Iterator[bytes]:
    if (rule := _rule.get()) is None or rule.why_not:
        return
    lockstep = rule.lockstep
    for audience in sharing.audiences():
        for slot in _slots(key, audience):
            if (found := fetch(store, slot, lockstep=lockstep)) is None:
                break
            entry = _Entry(*pickle.loads(found))
            # Guards could pass on one rank and fail on another.
            if not (lockstep and entry.guards) and (
                not entry.vectors or entry.vectors == _vectors()
            ):
                yield entry.content


def _save(store: Store, key: str, graph: _Graph, entry: _Entry, saved: Any, seconds: float) -> None:
    if graph.sharing.why_not:
        store.decline(b"", graph.sharing.why_not, graph.label, seconds)
        return
    constants = (getattr(saved, "constants", None) or {}).values()
    size = max(graph.sharing.literal_bytes, sum(tensor.nbytes for tensor in constants))
    reach = build.reach(holds_data=size > SMALL_TABLES)
    for slot in _slots(key, graph.sharing.audience):
        found = store.get(slot)
        if found is None or pickle.loads(found)[:2] == entry[:2]:
            notes = graph.notes | {"guards": entry.guards, "rank": graph.sharing.audience}
            value = pickle.dumps(tuple(entry), 4)
            store.put(slot, value, graph.label, seconds, notes=notes, reach=reach)
            return
    store.decline(b"", f"it has {_MOST_SLOTS} variants already", graph.label, seconds)
