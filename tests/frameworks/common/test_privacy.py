"""No data set reaches a tier that other users can read, in an entry, a label or a usage record."""

import random

import pytest
from jitstash.adapters.common.privacy import SMALL_TABLES, bytes_of_literals
from kernel_rigs import needs, needs_pocl, with_nvrtc
from rigs import files_in, programs_of

NUMBERS = [f"{random.Random(n).random():.7f}" for n in range(2000)]
TABLE = "{" + ", ".join(NUMBERS) + "}"
JAX = """
import jax, jax.numpy as jnp, numpy as np, os
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
x, random = np.ones(500, "f"), np.random.default_rng(0).random
def rows(x): return sum(x * row for row in random((3, 500), "f"))
def doubles(x): return x[0] + random(700, "f").view("complex64").repeat(2)
def scalars(x): return jax.lax.optimization_barrier([*map(float, random(1100))])[0] * x
def repeated(x): return sum(x * np.arange(500, dtype="f") * n for n in range(9))
for name in os.environ["FUNCTIONS"].split():
    jax.jit(globals()[name]).lower(x).compile()
"""


@pytest.fixture
def shared_tier(site):
    site.tier.mkdir()
    site.tier.chmod(0o3770)


def labels(site):
    return [label.partition("(")[0] for label in site.labels()]


@pytest.mark.parametrize(
    ("source", "is_data"),
    [
        (TABLE, True),
        (",\n".join(f"{{{n}, -{n}u, 0x{n:x}}}" for n in range(400)), True),
        ("".join(f"y += x[{n}] * {number}f;\n" for n, number in enumerate(NUMBERS)), True),
        ("".join(f'"{number}"\n' for number in NUMBERS), True),
        ("".join(f"(int4)({n % 2}, 0, 1, 1), // row\n" for n in range(300)), True),
        (",".join(f"make_int2({n % 3}, -1)" for n in range(600)), True),
        ("".join(f"t[{n}] = {n % 2};" for n in range(2000)), True),
        ("{" + ", ".join(NUMBERS[:256]) + "}", False),
        ("".join(f'var_{n} = f(var_{n - 1}, 0, 1, 0.5f, "name");\n' for n in range(5000)), False),
    ],
    ids=[
        "table",
        "rows",
        "scattered",
        "text",
        "casts",
        "constructors",
        "assigned",
        "small table",
        "long code",
    ],
)
def test_data_that_a_source_spells_out_is_told_from_code(source, is_data):
    assert (bytes_of_literals(source.encode()) > SMALL_TABLES) == is_data


@needs("jax")
def test_jax_s_constants_count_as_an_entry_s_total(site):
    functions = {"FUNCTIONS": "rows doubles scalars repeated", "JAX_PLATFORMS": "cpu"}
    assert site.python("-c", JAX, env=functions).report["compiles"] == 4
    assert labels(site) == ["jit_repeated"]


@needs("jax")
def test_a_directory_that_the_program_names_publishes_no_more_than_it_would_show(site, shared_tier):
    def run(mode):
        own = site.root / f"own-{mode}"
        own.mkdir(mode)
        asks = {"JAX_COMPILATION_CACHE_DIR": own, "JAX_PLATFORMS": "cpu"}
        site.python("-c", JAX, env=asks | {"FUNCTIONS": "rows repeated"})
        return labels(site)

    assert run(0o700) == []
    assert all(
        "no other user can read" in one["detail"] for one in site.json("explain")["compiled"]
    )
    assert run(0o755) == ["jit_repeated"]


@needs("numba")
def test_numba_s_private_directory_and_literal_texts_stay_private(site, shared_tier):
    program = """
        from numba import literally, njit
        @njit(cache=True)
        def length(text):
            return len(literally(text))
        length("password")
    """
    (site.root / "own").mkdir(0o700)
    result = site.python(site.write("app.py", program), env={"NUMBA_CACHE_DIR": site.root / "own"})
    assert result.report["compiles"] > 0
    assert site.packs() == []
    assert [one["label"] for one in site.json("explain")["compiled"]] == [
        "__main__.length(StringLiteral)"
    ]


@needs("cupy")
def test_a_table_in_a_cuda_header_goes_only_to_a_private_tier(site, shared_tier):
    site.write("table.h", f"__constant__ float table[] = {TABLE};")
    site.write("k.cu", "#include <table.h>\n__global__ void k(float* x) { *x = table[int(*x)]; }")
    command = (programs_of("cupy") / "cupy_compile.py", "k.cu", "-I.")
    site.python(*command, env=with_nvrtc(), node="a")
    assert site.packs() == []
    site.tier.chmod(0o700)
    site.python(*command, env=with_nvrtc(), node="a")
    assert site.labels() == ["k"]


@needs("loopy")
@needs_pocl
def test_an_array_in_a_loopy_kernel_reaches_neither_loopy_s_entries_nor_pocl_s(site, shared_tier):
    program = """
        import loopy as lp, numpy as np, pyopencl as cl
        from loopy.version import LOOPY_USE_LANGUAGE_VERSION_2018_2
        data = np.random.default_rng(0).random(5000)
        table = lp.TemporaryVariable(
            "table", initializer=data, read_only=True, address_space=lp.AddressSpace.GLOBAL
        )
        kernel = lp.make_kernel("{ [i]: 0 <= i < 5000 }", "out[i] = table[i]", [table, ...])
        queue = cl.CommandQueue(cl.create_some_context(interactive=False))
        print((kernel.executor(queue.context)(queue)[1][0].get() == data).all())
    """
    result = site.python(site.write("app.py", program))
    assert result.stdout == "True\n"
    assert result.report["compiles"] > 4
    assert all(label.startswith("pyopencl-invoker") for label in site.labels())
    assert sum(path.stat().st_size for path in files_in(site.tier)) < 20_000
