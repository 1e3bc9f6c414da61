"""Identifies this build of PyTorch, its compiler and its place in the job."""

from __future__ import annotations

import os
import sysconfig
from collections.abc import Callable
from typing import Any

import torch

from ..common import hardware
from ..common.privacy import Reach, reach_of
from ..common.store import Store, store_for


def _namespace() -> Store:
    return store_for(f"torch-{torch.__version__}-k2")


def count_if_off(stock: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    """Wrap the compile of one graph, so that it counts even if Inductor's caches are off."""
    if not torch._inductor.config.force_disable_caches:
        return stock(*arguments, **named)
    with _namespace().switched_off("graph"):
        return stock(*arguments, **named)


def store() -> Store | None:
    """Return the namespace, or None if caching is off."""
    found = _namespace()
    return None if found.mode == "none" or torch._inductor.config.force_disable_caches else found


def reach(*, holds_data: bool = False, asked: bool = False) -> Reach:
    """A program that calls torch.compile has not asked for its tensors to be stored."""
    directory = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
    return reach_of(holds_data=holds_data, asked=asked, directory=directory)


def version() -> tuple[object, ...]:
    """Inductor's own hash of PyTorch covers its Python files, and not its libraries."""
    sources = torch._inductor.codecache.torch_key()
    flags = torch.__config__._cxx_flags()
    return sources, torch.version.git_version, flags, sysconfig.get_config_var("SOABI")


def toolchain() -> tuple[str, str]:
    """Ask only where Inductor needs the C++ compiler too: a node with GPUs may have none."""
    from torch._inductor import cpp_builder

    return cpp_builder.get_compiler_version_info(
        cpp_builder.get_cpp_compiler()
    ), hardware.c_library()


def ranks() -> int:
    distributed = torch.distributed
    active = distributed.is_available() and distributed.is_initialized()
    return int(distributed.get_world_size()) if active else 1
