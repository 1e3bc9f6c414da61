"""No exception from JAX's adapter reaches the program, and no memo grows without bound."""

from adapter_faults import check_calls
from kernel_rigs import needs, printed
from rigs import programs_of


@needs("jax")
def test_calls_into_jitstash_may_raise(site):
    variables = {"JAX_PLATFORMS": "cpu", "JITSTASH_CACHE": "all"}
    check_calls(
        site, [programs_of("jax") / "jax_step.py"], lambda done: printed(done)["result"], variables
    )


@needs("jax")
def test_jax_s_adapter_forgets_executables_that_are_gone(site):
    program = """
        import jax, jitstash.adapters.jax as adapter
        adapter._LOADS_BETWEEN_SWEEPS = 4
        for number in range(16):
            jax.jit(lambda x: x + number)(1)
            jax.clear_caches()
        print(len(adapter._loaded))
    """
    variables = {"JAX_PLATFORMS": "cpu", "JITSTASH_CACHE": "all"}
    _, warm = (site.python(site.write("main.py", program), env=variables) for _ in range(2))
    assert warm.report["hits"] == 16
    assert int(warm.stdout) <= 4
