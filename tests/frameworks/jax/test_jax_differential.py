"""JAX gives what it gives with an empty cache."""

from differential import compare, seeds
from kernel_rigs import needs

JAX = """
import os, jax, jax.numpy as jnp, numpy as np
x = np.arange(1, 65, dtype="f") / 7
exec(open("case.py").read())
result = np.asarray(jax.jit(f)(x)).tolist()
"""
JAX_CHANNELS = {
    "file": {"n": "@N", "case.py": "f = lambda x: @E * int(open('n').read())"},
    "element": "table = np.arange(900.0)\ntable[555] = @N\nf = lambda x: @E + table[500:564]",
    "data": "data = np.arange(9e3)\ndata[555] = @N * 1e3\nf = lambda x: (x[0] * data).sum()",
    "gradient": """
        g = jax.custom_jvp(lambda x: @E)
        g.defjvp(lambda p, t: (g(*p), t[0] * @N))
        f = jax.grad(lambda x: g(x).sum())
    """,
    "callback": "f = lambda x: jax.pure_callback(lambda x: @E * @N, x, x)",
    "lowering": """
        from jax.interpreters import mlir
        mlir.register_lowering(jax.lax.sin_p, mlir.lower_fun(lambda x, **_: x * @N, False))
        f = lambda x: jnp.sin(@E)
    """,
    "last_bit": "f = lambda x: x * np.uint32(0x3F800000 + @N).view('f')",
    "seed": """
        jax.config.update("jax_random_seed_offset", @N)
        f = lambda x: jax.random.uniform(jax.random.key(0)) * @E
    """,
    "devices": """
        os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=@N"
        mesh = jax.make_mesh((@N,), ("i",))
        whole = jax.sharding.PartitionSpec()
        total = lambda x: jax.lax.psum(@E, "i")
        f = jax.shard_map(total, mesh=mesh, in_specs=whole, out_specs=whole)
    """,
}


@needs("jax")
@seeds
def test_jax(site, seed):
    compare(
        *(site, seed),
        modules="jax",
        caches="",
        channels=JAX_CHANNELS,
        common={"main.py": JAX},
        unshared=("data", "callback"),
        quick=5,
        env={"JAX_PLATFORMS": "cpu", "JITSTASH_CACHE": "all"},
    )
