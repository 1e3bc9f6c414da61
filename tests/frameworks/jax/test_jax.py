"""JAX on the CPU. Where the adapter treats a GPU differently, the backend calls itself one."""

import pytest
from kernel_rigs import needs, printed
from ml_rigs import (
    AFTER_PRELOAD,
    ON_ANOTHER_CPU,
    cold_then_warm_on_fresh_nodes,
    cold_warm_and_failing,
    explained,
    hits_in_stats,
    needs_cluster,
    reasons,
    two_processes,
)
from rigs import PYTHON, files_in, programs_of

pytestmark = needs("jax")

STEP = programs_of("jax") / "jax_step.py"
MARKED = {"JAX_PLATFORMS": "cpu"}
ALL = MARKED | {"JITSTASH_CACHE": "all"}
RUN_STEP = f"import runpy; runpy.run_path({str(STEP)!r})"
START = "import jax, numpy as np\nx = np.ones(4, 'f')\n"
TRIPLE = "def triple(x): return x * 3\nprint(jax.jit(triple)(x).tolist()[0])\n"
KEEP_QUICK = "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0)\n"
AS_GPU = """
import jax, pathlib, sys
from jax._src import compiler

class Gpu:
    platform = "gpu"

    def __init__(self, cpu):
        self.cpu = cpu

    def __getattr__(self, name):
        return getattr(self.cpu, name)

    def compile_and_load(self, module, **named):
        options = named["compile_options"].executable_build_options.debug_options
        for name in ("fusion.textproto", "CUDA: 9.0, Cores: 132/fusion.pb", "device/1/fusion.pb"):
            result = pathlib.Path(options.xla_gpu_per_fusion_autotune_cache_dir, name)
            if not result.exists():
                print("tuning", file=sys.stderr)
                result.parent.mkdir(parents=True, exist_ok=True)
                result.write_text("the fastest")
        return self.cpu.compile_and_load(module, **named)

inner = compiler.compile_or_get_cached
compiler.compile_or_get_cached = lambda backend, *more: inner(Gpu(backend), *more)
"""


def counts(result):
    return result.report["hits"], result.report["compiles"]


@needs_cluster
def test_a_warm_job_on_fresh_nodes_compiles_nothing(site):
    cold, warm = cold_then_warm_on_fresh_nodes(STEP, **ALL)
    assert cold == printed(site.stock(STEP, env=MARKED))
    assert warm == [{"result": cold["result"], "hits": cold["compiles"], "compiles": 0}] * 2


@needs_cluster
def test_two_processes_finish_cold_warm_and_with_one_nodes_tier_failing():
    jobs = cold_warm_and_failing(lambda port: (PYTHON, STEP, port), **ALL)
    assert len({rank["result"] for job in jobs for rank in job}) == 1
    assert [[rank["compiles"] > 0 for rank in job] for job in jobs] == [
        [True, True],
        [False, False],
        [False, True],
    ]


def hits_and_tuning(site, prelude, **variables):
    ranks = two_processes(site, "-c", prelude + RUN_STEP, **ALL | variables)
    return [(output["hits"], "tuning" in errors) for output, errors in ranks]


@needs("mpi4py")
@pytest.mark.large
def test_processes_that_tune_together_share_results_and_no_executable(site):
    assert hits_and_tuning(site, AS_GPU) == [(0, True), (0, True)]
    # The one hit is of the module that runs on a single process.
    assert hits_and_tuning(site, AS_GPU) == [(1, False), (1, False)]
    assert hits_and_tuning(site, AS_GPU + AFTER_PRELOAD) == [(3, False), (3, False)]


def test_processes_that_tune_alone_share_executables(site):
    alone = {"XLA_FLAGS": "--xla_gpu_shard_autotuning=false"}
    hits_and_tuning(site, AS_GPU, **alone)
    assert hits_and_tuning(site, AS_GPU, **alone) == [(3, False), (3, False)]


@pytest.mark.large
def test_settings_that_make_processes_wait_for_each_other_make_them_miss_alike(site):
    # XLA's CPU backend cannot do what they ask, so only the adapter sees them.
    prelude = """
import jax
from jitstash.adapters import jax as adapter
stock = adapter._Compilation.__init__
def init(*arguments):
    with jax._src.config.{}(True):
        stock(*arguments)
adapter._Compilation.__init__ = init
"""
    hits_and_tuning(site, "")
    for setting in ("share_binary_between_hosts", "enable_pgle"):
        assert hits_and_tuning(site, prelude.format(setting)) == [(1, False), (1, False)]


def test_marked_keeps_what_jax_would_and_never_touches_its_directory(site):
    slow = "jax.config.update('jax_persistent_cache_min_compile_time_secs', 1000)\n"
    assert counts(site.python("-c", START + slow + TRIPLE, env=MARKED)) == (0, 0)
    assert site.packs() == []

    def run(directory):
        own = f"jax.config.update('jax_compilation_cache_dir', '{site.home / directory}')\n"
        own += "jax.config.update('jax_persistent_cache_enable_xla_caches', 'all')\n"
        return counts(site.python("-c", START + own + KEEP_QUICK + TRIPLE, env=MARKED))

    assert [run("one"), run("another")] == [(0, 1), (1, 0)]
    assert [*site.home.iterdir()] == []


def test_none_caches_nothing_whatever_the_program_asks(site):
    asks = "jax.config.update('jax_enable_compilation_cache', True)\n"
    asks += f"jax.config.update('jax_compilation_cache_dir', '{site.home}')\n"
    off = MARKED | {"JITSTASH_CACHE": "none"}
    result = site.python("-c", START + asks + KEEP_QUICK + TRIPLE, env=off)
    assert (result.stdout, result.report["hits"]) == ("3.0\n", 0)
    assert not site.tier.exists()


def test_a_compile_counts_though_jaxs_own_switch_is_off(site):
    result = site.python("-c", START + TRIPLE, env=ALL | {"JAX_ENABLE_COMPILATION_CACHE": "false"})
    assert reasons(result) == ["its framework's cache is off"]


def test_another_processor_or_source_is_a_miss_that_explain_names(site):
    program = START + TRIPLE
    site.python("-c", program, env=ALL)
    assert site.python("-c", program.replace("* 3", "* 4"), env=ALL).stdout == "4.0\n"
    assert explained(site) == {"jit_triple(4xf32)": "source changed"}
    site.python("-c", ON_ANOTHER_CPU + program, env=ALL)
    assert explained(site) == {"jit_triple(4xf32)": "other CPU"}
    assert counts(site.python("-c", program, env=ALL)) == (1, 0)
    assert hits_in_stats(site, "jax") == 1


def test_a_captured_data_set_stays_on_the_node_unless_the_program_asks_for_a_cache(site):
    program = """
def data(x): return x[0] + np.random.default_rng(0).random((40, 30), 'f')
def table(x): return x[0] + np.arange(1024, dtype='f')
def uniform(x): return x[0] + np.ones((40, 30), 'f')
for function in data, table, uniform: jax.jit(function)(x)
"""
    assert counts(site.python("-c", START + program, env=ALL, node="a")) == (0, 3)
    assert site.labels() == ["jit_table(4xf32)", "jit_uniform(4xf32)"]
    assert counts(site.python("-c", START + program, env=ALL, node="a")) == (3, 0)
    asks = MARKED | {"JAX_COMPILATION_CACHE_DIR": site.home}
    site.python("-c", START + KEEP_QUICK + program, env=asks)
    assert "jit_data(4xf32)" in site.labels()


def test_a_callback_is_compiled_every_time_and_the_report_says_why(site):
    result = site.python("-c", START + "jax.jit(lambda x: jax.debug.print('{}', x))(x)", env=ALL)
    assert (result.stdout, reasons(result)) == ("[1. 1. 1. 1.]\n", ["it calls back into Python"])
    assert site.packs() == []


def test_a_hit_can_be_serialized_and_a_dump_is_written_every_time(site):
    program = """
from jax.experimental.serialize_executable import deserialize_and_load, serialize
compiled = jax.jit(lambda x: jax.numpy.sin(x).cumsum()).lower(x).compile()
print(deserialize_and_load(*serialize(compiled))(x))
"""
    cold, warm = (site.python("-c", START + program, env=ALL) for _ in range(2))
    assert (warm.stdout, counts(warm)) == (cold.stdout, (1, 0))
    dump = ALL | {"XLA_FLAGS": f"--xla_dump_to={site.root / 'dump'}"}
    assert reasons(site.python("-c", START + program, env=dump)) == ["XLA dumps its compile"]


def test_enable_after_the_import_attaches(site):
    program = START + "import jitstash; jitstash.enable()\n" + TRIPLE
    assert site.call(PYTHON, "-c", program, env=ALL).stdout == "3.0\n"
    assert site.labels() == ["jit_triple(4xf32)"]


def test_an_unknown_version_is_left_alone_with_a_warning(site):
    program = (
        START
        + """
write = jax._src.compiler._cache_write
jax._src.compiler._cache_write = (
    lambda key_by_another_name, *others: write(key_by_another_name, *others)
)
import jitstash; jitstash.enable()
"""
    )
    result = site.call(PYTHON, "-c", program + TRIPLE, env=ALL)
    assert (result.stdout, result.stderr.count("cannot attach to jax")) == ("3.0\n", 1)
    assert not site.tier.exists() or files_in(site.tier) == []
