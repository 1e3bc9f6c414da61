"""An ordinary Dr.Jit program with six kernels of four kinds on LLVM, checked against NumPy.

It exits 1 on a wrong result. Its last line is JSON, with a checksum that is the same on any CPU,
and with the number of compiles in Dr.Jit's kernel history.
"""

import json
import sys
import zlib

import drjit as dr
import numpy as np
from drjit.llvm import UInt32

KERNELS, SIZE = 6, 4096


def aligned(values):
    """Copy to a 64-byte boundary, since Dr.Jit writes an array's alignment into the kernel."""
    raw = np.empty(values.nbytes + 64, dtype=np.uint8)
    start = -raw.ctypes.data % 64
    out = raw[start : start + values.nbytes].view(values.dtype)
    out[:] = values
    return out


def arithmetic(x, host, c):
    return (x * c) ^ (x >> 3), (host * c) ^ (host >> 3)


def gather(x, host, c):
    index = (dr.arange(UInt32, SIZE) + c) & (SIZE - 1)
    return dr.gather(UInt32, x, index) + x, np.roll(host, -c) + host


def loop(x, host, c):
    _, total = dr.while_loop(
        state=(x & 7, UInt32(x)),
        cond=lambda left, total: left > 0,
        body=lambda left, total: (left - 1, total + left + c),
    )
    steps = host & 7
    return total, host + steps * (steps + 1) // 2 + steps * c


def scatter_add(x, host, c):
    bins = dr.zeros(UInt32, 64)
    dr.scatter_add(bins, x + c, x & 63, mode=dr.ReduceMode.Direct)
    expected = np.zeros(64, dtype=np.uint32)
    np.add.at(expected, host & 63, host + c)
    return bins, expected


def main():
    dr.set_flag(dr.JitFlag.KernelHistory, True)
    host = aligned((np.arange(SIZE, dtype=np.uint32) * 7919 % 1009).astype(np.uint32))
    x, checksum = UInt32(host), 0
    for index in range(KERNELS):
        # The constant becomes a part of the kernel's code.
        result, expected = (arithmetic, gather, loop, scatter_add)[index % 4](x, host, index + 3)
        dr.eval(result)
        found = result.numpy()
        if not np.array_equal(found, expected):
            sys.exit(f"kernel {index} differs from NumPy")
        checksum = zlib.crc32(found.astype("<u4").tobytes(), checksum)
    launches = dr.kernel_history([dr.KernelType.JIT])
    compiles = sum(not launch["cache_hit"] for launch in launches)
    if compiles + sum(bool(launch["cache_disk"]) for launch in launches) < KERNELS:
        sys.exit("the history does not account for every kernel, so the count is unusable")
    print(json.dumps({"checksum": checksum, "compiles": compiles}))


if __name__ == "__main__":
    main()
