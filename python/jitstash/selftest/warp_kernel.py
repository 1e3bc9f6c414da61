"""Holds the kernel of Warp's check, since Warp compiles the kernels of a module together."""

import warp as wp


def fill(out: wp.array(dtype=int)) -> None:  # type: ignore[valid-type]
    out[wp.tid()] = wp.tid() * wp.tid()
