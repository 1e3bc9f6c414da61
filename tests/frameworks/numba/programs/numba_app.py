"""An ordinary Numba program with KERNELS cached kernels (default 20), checked against NumPy.

The digits of a kernel's number choose its loop and its formula, so each has its own bytecode and
result. It exits 1 on a wrong result. Its last line is JSON, with a checksum and Numba's own counts.
"""

import hashlib
import json
import os
import sys

import numba
import numpy as np

# These operations are exactly rounded, so the checksum is the same on every CPU.
STEPS = (
    "({} * v + {c})",
    "({} - {c} * v)",
    "abs({} - {c})",
    "({} * {c} + v * v)",
    "(np.sqrt(abs({})) + {c})",
)

# Each pair is a loop's body, and what NumPy makes of the formula's values f.
SHAPES = (
    ("out[i] = {}", lambda f: f),
    ("carry += {}; out[i] = carry", np.cumsum),
    ("carry = max(carry, {}); out[i] = carry", lambda f: np.maximum.accumulate(f.clip(min=0))),
    ("f = {}; out[i] = f - carry; carry = f", lambda f: np.diff(f, prepend=0.0)),
    ("out[i % 8] += {}", lambda f: np.bincount(np.arange(f.size) % 8, f, minlength=f.size)),
)

TEMPLATE = """\
def {name}(a, out):
    carry = 0.0
    for i in range(a.size):
        v = a[i]
        {body}
"""


def formula_for(index):
    text = "v"
    digits = index // len(SHAPES) + len(STEPS)
    while digits:
        digits, step = divmod(digits, len(STEPS))
        text = STEPS[step].format(text, c=(index + 1) / 64)
    return text


def define_kernel(index):
    name = f"kernel_{index:03}"
    body = SHAPES[index % len(SHAPES)][0].format(formula_for(index))
    exec(compile(TEMPLATE.format(name=name, body=body), __file__, "exec"), globals())
    globals()[name] = numba.njit(cache=True)(globals()[name])
    return globals()[name]


def expected(index, data):
    values = eval(formula_for(index), {"np": np, "v": data})
    return SHAPES[index % len(SHAPES)][1](values)


def main():
    kernels = [define_kernel(index) for index in range(int(os.environ.get("KERNELS", 20)))]
    data = (np.arange(1000) * 37 % 1000 - 500) / 128
    checksum = hashlib.sha256()
    for index, kernel in enumerate(kernels):
        out = np.zeros_like(data)
        kernel(data, out)
        checksum.update(out.tobytes())
        if not np.allclose(out, expected(index, data), rtol=1e-10, atol=1e-10):
            sys.exit(f"kernel {index} differs from NumPy")
    report = {
        "checksum": checksum.hexdigest()[:16],
        "compiles": sum(kernel.stats.cache_misses.total() for kernel in kernels),
        "loads": sum(kernel.stats.cache_hits.total() for kernel in kernels),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
