"""Shares Inductor's autotuning results."""

from __future__ import annotations

import functools
import json
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._attach import guarded
from ..common import hardware, patching
from ..common.store import key_of
from . import build, extensions

_BEST_CONFIG = ".best_config"


def share_best_configs(autotune_cache: Any) -> None:
    """Share each Triton kernel's fastest launch configuration. Its source names its file."""
    older = getattr(autotune_cache, "_LocalAutotuneCacheBackend", None)
    backend = older or autotune_cache.LocalCacheBackend
    stock_get, stock_put = backend._get, backend._put

    def key_for(path: str, refined: bool) -> bytes:
        return key_of("best config", os.path.basename(path), refined, hardware.gpus())

    def get(self: Any, key: str) -> Any:
        found = stock_get(self, key)
        with guarded("torch"):
            if found is None and key.endswith(_BEST_CONFIG) and (store := build.store()):
                # Coordinate descent replaces the first result, and an entry never changes.
                return store.get(key_for(key, True)) or store.get(key_for(key, False))
        return found

    def put(self: Any, key: str, data: bytes) -> None:
        stock_put(self, key, data)
        with guarded("torch"):
            if key.endswith(_BEST_CONFIG) and (store := build.store()):
                result = json.loads(data)
                label = f"Triton kernel {os.path.basename(key)[:8]} (autotuning)"
                seconds = result.get("time_taken_ms", 0) / 1e3
                refined = bool(result.get("found_by_coordesc"))
                store.put(
                    key_for(key, refined),
                    data,
                    label,
                    seconds,
                    notes={"gpu": hardware.gpus()},
                    reach=build.reach(),
                )

    patching.replace((backend, "_get", get), (backend, "_put", put))


def share_timings(codecache: Any) -> None:
    """Share the timings by which max-autotune chooses among an operator's implementations."""
    stock_lookup = codecache.PersistentCache.lookup

    @functools.wraps(stock_lookup)
    def lookup(
        self: Any,
        choices: Sequence[Any],
        op: str,
        inputs: str,
        benchmark: Callable[[Any], Any] | None,
        *more: Any,
        **named: Any,
    ) -> Any:
        store, key = None, b""
        with guarded("torch"):
            notes = _circumstances(self, choices)
            key = key_of("timings", op, inputs, [x for x in (*more, *named.values()) if x], notes)
            # A choice from outside PyTorch is known only by its name.
            if torch._inductor.config.autotune_local_cache and not extensions.problem():
                store = build.store()
            if store and (found := store.get(key)) is not None:
                return dict(zip(choices, json.loads(found), strict=True))
        start = time.perf_counter()
        timings = stock_lookup(self, choices, op, inputs, benchmark, *more, **named)
        with guarded("torch"):
            if store and benchmark and all(choice in timings for choice in choices):
                entry = json.dumps([timings[choice] for choice in choices]).encode()
                label = f"{op} {inputs}"[:180] + " (autotuning)"
                store.put(
                    key, entry, label, time.perf_counter() - start, notes=notes, reach=build.reach()
                )
        return timings

    patching.replace((codecache.PersistentCache, "lookup", lookup))


def _circumstances(cache: Any, choices: Sequence[Any]) -> dict[str, object]:
    utilities = torch._inductor.utils
    precision = getattr(utilities, "fp32_matmul_precision_key", torch.get_float32_matmul_precision)
    return {
        "source": [choice.hash_key() for choice in choices],
        "options": precision(),
        "threads": torch.get_num_threads(),
        "cpu": hardware.cpu(),
        "gpu": cache.system["hash"],
        "version": build.version(),
    }
