"""Decides how far a graph may be shared, from the graph and Inductor's settings."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from .. import ml
from . import build

_COLLECTIVE_NAMESPACES = ("c10d", "_c10d", "_dtensor", "symm_mem", "fsdp", "device_mesh")
_OWN_NAMESPACES = ("aten", "prim", "inductor", "mkl", "onednn", "quantized", "profiler", "streams")
_CUSTOM_PASSES = (
    *("post_grad_custom_pre_pass", "post_grad_custom_post_pass", "custom_partitioner_fn"),
    *("joint_custom_pre_pass", "joint_custom_post_pass"),
    *("_pre_fusion_custom_pass", "_post_fusion_custom_pass"),
)


class Sharing:
    """`lockstep`: the compile may wait for other ranks. `audience`: one of audiences()."""

    def __init__(self, module: Any, inputs: Sequence[Any], *, autograd: bool) -> None:
        nodes = list(_nodes(module))
        operators = {node.target for node in nodes if _namespace(node.target)}
        values = (*inputs, *(node.meta.get("example_value") for node in nodes))
        classes = {kind for value in values for kind in _tensor_classes(value)}
        named = (*classes, *(node.target for node in nodes))
        homes = {getattr(item, "__module__", None) or "" for item in named}
        shards = any(home.startswith("torch.distributed") for home in homes)
        communicates = shards or any(
            _namespace(operator).startswith(_COLLECTIVE_NAMESPACES) for operator in operators
        )
        self.why_not = _why_not(operators, classes, autograd)
        self.lockstep = build.ranks() > 1 and _compile_waits(communicates, autograd)
        # Tracing a DTensor, or bucketing collectives, writes the rank's number into the code.
        anybody, such_a_job, this_rank = audiences()
        by_rank = shards or (communicates and _rewrites_collectives())
        self.audience = this_rank if by_rank else such_a_job if communicates else anybody


def audiences() -> list[str]:
    """Whom an entry that this process can use was made for: anybody, such a job, or this rank."""
    ranks = build.ranks()
    return ["", f"of {ranks}", f"{torch.distributed.get_rank() if ranks > 1 else 0} of {ranks}"]


def extensions() -> list[bytes]:
    """Identify the modules that add lowerings or decompositions, which Inductor's keys lack."""
    from torch._inductor import decomposition, lowering

    functions = (*lowering.lowerings.values(), *decomposition.decompositions.values())
    modules = {getattr(function, "__module__", None) or "torch" for function in functions}
    known = {"torch", *sys.stdlib_module_names}
    foreign = (name for name in modules if name.partition(".")[0] not in known)
    return sorted(map(_module_digest, foreign))


def user_lowerings() -> Any:
    """Return the operators whose implementation is chosen by timing the user's functions."""
    return getattr(sys.modules.get("torch._inductor.lowering"), "user_lowerings", {})


@functools.cache
def _module_digest(name: str) -> bytes:
    file = getattr(sys.modules.get(name), "__file__", None)
    # A notebook's has no file, so its entries serve this process alone.
    return ml.key_of(Path(file).read_bytes() if file else os.urandom(16))


def _nodes(module: Any) -> Iterator[Any]:
    for part in module.modules():
        if isinstance(part, torch.fx.GraphModule):
            yield from part.graph.nodes


def _tensor_classes(value: Any) -> Iterator[type]:
    if isinstance(value, torch.Tensor):
        yield type(value)
        for name in value.__tensor_flatten__()[0] if hasattr(value, "__tensor_flatten__") else ():
            yield from _tensor_classes(getattr(value, name))


def _namespace(target: object) -> str:
    if isinstance(target, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return str(target).partition(".")[0]
    return ""


def _why_not(operators: set[Any], classes: set[type], autograd: bool) -> str:
    tuned = {*user_lowerings(), *(operator.overloadpacket for operator in user_lowerings())}
    for operator in sorted(operators, key=str):
        if operator in tuned:
            return f"its key lacks the implementations of {operator}"
        own = _namespace(operator).startswith(_OWN_NAMESPACES + _COLLECTIVE_NAMESPACES)
        if autograd and not own:
            return f"its key lacks the backward formula of {operator}"
    for kind in classes if autograd else ():
        if kind.__module__.partition(".")[0] != "torch":
            return f"its key lacks the methods of {kind.__qualname__}"
    return ""


def _setting(path: str) -> Any:
    """Return a setting of Inductor's, or None in a version that lacks it."""
    return functools.reduce(
        lambda owner, name: getattr(owner, name, None), path.split("."), torch._inductor
    )


def _schedules_overlap() -> bool:
    return bool(_setting("config.aten_distributed_optimizations.enable_overlap_scheduling"))


def _has_custom_passes() -> bool:
    return any(_setting(f"config.{name}") for name in _CUSTOM_PASSES)


def _rewrites_collectives() -> bool:
    return bool(
        _schedules_overlap()
        or _has_custom_passes()
        or _setting("config.bucket_all_gathers_fx") not in (None, "none")
        or _setting("config.aten_distributed_optimizations.allow_comms_decompositions")
    )


def _compile_waits(communicates: bool, autograd: bool) -> bool:
    """Tell whether a miss may run a collective that a hit skips."""
    functorch = torch._functorch.config
    if autograd and getattr(functorch, "_sync_cache_decision_cross_ranks", False):
        return False  # The ranks vote, and all compile unless all hit.
    reorders = _setting("config.reorder_for_compute_comm_overlap")
    if _setting("config.distributed_max_autotune_gemm") or (
        _setting("config.aten_distributed_optimizations.spmd_check")
        and (reorders or _schedules_overlap())
    ):
        return True
    aligns = _setting("config_comms.runtime_estimations_align_across_all_distributed_ranks")
    partitions = autograd and getattr(functorch, "_sync_decision_cross_ranks", False)
    # A pass of the user's may call the overlap scheduler itself.
    waits = partitions or (reorders and aligns) or _schedules_overlap() or _has_custom_passes()
    return communicates and bool(waits)
