"""An ordinary PyOpenCL program with six kernels of three kinds, checked against NumPy.

It exits 1 on a wrong result. Its last line is JSON, with a checksum that is the same on any device,
and with the work that was done: PoCL's log gives `compiles` (to machine code) and `program_builds`
(to bitcode), and `invokers` counts the launch stubs that PyOpenCL generated.
"""

import contextlib
import ctypes
import json
import os
import re
import sys
import zlib

import numpy as np

KERNELS, SIZE = 6, 4096
LOG_MARKS = {
    "compiles": r"Linking final module",
    "cache_hits": r"Using a cached (?:\w+ )?WG function",
    "program_builds": r"Writing program\.bc to",
}
POCL_LINE = re.compile(
    r"(\x1b\[[0-9;]*m)*(\[\d{4}-|\s+\||\s+\*\*\* |\*\* Final POCL_DEBUG|Hex Value:|\s*$)"
)


@contextlib.contextmanager
def counting_in_pocl_log(counts):
    """Capture stderr, count PoCL's lines, and pass the others on."""
    os.environ["POCL_DEBUG"] = "general,llvm"
    # Not every Python has os.memfd_create.
    saved, log = os.dup(2), ctypes.CDLL(None).memfd_create(b"pocl-log", 0)
    os.dup2(log, 2)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        text = os.pread(log, os.fstat(log).st_size, 0).decode(errors="replace")
        counts |= {name: len(re.findall(mark, text)) for name, mark in LOG_MARKS.items()}
        for line in text.splitlines():
            if not POCL_LINE.match(line):
                print(line, file=sys.stderr)


def results(counts):
    """Yield each kernel's result, and NumPy's."""
    import pyopencl as cl
    import pyopencl.array
    import pyopencl.invoker
    from pyopencl.elementwise import ElementwiseKernel
    from pyopencl.reduction import ReductionKernel

    generate = pyopencl.invoker._generate_enqueue_and_set_args_module

    def counted(*arguments, **named):
        counts["invokers"] += 1
        return generate(*arguments, **named)

    pyopencl.invoker._generate_enqueue_and_set_args_module = counted
    pocl = next(one for one in cl.get_platforms() if one.name == "Portable Computing Language")
    context = cl.Context(pocl.get_devices(cl.device_type.CPU)[:1])
    queue = cl.CommandQueue(context)
    host = (np.arange(SIZE, dtype=np.int64) * 7919 % 1009).astype(np.int32)
    x = cl.array.to_device(queue, host)

    def raw(name, c):
        source = f"""kernel void {name}(global const int *x, global int *y) {{
            size_t g = get_global_id(0);
            y[g] = x[g] * {c} + x[{SIZE - 1} - g];
        }}"""
        y = cl.array.empty_like(x)
        cl.Kernel(cl.Program(context, source).build(), name)(queue, (SIZE,), (64,), x.data, y.data)
        return y.get(), host * c + host[::-1]

    def elementwise(name, c):
        y = cl.array.empty_like(x)
        ElementwiseKernel(context, "const int *x, int *y", f"y[i] = (x[i] ^ {c}) + {c}", name)(x, y)
        return y.get(), (host ^ c) + c

    def reduction(name, c):
        term = f"(long) x[i] * x[i] + {c}"
        total = ReductionKernel(context, np.int64, "0", "a + b", term, "const int *x", name)(x)
        return total.get(), (host.astype(np.int64) ** 2 + c).sum()

    for index in range(KERNELS):
        yield (raw, elementwise, reduction)[index % 3](f"kernel_{index}", index + 3)
    queue.finish()


def main():
    counts, checksum = {"invokers": 0}, 0
    with counting_in_pocl_log(counts):
        for index, (found, expected) in enumerate(results(counts)):
            if not np.array_equal(found, expected):
                sys.exit(f"kernel {index} differs from NumPy")
            checksum = zlib.crc32(np.asarray(found).astype("<i8").tobytes(), checksum)
    if counts["compiles"] + counts["cache_hits"] < KERNELS:
        sys.exit("PoCL's log does not account for every kernel, so the counts are unusable")
    print(json.dumps({"checksum": checksum, **counts}))
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # PoCL goes on logging while it shuts down.


if __name__ == "__main__":
    main()
