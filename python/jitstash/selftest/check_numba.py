"""Compiles a function that calls another with Numba."""

from outcome import Outcome, run


def check() -> Outcome:
    import numba

    square = numba.njit(cache=True)(lambda x: x * x)

    def total(count: int) -> int:
        found = 0
        for number in range(count):
            found += square(number)
        return found

    compiled = numba.njit(cache=True)(total)
    result = compiled(1000)
    compiles = sum(one.stats.cache_misses.total() for one in (square, compiled))
    return Outcome(numba.__version__, "CPU", result, compiles)


run("numba", check)
