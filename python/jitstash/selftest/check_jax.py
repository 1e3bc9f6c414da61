"""Compiles a product and a reduction with JAX, on its default device."""

import os

from outcome import Outcome, run


def check() -> Outcome:
    # Otherwise it takes most of a GPU, which others may be using.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    import numpy as np

    events: list[str] = []
    jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    x = np.arange(64 * 64, dtype=np.float32).reshape(64, 64) % 3
    result = jax.jit(lambda x: (x @ x + 1).sum(axis=0))(x).tolist()
    # JAX times a hit as a compile too.
    requests = events.count("/jax/core/compile/backend_compile_duration")
    compiles = requests - events.count("/jax/compilation_cache/cache_hits")
    return Outcome(jax.__version__, jax.devices()[0].device_kind, result, compiles)


run("jax", check)
