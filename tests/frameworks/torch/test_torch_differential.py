"""torch.compile gives what it gives with an empty cache."""

import pytest
from differential import compare, seeds
from kernel_rigs import needs

TORCH = """
import torch
aten = torch.ops.aten
N = int(open("n").read())
compile, f = torch.compile, lambda x: torch.sin(@E)
exec(open("case.py").read())
x = torch.arange(4.0, requires_grad=True)
y = compile(f)(x)
result = y.tolist(), y.requires_grad and torch.autograd.grad(y.sum(), x)[0].tolist()
"""
PASS = """
def rewrite(graph):
    for node in graph.find_nodes(op="call_function", target=aten.sin.default):
        node.target, node.args = aten.mul.Tensor, (*node.args, N)
"""
TORCH_CHANNELS = {
    "pattern": """
        from torch._inductor.fx_passes.post_grad import pass_patterns
        from torch._inductor.pattern_matcher import fwd_only, register_replacement
        found, made = lambda x: torch.sin(x), lambda x: x * N
        register_replacement(found, made, [torch.ones(4)], fwd_only, pass_patterns[0])
    """,
    "lowering": """
        import functools
        from torch._inductor.lowering import lowerings
        sin = lambda x: lowerings[aten.mul.Tensor](x, N)
        lowerings[aten.sin.default] = functools.wraps(lowerings[aten.sin.default])(sin)
    """,
    "own_lowering": """
        from torch._inductor.lowering import lowerings
        names = "cos tan tanh exp neg sqrt log1p atan".split()
        lowerings[aten.sin.default] = lowerings[getattr(aten, names[N - 2]).default]
    """,
    "decomposition": "from torch._inductor.decomposition import decompositions\n"
    "decompositions[aten.sin.default] = lambda x: x * N",
    "given_decomposition": """
        from torch._inductor.compile_fx import compile_fx
        table = {aten.sin.default: lambda x: x * N}
        backend = lambda graph, inputs: compile_fx(graph, inputs, decompositions=table)
        compile = torch.compile(backend=backend)
    """,
    "python_kernel": """
        aten.sin.default.py_impl(torch._C.DispatchKey.Autograd)(lambda x: x * N)
    """,
    "pass_with_fixed_uuid": PASS
    + """
from torch._inductor.custom_graph_pass import CustomGraphPass
class Pass(CustomGraphPass):
    __call__ = lambda self, graph: rewrite(graph)
    uuid = lambda self: "the same"
compile = torch.compile(options={"post_grad_custom_post_pass": Pass()})
""",
    "replaced_generator": """
        from torch._inductor.codegen.cpp import CppOverrides, CppVecOverrides
        for overrides in CppOverrides, CppVecOverrides:
            overrides.sin = staticmethod(lambda x: f"{x} * decltype({x})({N})")
    """,
    "header": {
        "a.h": "#pragma once\nconstexpr float own = @N;",
        "case.py": """
            import os
            from torch._inductor.codegen import cpp
            from torch._inductor.codecache import CppPythonBindingsCodeCache as Cache
            stock = Cache.load_pybinding_async.__func__
            def load(cls, types, code, *more, **named):
                code = f'#include "{os.getcwd()}/a.h"\\n' + code.replace("12345.0", "own")
                return stock(cls, types, code, *more, **named)
            Cache.load_pybinding_async = classmethod(load)
            f = lambda x: x * 12345.0
        """,
    },
    "backward_formula": """
        @torch.library.custom_op("test::same", mutates_args=())
        def same(x: torch.Tensor) -> torch.Tensor:
            return x.clone()
        same.register_fake(torch.empty_like)
        same.register_autograd(lambda _, slope: slope * N)
        f = lambda x: same(@E)
    """,
    "constant_result": """
        @torch._dynamo.assume_constant_result
        def read():
            return torch.full((4,), float(open("n").read()))
        f = lambda x: @E * read()
    """,
    "allowed_in_graph": """
        @torch.compiler.allow_in_graph
        def scale(x):
            return x * N
        f = lambda x: scale(@E)
    """,
    "replaced_api": """
        torch.relu = lambda x: x * N
        f = lambda x: torch.nn.functional.relu(@E)
    """,
    "own_directory": """
        import os
        from torch._inductor.decomposition import decompositions
        if "EMPTY_CACHES" not in os.environ:
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("../own")
        decompositions[aten.sin.default] = lambda x: x * N
    """,
    "offset": """
        part = torch.arange(20.0)[N : N + 4]
        strided = torch.compile(lambda t: t.as_strided((4,), (1,), 10) + 1)
        compile = lambda _: lambda x: strided(part) * N
    """,
    "shared_storage": """
        whole = torch.arange(20.0)
        def both(a, b):
            a.mul_(10)
            return a + b
        compile = lambda _: lambda x: torch.compile(both)(whole[:10], whole[N : N + 10])
    """,
    "declared_shape": """
        @torch.library.custom_op("test::repeat", mutates_args=("seen",))
        def repeat(x: torch.Tensor, seen: torch.Tensor) -> torch.Tensor:
            return x.repeat(N)
        repeat.register_fake(lambda x, seen: x.new_empty(4 * N))
        f = lambda x: repeat(x.detach(), torch.zeros(1)).sum()
    """,
    "range": """
        def compile(f):
            sized = torch.arange(float(N + 8))
            torch._dynamo.mark_dynamic(sized, 0, min=N, max=100)
            return lambda x: torch.compile(lambda x: x.sum())(sized)
    """,
    "global": "f = lambda x: @E * N",
    "list": "table = [N, 1, 2, 3]\nf = lambda x: @E * torch.tensor(table)",
}


@needs("torch")
@seeds
@pytest.mark.large
def test_torch(site, seed):
    compare(
        *(site, seed),
        modules="torch._dynamo",
        caches="TORCHINDUCTOR_CACHE_DIR",
        channels=TORCH_CHANNELS,
        common={"main.py": TORCH, "n": "@N"},
        unshared=TORCH_CHANNELS.keys() - {"global", "list", "offset", "shared_storage", "range"},
        env={"TORCHINDUCTOR_COMPILE_THREADS": 1, "TORCHINDUCTOR_VEC_ISA_OK": 1},
    )
