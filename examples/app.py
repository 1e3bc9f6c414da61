"""The program of the manual's examples. One function asks Numba for a cache, and one does not."""

import numba
import numpy as np

RATE = 0.25


@numba.njit(cache=True)
def smooth(x):
    for i in range(1, len(x) - 1):
        x[i] += RATE * (x[i - 1] - 2 * x[i] + x[i + 1])


@numba.njit
def energy(x):
    total = 0.0
    for value in x:
        total += value * value
    return total


signal = np.arange(100.0) % 7
smooth(signal)
print(f"energy {energy(signal):.1f}")
