"""torch.compile on the CPU. PyTorch's fake process group stands in where no data must move."""

import textwrap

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
)
from rigs import PYTHON, programs_of

pytestmark = needs("torch")

STEP = programs_of("torch") / "torch_step.py"
START = """
import json, os, sys, torch
from torch._dynamo.utils import counters
commands = []
sys.addaudithook(lambda event, given: event == "subprocess.Popen" and commands.append(given[1]))

def finish(result=None):
    print(json.dumps({
        "result": result,
        "graphs": counters["inductor"]["fxgraph_cache_miss"],
        "traces": counters["aot_autograd"]["autograd_cache_miss"],
        "kernels": sum(any(".main.cpp" in word for word in command) for command in commands),
    }))

def join(rank):
    from torch.testing._internal.distributed.fake_pg import FakeStore
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=rank, world_size=2)
"""
SUM = "finish(torch.compile(lambda x: (x * 2).sum())(torch.arange(100.0)).item())\n"
# It needs no C++ kernel, and so compiles quickly.
PRODUCT = "finish(torch.compile(lambda x: x @ x)(torch.ones(32, 32))[0, 0].item())\n"


@pytest.fixture
def run(site, tmp_path_factory):
    # Inductor keeps its precompiled header there, and all tests can use the one.
    headers = tmp_path_factory.getbasetemp() / "inductor"
    headers.mkdir(exist_ok=True)

    def run(text, before="", node=None, **variables):
        script = site.write("program.py", before + START + textwrap.dedent(text))
        result = site.python(script, node=node, env={"TMPDIR": headers} | variables)
        run.reasons, run.warnings = reasons(result), result.report["warnings"]
        assert run.warnings == [] or before
        assert "FutureWarning" not in result.stderr
        return tuple(printed(result).values())

    return run


def torchrun(port):
    place = f"--master-addr 127.0.0.1 --local-addr 127.0.0.1 --master-port {port}"
    launch = f"{PYTHON} -m torch.distributed.run --nnodes 2 --node-rank $SLURM_NODEID {place}"
    return "sh", "-c", f"GLOO_SOCKET_IFNAME=lo exec {launch} {STEP}"


@needs_cluster
def test_a_warm_job_on_fresh_nodes_compiles_and_builds_nothing(site):
    cold, warm = cold_then_warm_on_fresh_nodes(STEP)
    stock = printed(site.stock(STEP, env={"TMPDIR": site.root}))
    assert (cold["result"], cold["compiles"]) == (stock["result"], 2)
    nothing = {"compiles": 0, "traces": 0, "builds": 0}
    assert warm == [{"result": stock["result"], "hits": 2} | nothing] * 2


@needs_cluster
@pytest.mark.parametrize("ranks_wait", [False, True])
@pytest.mark.large
def test_torchrun_finishes_cold_warm_and_with_one_nodes_tier_failing(ranks_wait):
    jobs = cold_warm_and_failing(torchrun, **{"SYNC_PARTITIONS": 1} if ranks_wait else {})
    assert len({rank["result"] for job in jobs for rank in job}) == 1

    def count(name):
        return [[int(rank[name] > 0) for rank in job] for job in jobs]

    assert count("compiles") == count("builds") == [[1, 1], [0, 0], [0, 1]]
    assert count("traces") == ([[1, 1]] * 3 if ranks_wait else [[1, 1], [0, 0], [0, 1]])


@pytest.mark.large
def test_one_key_keeps_a_value_for_each_guard(run):
    text = """
        pool = torch.compile(lambda x: torch.nn.functional.adaptive_avg_pool2d(x, 2), dynamic=True)
        n = int(os.environ["N"])
        image = torch.arange(n * n * 1.0).reshape(1, n, n)
        right = torch.allclose(pool(image), pool.__wrapped__(image))
        finish([right, counters["aot_autograd"]["autograd_cache_guard_miss"]])
    """
    assert run(text, N=5)[:3] == ([True, 0], 1, 1)
    assert run(text, N=6)[:3] == ([True, 1], 1, 1)
    assert run(text, N=5) == run(text, N=6) == ([True, 0], 0, 0, 0)


@pytest.mark.large
def test_keys_cover_the_processor_the_vector_width_and_the_compiler(site, run):
    assert run(SUM) == (9900, 1, 1, 1)
    assert run(SUM, before=ON_ANOTHER_CPU) == (9900, 1, 1, 1)
    assert {*explained(site).values()} == {"other CPU"}
    # As when the compiler's trial of an instruction set fails.
    narrow = "import torch._inductor.cpu_vec_isa as isa\nisa.supported_vec_isa_list = []\n"
    assert run(narrow + SUM) == (9900, 2, 1, 1)  # The graph misses within the trace's entry too.
    other = site.write(
        "bin/g++", '#!/bin/sh\n[ "$1" = -v ] && echo 99\nPATH=${PATH#*:} exec g++ "$@"'
    )
    other.chmod(0o755)
    assert run(SUM, PATH=f"{other.parent}:{site.environment()['PATH']}") == (9900, 0, 0, 1)
    assert run(SUM) == (9900, 0, 0, 0)
    assert hits_in_stats(site, "torch") >= 3


@pytest.mark.large
def test_a_cpp_wrapper_is_shared_and_one_thread_can_build(run):
    settings = {"TORCHINDUCTOR_CPP_WRAPPER": 1, "TORCHINDUCTOR_COMPILE_THREADS": 1}
    assert run(SUM, **settings) == (9900, 1, 1, 1)
    assert run(SUM, **settings) == (9900, 0, 0, 0)


@pytest.mark.large
def test_a_custom_operators_new_backward_formula_takes_effect(run):
    text = """
        @torch.library.custom_op("test::same", mutates_args=())
        def same(x: torch.Tensor) -> torch.Tensor:
            return x.clone()

        same.register_fake(torch.empty_like)
        same.register_autograd(lambda _, slope: slope * int(os.environ["N"]))
        x = torch.ones((), requires_grad=True)
        torch.compile(lambda x: same(x))(x).backward()
        finish(x.grad.item())
    """
    assert run(text, node="a", N=2)[0] == 2
    assert run(text, node="a", N=3)[0] == 3
    assert run(text, N=2) == (2, 0, 1, 0)
    assert run.reasons == ["its key lacks the backward formula of test.same.default"]


@pytest.mark.large
def test_with_a_foreign_registration_only_the_kernels_are_shared(run):
    fallback = "from torch._inductor.lowering import make_fallback\n"
    fallback += "make_fallback(torch.ops.aten.tan, warn=False, override_decomp=True)\n"
    assert run(SUM) == (9900, 1, 1, 1)
    assert run(fallback + SUM) == run(fallback + SUM) == (9900, 1, 1, 0)
    assert {reason.rpartition(".")[0] for reason in run.reasons} == {
        "the program has changed torch._inductor.lowering"
    }


@pytest.mark.large
def test_common_models_are_not_taken_for_foreign_code(run):
    text = """
        import torch.distributed.tensor, torch.ao.quantization
        from torch import nn
        torch.manual_seed(0)
        layers = nn.Sequential(nn.Conv2d(2, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(2))
        model = nn.Sequential(layers, nn.TransformerEncoderLayer(4, 2, 8, batch_first=True))
        optimizer = torch.optim.Adam(model.parameters())
        compiled = torch.compile(model)
        compiled(torch.ones(2, 2, 4, 4)).sum().backward()
        optimizer.step()
        torch.vmap(torch.sin)(torch.ones(2))
        schema = "(Tensor x) -> Tensor"
        torch.library.custom_op("primes::same", torch.clone, mutates_args=(), schema=schema)
        with torch.no_grad():
            compiled.eval()(torch.ones(2, 2, 4, 4))
        torch._dynamo.reset()
        torch.compile(torch.linalg.eigvalsh)(torch.eye(2))
        torch.compile(lambda x: x @ x, dynamic=True)(torch.ones(32, 32))
        finish()
    """
    assert run(text)[1] > 3
    assert run.reasons == []
    assert run(text) == (None, 0, 0, 0)


@pytest.mark.large
def test_a_compile_counts_though_inductors_own_switch_is_off(run):
    run(PRODUCT, before="\n", TORCHINDUCTOR_FORCE_DISABLE_CACHES=1)
    assert run.reasons == ["its framework's cache is off"]


@pytest.mark.large
def test_a_backend_switch_that_pytorchs_key_lacks_is_a_miss(run):
    assert run(PRODUCT)[1:3] == (1, 1)
    assert run("torch.backends.cuda.enable_flash_sdp(False)\n" + PRODUCT)[1:3] == (1, 1)
    assert run("torch.set_flush_denormal(True)\n" + PRODUCT)[1:3] == (1, 1)


@pytest.mark.large
def test_a_graph_that_holds_a_data_set_stays_on_the_node(site, run):
    text = """
        data = [n / 7 for n in range(2000)]
        finish(torch.compile(lambda x: x @ torch.tensor(data))(torch.ones(40, 2000))[0].item())
    """
    assert run(text, node="a")[1:3] == (1, 1)
    assert [label for label in site.labels() if "lambda" in label] == []
    assert run(text, node="a")[1:3] == (0, 0)


@pytest.mark.large
def test_a_rank_never_loads_another_ranks_slice_of_a_dtensor(run):
    text = """
        join(int(os.environ["N"]))
        from torch.distributed.tensor import DTensor, Replicate, Shard, init_device_mesh
        mesh = init_device_mesh("cpu", (2,))
        whole = DTensor.from_local(torch.arange(4.0), mesh, [Replicate()], run_check=False)
        part = torch.compile(lambda x: x.redistribute(placements=[Shard(0)]).to_local())
        finish(part(whole).tolist())
    """
    assert [run(text, N=rank)[:3] for rank in (0, 1, 1)] == [
        ([0, 1], 1, 1),
        ([2, 3], 1, 1),
        ([2, 3], 0, 0),
    ]


@needs("mpi4py")
@pytest.mark.large
def test_graphs_whose_compile_waits_for_other_ranks_come_only_from_an_agreed_snapshot(run):
    text = """
        from torch.distributed._functional_collectives import all_reduce
        from torch._inductor import config_comms
        join(0)

        def misses(function, **options):
            torch._dynamo.reset()
            counters.clear()
            torch.compile(function, options=options)(torch.ones(32, 32))
            return counters["inductor"]["fxgraph_cache_miss"]

        def alone(x):
            return x @ x

        def together(x):
            return all_reduce(x @ x, "sum", torch.distributed.group.WORLD)

        def gather(found, one, *_, **__):
            found[:] = one, one

        torch.distributed.all_gather_object = gather
        config_comms.runtime_estimations_align_across_all_distributed_ranks = True
        finish([
            misses(together),
            misses(alone, reorder_for_compute_comm_overlap=True),
            misses(together, reorder_for_compute_comm_overlap=True),
            misses(alone, distributed_max_autotune_gemm=True),
        ])
    """
    assert run(text, node="a")[0] == [1, 1, 1, 1]
    assert run(text, node="a")[0] == [0, 0, 1, 1]
    assert run(text, before=AFTER_PRELOAD)[0] == [0, 0, 0, 0]


@pytest.mark.large
def test_redis_is_asked_only_when_the_user_turns_it_on(site, run):
    site.write(
        "redis.py",
        """
        asked = []

        class Redis:
            def __init__(self, **address):
                asked.append(address)

            def get(self, key):
                return None

            def set(self, key, value):
                pass
        """,
    )
    text = """
        import redis
        torch.compile(lambda x: x @ x)(torch.ones(32, 32))
        settings = dict(os.environ)
        for config in torch._inductor.config, torch._functorch.config:
            settings |= config.get_config_copy()
        on = [name for name, value in settings.items() if value and "remote" in name.lower()]
        on_by_default = {"non_blocking_remote_cache_write"} | {n for n in on if "binary" in n}
        finish([bool(redis.asked), sorted(set(on) - on_by_default)])
    """
    assert run(text)[0] == [False, []]
    broken = (
        "import jitstash.adapters.common.patching\ndel jitstash.adapters.common.patching.expect\n"
    )
    assert run(text, before=broken)[:2] == ([False, []], 1)
    assert any("cannot attach to torch" in warning for warning in run.warnings)
    assert run(text, TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE=1)[0][0]


@needs("triton")
@pytest.mark.large
def test_inductors_workers_share_the_triton_kernels_that_they_compile(run):
    text = """
        import runpy
        from torch._inductor.compile_worker.subproc_pool import SubprocPool
        pool = SubprocPool(1)
        pool.submit(exec, f"import runpy; runpy.run_path({os.environ['KERNELS']!r})", {}).result()
        pool.shutdown()
        finish(runpy.run_path(os.environ["KERNELS"])["hits"])
    """
    assert run(text, KERNELS=programs_of("triton") / "triton_kernels.py")[0] == [True] * 4


@pytest.mark.large
def test_the_best_launch_configuration_is_shared_and_a_refined_one_wins(run):
    text = """
        from torch._inductor.runtime.autotune_cache import AutotuneCache
        from torch._inductor.runtime.runtime_utils import cache_dir
        from torch._inductor.runtime.triton_compat import Config
        cache = AutotuneCache.create({}, os.path.join(cache_dir(), "ab", "kernel.py"), "configs")
        if not (best := cache._read()):
            cache.save(Config({"XBLOCK": 64}), 10**9)
            cache.save(Config({"XBLOCK": 128}), 10**9, found_by_coordesc=True)
        finish(best and best["XBLOCK"])
    """
    assert [run(text)[0], run(text)[0]] == [None, 128]


@pytest.mark.large
def test_max_autotune_times_an_operator_once_for_all_graphs(run):
    text = """
        torch._inductor.config.freezing = True
        layer = torch.nn.Linear(32, 32).eval()
        function = getattr(torch, os.environ["AFTER"])
        with torch.no_grad():
            torch.compile(lambda x: function(layer(x), 0), mode="max-autotune")(torch.ones(8, 32))
        finish(counters["inductor"]["select_algorithm_autotune"])
    """
    assert [run(text, AFTER=name)[0] for name in ("cumsum", "cumprod")] == [1, 0]


@pytest.mark.large
def test_the_users_own_directory_still_gets_its_graphs(site, run):
    for name, compiles in (("cold", 1), ("warm", 0)):
        assert run(PRODUCT, TORCHINDUCTOR_CACHE_DIR=site.root / name)[:2] == (32, compiles)
        assert len([*(site.root / name).glob("fxgraph/*/*/*")]) == 1


@pytest.mark.large
def test_loaded_artifacts_are_used_and_not_published(site, run):
    save = "open('saved', 'wb').write(torch.compiler.save_cache_artifacts()[0])\n"
    run(PRODUCT + save, JITSTASH_SHARE="none")
    load = "torch.compiler.load_cache_artifacts(open('saved', 'rb').read())\n"
    assert run(load + PRODUCT, node="a") == (32, 0, 0, 0)
    assert run(PRODUCT, node="a")[:3] == (32, 1, 1)


@pytest.mark.large
def test_none_compiles_what_the_tier_holds(site, run):
    run(SUM, node="a")
    packs = site.packs()
    result, *_, kernels = run(SUM, node="a", JITSTASH_CACHE="none")
    assert (result, kernels, site.packs()) == (9900, 1, packs)


@pytest.mark.large
def test_a_program_that_never_compiles_touches_no_tier(site, run):
    assert run("finish(torch.ones(2).sum().item())")[0] == 2
    assert not site.tier.exists()


@pytest.mark.large
def test_graphs_for_a_gpu_are_shared_whichever_is_compiled_first(site):
    """The first Triton kernel of a process changes a class of Inductor's, and a variable."""
    programs = programs_of("torch")
    absent = {"PYTHONPATH": programs / "absent_gpu", "PYTHONDONTWRITEBYTECODE": 1}
    cold, warm = (
        site.python(programs / "gpu_graphs.py", *order, env=absent) for order in ("01", "10")
    )
    assert (cold.report["uncacheable"], cold.report["warnings"]) == (0, [])
    assert (warm.report["hits"], warm.report["compiled"]) == (2, [])
