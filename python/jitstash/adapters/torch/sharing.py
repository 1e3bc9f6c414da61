"""Decides how far a graph may be shared, from the graph and Inductor's settings."""

from __future__ import annotations

import contextlib
import functools
import operator
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ..common.privacy import BYTES_PER_NUMBER
from . import build, extensions

_COLLECTIVE_NAMESPACES = ("c10d", "_c10d", "_dtensor", "symm_mem", "fsdp", "device_mesh")
_SWITCH = re.compile(
    r"_get_(\w+_sdp_enabled|sdp_priority_order|math_sdp_allow\w+|(mkldnn|onednn|cudnn|nnpack)_"
    r"(enabled|deterministic|allow_tf32))"
)
_LONGEST_SHAPE = 16
# Inductor sets this before its first compile, unless the user has. So it is the same as no setting.
_INDUCTORS_ASSEMBLER = ("TRITON_PTXAS_PATH", (None, f"{os.path.dirname(torch.__file__)}/bin/ptxas"))


class Sharing:
    """Says who may use one graph's entry.

    With `lockstep`, the compile may wait for other ranks. `audience` is one of audiences().
    `left_out` is what PyTorch's key lacks, and `why_not` names what no key can cover.
    """

    def __init__(self, module: Any, inputs: Sequence[Any], *, autograd: bool) -> None:
        nodes = list(_nodes(module))
        values = (*inputs, *(node.meta.get("example_value") for node in nodes))
        classes = {kind for value in values for kind in _tensor_classes(value)}
        named = (*classes, *(node.target for node in nodes))
        homes = {getattr(item, "__module__", None) or "" for item in named}
        shards = any(home.startswith("torch.distributed") for home in homes)
        communicates = shards or any(
            _namespace(node.target).startswith(_COLLECTIVE_NAMESPACES) for node in nodes
        )
        self.why_not = extensions.problem() or _why_not(nodes)
        if autograd:
            self.why_not = self.why_not or _why_not_trace(module, nodes, classes)
        calls = [_describe_call(node) for node in nodes if _custom_operators(node)]
        self.left_out = calls, _describe_inputs(inputs), switches()
        self.literal_bytes = BYTES_PER_NUMBER * _count_literals(nodes)
        self.lockstep = build.ranks() > 1 and _compile_waits(communicates, autograd)
        # Tracing a DTensor, or bucketing collectives, writes the rank's number into the code.
        anybody, such_a_job, this_rank = audiences()
        by_rank = shards or (communicates and _rewrites_collectives())
        self.audience = this_rank if by_rank else such_a_job if communicates else anybody


def audiences() -> list[str]:
    """Return whom this process's entries can be for: anybody, a job of this size, or this rank."""
    ranks = build.ranks()
    return ["", f"of {ranks}", f"{torch.distributed.get_rank() if ranks > 1 else 0} of {ranks}"]


def switches() -> list[object]:
    """Return the global settings that tracing and code generation read, and PyTorch's keys lack."""
    flushes_denormals = sys.float_info.min / 2 == 0
    found: list[object] = [flushes_denormals, torch.backends.mkldnn.matmul.fp32_precision]
    for name in _switch_getters():
        with contextlib.suppress(RuntimeError):  # One fails if its newer form has been used.
            found.append(getattr(torch._C, name)())
    prefixes = ("TORCHINDUCTOR_", "ATEN_CPU_CAPABILITY")
    variables = (item for item in os.environ.items() if item[0].startswith(prefixes))
    found += sorted(item for item in variables if not item[0].endswith(("_DIR", "_THREADS")))
    if back_end := _triton_back_end():  # A graph's entry holds its Triton kernels.
        found += [
            [one for one in back_end.settings() if one != _INDUCTORS_ASSEMBLER],
            sys.modules["triton._C.libtriton"].get_cache_invalidating_env_vars(),
        ]
    return found


@functools.cache
def _switch_getters() -> list[str]:
    return sorted(filter(_SWITCH.fullmatch, vars(torch._C)))


def _triton_back_end() -> Any:
    return sys.modules.get(f"{__name__.rsplit('.', 2)[0]}.triton.back_end")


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


def _custom_operators(node: Any) -> list[Any]:
    """One that mutates or has effects is the first or second argument of a wrapper."""
    named = (node.target, *node.args[:2])
    return [one for one in named if _namespace(one) not in ("", *extensions.OWN_NAMESPACES)]


def _describe_call(node: Any) -> object:
    """A custom operator's code runs later, but Inductor relies on what it declares."""

    def layout(value: Any) -> object:
        is_tensor = isinstance(value, torch.Tensor)
        return (value.shape, value.stride(), value.dtype, value.device) if is_tensor else str(value)

    results = torch.utils._pytree.tree_leaves(node.meta.get("val"))
    operators = _custom_operators(node)
    declared = [(getattr(one, "_schema", None), getattr(one, "tags", None)) for one in operators]
    return str(declared), [*map(layout, results)]


def _describe_inputs(inputs: Sequence[Any]) -> list[object]:
    """Return which inputs share a storage, their offsets, and the ranges of their sizes."""
    storages: dict[int, int] = {}
    found: list[object] = []
    for value in inputs:
        sizes = value.shape if isinstance(value, torch.Tensor) else [value]
        symbolic = (size.node for size in sizes if isinstance(size, torch.SymInt))
        found += [
            str(size.shape_env.var_to_range.get(size.expr)) for size in symbolic if size.shape_env
        ]
        if isinstance(value, torch.Tensor) and torch._C._has_storage(value):
            storage = storages.setdefault(value.untyped_storage()._cdata, len(storages))
            found.append((storage, str(value.storage_offset())))
    return found


def _count_literals(nodes: list[Any]) -> int:
    """A captured list is spelled out in the graph: in one node, or a number in each."""
    count, scattered = 0, set()
    for node in nodes:
        leaves = torch.utils._pytree.tree_leaves((node.args, node.kwargs))
        numbers = [leaf for leaf in leaves if isinstance(leaf, (int, float, complex))]
        if len(numbers) > _LONGEST_SHAPE:
            count += len(numbers)
        elif node.target is not operator.getitem:
            scattered.update(numbers)
    return count + len(scattered)


def _why_not(nodes: list[Any]) -> str:
    for node in nodes:
        if "triton_kernel_wrapper" in str(node.target):
            return "no key of a graph covers the program's Triton kernels"
        for custom in _custom_operators(node):
            if torch.Tag.flexible_layout in getattr(custom, "tags", ()):
                return f"its key lacks the layouts that {custom} gives"
    values = (node.meta.get("val", node.meta.get("example_value")) for node in nodes)
    if any(isinstance(value, torch.Tensor) and value.device.type != "cpu" for value in values):
        return str(back_end.problem()) if (back_end := _triton_back_end()) else ""
    return ""


def _why_not_trace(module: Any, nodes: list[Any], classes: set[type]) -> str:
    """Tracing runs the Python behind each node, and its key has only names and shapes."""
    pytorch = extensions.pytorch
    if replaced := extensions.api.replaced():
        return f"the program has replaced {replaced}"
    for node in nodes:
        if custom := _custom_operators(node):
            return f"its key lacks the backward formula of {custom[0]}"
        if node.op in ("get_attr", "call_module"):
            held = functools.reduce(getattr, node.target.split("."), node.graph.owning_module)
            if not isinstance(held, torch.fx.GraphModule):
                return f"its key lacks the content of a {type(held).__name__} that it holds"
        if foreign := pytorch.foreign_code_in(node.target):
            return f"its key lacks the code of {foreign}"
    for part in module.modules():
        if foreign := pytorch.foreign_code_in(
            getattr(part, "meta", {}).get("_checkpoint_context_fn")
        ):
            return f"its key lacks the code of {foreign}"
    foreign_classes = (kind.__qualname__ for kind in classes if not pytorch.owns(kind))
    return next((f"its key lacks the methods of {name}" for name in foreign_classes), "")


def _setting(path: str) -> Any:
    """Return a setting of Inductor's, or None in a version that lacks it."""
    return functools.reduce(
        lambda owner, name: getattr(owner, name, None), path.split("."), torch._inductor
    )


def _schedules_overlap() -> bool:
    return bool(_setting("config.aten_distributed_optimizations.enable_overlap_scheduling"))


def _rewrites_collectives() -> bool:
    return bool(
        _schedules_overlap()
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
    waits = partitions or (reorders and aligns) or _schedules_overlap()
    return communicates and bool(waits)
