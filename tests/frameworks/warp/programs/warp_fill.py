"""Runs one Warp kernel on the CPU, and prints its result."""

import json

import warp as wp


@wp.kernel
def fill(out: wp.array(dtype=int)):
    out[wp.tid()] = wp.tid() * wp.tid()


out = wp.zeros(8, dtype=int, device="cpu")
wp.launch(fill, 8, [out], device="cpu")
print(json.dumps(int(out.numpy().sum())))
