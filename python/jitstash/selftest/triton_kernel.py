"""Holds the kernel of Triton's check, since Triton looks up a kernel's names in its module."""

import triton.language as tl


def double(values: tl.tensor, block: tl.constexpr) -> None:
    places = values + tl.arange(0, block)
    tl.store(places, 2 * tl.load(places))
