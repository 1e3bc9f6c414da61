"""Triton, compiling for a named GPU. Only the autotuner needs a stand-in for the device."""

import json
import shutil
import textwrap

import pytest
from kernel_rigs import needs, printed
from ml_rigs import cold_then_warm_on_fresh_nodes, explained, hits_in_stats, needs_cluster
from rigs import JITSTASH, PYTHON, WITHOUT_HOOK, files_in, programs_of

pytestmark = needs("triton")

KERNELS = programs_of("triton") / "triton_kernels.py"
START = """
import os, sys, triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

def build(kernel, **constants):
    signature = {"out": "*fp32"} | dict.fromkeys(constants, "constexpr")
    return triton.compile(ASTSource(kernel, signature, constants), GPUTarget("cuda", 90, 32))
"""
TUNED = """
import json, types
driver = types.SimpleNamespace(get_current_target=lambda: GPUTarget("cuda", 90, 32))
triton.runtime.driver.set_active(driver)
timed = []

def time(launch, quantiles):
    timed.append(launch)
    return [{1: 5.0, 2: 1.0}[len(timed)]] * 3

sizes = eval(os.environ.get("SIZES", "16, 32"))
configs = [triton.Config({"BLOCK": size}) for size in sizes]

@triton.autotune(configs, key=["n"], do_bench=time, cache_results="ASK" in os.environ)
@triton.jit
def kernel(n, BLOCK: tl.constexpr):
    pass

kernel.fn.run = lambda *arguments, **named: None
kernel[(1,)](100)
print(json.dumps([len(timed), sizes.index(kernel.best_config.kwargs["BLOCK"])]))
"""


def program(site, text):
    return site.write("program.py", START + textwrap.dedent(text))


@needs_cluster
def test_a_warm_job_on_fresh_nodes_compiles_nothing(site):
    cold, warm = cold_then_warm_on_fresh_nodes(KERNELS)
    assert cold == printed(site.stock(KERNELS, env={"TRITON_CACHE_DIR": site.root / "stock"}))
    assert warm == [{"result": cold["result"], "hits": 4, "compiles": 0}] * 2


@pytest.mark.large
def test_a_kernels_files_are_one_entry_and_come_back_whole(site):
    cold = printed(site.python(KERNELS, node="writer"))
    assert site.labels() == [
        f"{name}(*fp32, i32, BLOCK={block})" for name in ("softmax", "square") for block in (16, 32)
    ]
    shutil.rmtree(site.root / "node-writer")
    warm = {"result": cold["result"], "hits": 4, "compiles": 0}
    assert printed(site.python(KERNELS, node="reader")) == warm
    lost, torn, *_ = (site.root / "node-reader").rglob("*.cubin")
    lost.unlink()
    torn.write_bytes(b"")
    assert printed(site.python(KERNELS, node="reader")) == warm
    assert printed(site.python(KERNELS, env={"ARCHITECTURE": 80}))["compiles"] == 4
    assert [*explained(site).values()] == ["other GPU"] * 4
    assert hits_in_stats(site, "triton") == 8


@pytest.mark.large
def test_a_cleared_kernel_does_not_come_from_tritons_directory_on_the_node(site):
    site.python(KERNELS, node="a")
    site.call(JITSTASH, "clear", "--framework", "triton", "--label", "square")
    assert printed(site.python(KERNELS, node="a"))["compiles"] == 2


@pytest.mark.large
def test_the_ranks_of_a_node_compile_each_kernel_once(site):
    ranks = [site.start(JITSTASH, "run", "--", PYTHON, KERNELS, node="a") for _ in range(3)]
    counts = [json.loads(rank.communicate(timeout=300)[0]) for rank in ranks]
    assert sum(count["compiles"] for count in counts) == 4
    assert len({count["result"] for count in counts}) == 1


@pytest.mark.large
def test_a_failed_compile_keeps_nobody_waiting(site):
    script = program(
        site,
        """
        @triton.jit
        def wrong(out):
            tl.static_assert(False)

        try:
            build(wrong)
        except triton.CompilationError:
            print("refused", flush=True)
        sys.stdin.read()
        """,
    )
    with site.start(JITSTASH, "run", "--", PYTHON, script, node="a") as first:
        assert first.stdout.readline() == "refused\n"
        assert site.python(script, node="a", timeout=50).stdout == "refused\n"


def test_the_front_end_runs_once_for_each_compile_and_a_moved_kernel_is_a_hit(site):
    text = """
        import itertools
        draws = itertools.count(int(os.environ["N"]))

        @triton.constexpr_function
        def draw():
            return next(draws)

        @triton.jit
        def kernel(out):
            tl.store(out, draw())

        print(*(f"{n}.0" in build(kernel).asm["ttir"] for n in (3, 4)), next(draws))
    """
    assert site.python(program(site, text), env={"N": 3}).stdout == "True True 5\n"
    moved = site.write("elsewhere/other.py", START + textwrap.dedent(text))
    result = site.python(moved, env={"N": 3})
    assert (result.stdout, result.report["compiles"]) == ("True True 5\n", 0)
    site.python(moved, env={"N": 7})
    assert {*explained(site).values()} == {"source changed"}


@pytest.mark.large
def test_a_constant_that_holds_a_data_set_reaches_no_shared_tier_and_no_label(site):
    text = """
        @triton.jit
        def kernel(out, ROWS: tl.constexpr):
            for n in tl.static_range(len(ROWS)):
                tl.store(out + n, ROWS[n])

        build(kernel, ROWS=tuple(n / 7 for n in range(600)))
    """
    site.tier.mkdir()
    site.tier.chmod(0o3770)
    site.python(program(site, text))
    assert (site.packs(), [*explained(site)]) == ([], ["kernel(*fp32, ROWS=tuple)"])


@pytest.mark.large
def test_a_version_with_one_more_parameter_is_left_alone_with_a_warning(site):
    newer = """
        tuner = triton.runtime.Autotuner
        tuner.check_disk_cache = lambda self, tuning_key, configs, bench_fn, more: None
        stock = triton.compile, tuner.__init__, None
        import jitstash; jitstash.enable()
        now = triton.compile, tuner.__init__, triton.knobs.cache.manager_class
        print(now == stock)
    """
    result = site.call(PYTHON, program(site, newer))
    assert (result.stdout, result.stderr.count("cannot attach to triton")) == ("True\n", 1)


@pytest.mark.large
def test_a_back_end_that_was_changed_before_enable_is_run_every_time(site):
    text = """
        from triton.backends.nvidia.compiler import CUDABackend
        stock = CUDABackend.make_ptx
        CUDABackend.make_ptx = lambda *arguments: stock(*arguments)
        import jitstash; jitstash.enable()

        @triton.jit
        def kernel(out):
            tl.store(out, 1)

        build(kernel)
    """
    site.call(PYTHON, program(site, text))
    [compiled] = site.json("explain")["compiled"]
    assert compiled["detail"] == "the program has replaced CUDABackend.make_ptx"


@pytest.mark.parametrize(
    ("variables", "timed_again"),
    [
        ({"ASK": 1}, 0),
        ({}, 2),
        ({"JITSTASH_CACHE": "all"}, 0),
        ({"JITSTASH_CACHE": "all", "SIZES": "tl.float16, tl.float32"}, 2),  # Not JSON.
        ({"JITSTASH_CACHE": "none", "ASK": 1}, 2),
    ],
)
@pytest.mark.large
def test_autotuning_results(site, variables, timed_again):
    script = program(site, TUNED)
    assert printed(site.python(script, env=variables)) == [2, 1]
    assert printed(site.python(script, env=variables)) == [timed_again, 1]


@pytest.mark.large
def test_another_gpu_model_is_tuned_anew(site):
    site.python(program(site, TUNED), env={"ASK": 1})
    other = "from jitstash.adapters.common import hardware\nhardware.gpus = lambda: '0x2335'\n"
    assert printed(site.python(program(site, other + TUNED), env={"ASK": 1})) == [2, 1]


@pytest.mark.large
def test_tritons_own_c_modules_need_no_compiler_when_warm(site):
    script = program(
        site,
        """
        from triton.runtime.build import compile_module_from_src
        code = '''
        #include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "cuda_utils", "built"};
        PyMODINIT_FUNC PyInit_cuda_utils(void) { return PyModule_Create(&module); }
        '''
        print(compile_module_from_src(code, "cuda_utils").__doc__)
        """,
    )
    assert (
        site.python(script).stdout == site.python(script, env={"CC": "false"}).stdout == "built\n"
    )


@pytest.mark.large
def test_none_and_dumping_compile_what_the_tier_holds(site):
    site.python(KERNELS, node="a")
    packs = site.packs()
    dump = {"TRITON_KERNEL_DUMP": 1, "TRITON_DUMP_DIR": site.root / "dump"}
    for variables in ({"JITSTASH_CACHE": "none"}, dump):
        assert printed(site.python(KERNELS, node="a", env=variables))["compiles"] == 4
    assert site.packs() == packs
    assert [file for file in files_in(site.root / "dump") if file.suffix == ".ptx"]


@pytest.mark.large
def test_the_users_own_directory_is_filled_and_their_own_manager_is_left_alone(site):
    site.python(KERNELS)
    own = {"TRITON_CACHE_DIR": site.root / "own"}
    assert printed(site.python(KERNELS, env=own))["hits"] == 4
    assert len([*(site.root / "own").rglob("*.cubin")]) == 4
    manager = {"TRITON_CACHE_MANAGER": "triton.runtime.cache:FileCacheManager"}
    assert printed(site.python(KERNELS, env=manager))["hits"] == 0


@pytest.mark.large
def test_without_the_hook_home_stays_clean_and_no_later_run_gets_a_kernel(site):
    assert [printed(site.run(*WITHOUT_HOOK, KERNELS, node="a"))["compiles"] for _ in range(2)] == [
        4,
        4,
    ]
