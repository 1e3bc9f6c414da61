"""Triton, compiling for a named GPU. Only the autotuner needs a stand-in for the device."""

import json
import shutil
import textwrap

import pytest
from kernel_rigs import PROGRAMS, needs, printed
from ml_rigs import cold_then_warm_on_fresh_nodes, explained, hits_in_stats, needs_cluster, reasons
from rigs import JITSTASH, PYTHON, files_in

pytestmark = needs("triton")

KERNELS = PROGRAMS / "triton_kernels.py"
START = """
import os, sys, triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

def build(kernel, **constants):
    signature = {"out": "*fp32"} | dict.fromkeys(constants, "constexpr")
    return triton.compile(ASTSource(kernel, signature, constants), GPUTarget("cuda", 90, 32))
"""
# Each kernel stores N, or for the dtype converts by it. None of these ways is in Triton's key.
HIDDEN = """
import types
N = int(os.environ["N"])
settings = types.ModuleType("settings")
settings.VALUE = tl.constexpr(N)
KIND = {11: tl.float16, 22: tl.bfloat16}[N]
DEFAULT = tl.constexpr(N)

@triton.jit
def by_attribute(out):
    tl.store(out, settings.VALUE)

@triton.jit
def by_dtype(out):
    tl.store(out, tl.load(out).to(KIND))

@tl.core.builtin
def builtin(_semantic=None):
    return tl.constexpr(N)

@triton.jit
def by_builtin(out):
    tl.store(out, builtin())

@triton.jit
def with_default(value: tl.constexpr = DEFAULT):
    return value

@triton.jit
def by_default(out):
    tl.store(out, with_default())

@triton.constexpr_function
def computed():
    return N

@triton.jit
def by_constexpr_function(out):
    tl.store(out, computed())

@triton.jit
def by_argument(out, callee: tl.constexpr):
    callee(out)

class Base:
    SCALE = N

class Child(Base):
    pass

class Private:
    _K = N

@triton.jit
def by_base(out, CFG: tl.constexpr):
    tl.store(out, CFG.SCALE)

@triton.jit
def by_private(out, CFG: tl.constexpr):
    tl.store(out, CFG._K)

for compiled in build(by_base, CFG=Child), build(by_private, CFG=Private):
    print(repr(compiled.asm["ttir"]))
kernels = [by_attribute, by_dtype, by_builtin, by_default, by_constexpr_function]
for compiled in *map(build, kernels), build(by_argument, callee=by_attribute):
    print(repr(compiled.asm["ttir"]))
"""
# Each holds N where neither its text nor its own public members show it.
HOLDERS = """
import abc, collections, dataclasses, enum, typing
from jitstash.adapters.triton.dependencies import Opaque, left_out

def holders(n):
    class Base(abc.ABC):
        SCALE = n
    class Child(Base): pass
    class Private:
        _K = n
    class Outer:
        class Inner(Base): pass
    class Meta(type):
        SCALE = n
    class Made(metaclass=Meta): pass
    class Indexed:
        def __class_getitem__(cls, index):
            return n
    @dataclasses.dataclass(frozen=True)
    class Inherits(Base):
        size: int = 1
    @dataclasses.dataclass(slots=True)
    class Slotted:
        size: int = n
    class Pair(typing.NamedTuple):
        size: int
        @property
        def scale(self):
            return n
    class Row(collections.namedtuple("Row", "size"), Private): pass
    class Mode(enum.IntEnum):
        FAST = 1
        def scale(self):
            return n
    class Flags(enum.Flag):
        ONE, OTHER = 1, 2**n
    def function(): pass
    function.SCALE = n
    extended = dataclasses.make_dataclass("Extended", [])()
    extended._k = n
    classes = Child, Private, Outer, Made, Indexed, Slotted, Flags, abc.ABCMeta("A", (), {"K": n})
    return *classes, Inherits(), Slotted(), Pair(1), Row(1), Mode.FAST, function, extended

@triton.jit
def kernel(out, CFG: tl.constexpr):
    pass

def key(holder):
    return left_out(ASTSource(kernel, {"out": "*fp32", "CFG": "constexpr"}, {"CFG": holder}))

for first, same, other in zip(holders(1), holders(1), holders(2)):
    assert key(first) == key(same) != key(other), first
try:
    key(os)
except Opaque as error:
    print(error)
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


def test_the_ranks_of_a_node_compile_each_kernel_once(site):
    ranks = [site.start(JITSTASH, "run", "--", PYTHON, KERNELS, node="a") for _ in range(3)]
    counts = [json.loads(rank.communicate(timeout=300)[0]) for rank in ranks]
    assert sum(count["compiles"] for count in counts) == 4
    assert len({count["result"] for count in counts}) == 1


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


def test_what_tritons_key_leaves_out_is_a_miss(site):
    script = program(site, HIDDEN)
    before = site.python(script, node="a", env={"N": 11}).stdout.splitlines()
    after = site.python(script, node="a", env={"N": 22}).stdout.splitlines()
    assert {*explained(site).values()} == {"source changed"}
    stock = site.stock(script, env={"N": 22, "TRITON_CACHE_DIR": site.root / "stock"})
    assert after == stock.stdout.splitlines()
    assert [old != new for old, new in zip(before, after, strict=True)] == [True] * 8
    again = site.python(script, env={"N": 11})
    assert (again.stdout.splitlines(), again.report["compiles"]) == (before, 0)


def test_all_that_a_class_or_an_instance_holds_is_in_the_key(site):
    assert site.python(program(site, HOLDERS)).stdout == "it uses an object of type module\n"


def test_a_version_with_one_more_parameter_is_left_alone_with_a_warning(site):
    newer = """
        tuner = triton.runtime.Autotuner
        tuner.check_disk_cache = lambda self, tuning_key, configs, bench_fn, more: None
        stock = triton.compile, tuner.__init__, ASTSource.hash, None
        import jitstash; jitstash.enable()
        now = triton.compile, tuner.__init__, ASTSource.hash, triton.knobs.cache.manager_class
        print(now == stock)
    """
    result = site.call(PYTHON, program(site, newer))
    assert (result.stdout, result.stderr.count("cannot attach to triton")) == ("True\n", 1)


def test_aggregates_and_enums_are_cached(site):
    script = program(
        site,
        """
        import enum
        from triton.language.extra import libdevice

        class Mode(enum.Enum):
            FAST = int(os.environ["N"])

        FAST = tl.constexpr(Mode.FAST)

        @tl.core._aggregate
        class Box:
            value: tl.tensor

            @triton.jit
            def doubled(self):
                return self.value * 2

        @triton.jit
        def kernel(out, mode: tl.constexpr):
            if mode == FAST:
                tl.store(out, libdevice.exp(Box(tl.load(out)).doubled()))

        build(kernel, mode=FAST)
        """,
    )
    reports = [site.python(script, env={"N": n}).report for n in (1, 1, 2)]
    assert [(report["hits"], report["uncacheable"]) for report in reports] == [
        (0, 0),
        (1, 0),
        (0, 0),
    ]


def test_a_kernel_that_reads_the_environment_is_compiled_every_time(site):
    script = program(
        site,
        """
        @triton.constexpr_function
        def setting():
            return int(os.environ["N"])

        @triton.jit
        def kernel(out):
            tl.store(out, setting())

        print(build(kernel).asm["ttir"])
        """,
    )
    for n in (3, 4):
        result = site.python(script, node="a", env={"N": n})
        assert f"{n}.000000e+00" in result.stdout
        assert reasons(result) == ["it uses an object of type _Environ"]
    assert site.packs() == []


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
def test_autotuning_results(site, variables, timed_again):
    script = program(site, TUNED)
    assert printed(site.python(script, env=variables)) == [2, 1]
    assert printed(site.python(script, env=variables)) == [timed_again, 1]


def test_another_gpu_model_is_tuned_anew(site):
    site.python(program(site, TUNED), env={"ASK": 1})
    other = "import jitstash.adapters.ml\njitstash.adapters.ml.gpus = lambda: '0x2335'\n"
    assert printed(site.python(program(site, other + TUNED), env={"ASK": 1})) == [2, 1]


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


def test_none_and_dumping_compile_what_the_tier_holds(site):
    site.python(KERNELS, node="a")
    packs = site.packs()
    dump = {"TRITON_KERNEL_DUMP": 1, "TRITON_DUMP_DIR": site.root / "dump"}
    for variables in ({"JITSTASH_CACHE": "none"}, dump):
        assert printed(site.python(KERNELS, node="a", env=variables))["compiles"] == 4
    assert site.packs() == packs
    assert [file for file in files_in(site.root / "dump") if file.suffix == ".ptx"]


def test_the_users_own_directory_is_filled_and_their_own_manager_is_left_alone(site):
    site.python(KERNELS)
    own = {"TRITON_CACHE_DIR": site.root / "own"}
    assert printed(site.python(KERNELS, env=own))["hits"] == 4
    assert len([*(site.root / "own").rglob("*.cubin")]) == 4
    manager = {"TRITON_CACHE_MANAGER": "triton.runtime.cache:FileCacheManager"}
    assert printed(site.python(KERNELS, env=manager))["hits"] == 0


def test_home_stays_clean_without_the_hook(site):
    assert printed(site.python("-I", KERNELS))["compiles"] == 4
