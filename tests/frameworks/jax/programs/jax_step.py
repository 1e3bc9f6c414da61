"""Trains a small network with JAX, and prints the result and JAX's own counts.

With a port as its argument, it is one of two processes that split the batch.
"""

import hashlib
import json
import os
import sys

import jax
import jax.numpy as jnp
import numpy as np

events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))


def predict(weights, x):
    for layer in weights[:-1]:
        x = jax.nn.gelu(jax.nn.standardize(x @ layer))
    return x @ weights[-1]


@jax.jit
def step(weights, x, y):
    loss, slopes = jax.value_and_grad(lambda w: jnp.mean((predict(w, x) - y) ** 2))(weights)
    return [w - 0.01 * slope for w, slope in zip(weights, slopes, strict=True)], loss


random = np.random.default_rng(0)
width = int(os.environ.get("WIDTH", "16"))
shapes = [(32, 8), (32, 1), (8, width), (width, width), (width, 1)]
x, y, *weights = (random.normal(size=shape).astype("f") / width for shape in shapes)
if len(sys.argv) > 1:
    address = f"127.0.0.1:{sys.argv[1]}"
    rank = int(os.environ["SLURM_PROCID"])
    explicit = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
    jax.distributed.initialize(address, 2, rank, local_device_ids=[rank], **explicit)
    rows = jax.NamedSharding(
        jax.sharding.Mesh(jax.devices(), "rows"), jax.sharding.PartitionSpec("rows")
    )
    x, y = (jax.make_array_from_callback(a.shape, rows, a.__getitem__) for a in (x, y))
for _ in range(3):
    weights, loss = step(weights, x, y)
norm = jnp.linalg.norm(np.asarray(weights[0]))  # On this process's device alone.

result = hashlib.sha256(b"".join(np.asarray(a).tobytes() for a in (loss, norm, *weights)))
hits = events.count("/jax/compilation_cache/cache_hits")
compiles = events.count("/jax/core/compile/backend_compile_duration") - hits  # It times hits too.
print(json.dumps({"result": result.hexdigest(), "hits": hits, "compiles": compiles}))
