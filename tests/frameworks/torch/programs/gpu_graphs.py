"""Has Inductor compile some graphs for a GPU, and runs none. Its arguments are their numbers."""

import sys

import torch
from torch._inductor.compile_fx import compile_fx_inner
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.virtualized import V
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

FUNCTIONS = (lambda x: ((x * x + 1).relu().sum(),), lambda x: (x.cos(),))

torch._inductor.config.pattern_matcher = False  # It would make real tensors.
torch._inductor.config.compile_threads = 1
for number in sys.argv[1:]:
    with torch._subclasses.FakeTensorMode(shape_env=ShapeEnv()) as mode:
        x = torch.empty(64, 64, device="cuda")
        graph = make_fx(FUNCTIONS[int(number)], select_decomp_table())(x)
    with V.set_fake_mode(mode), torch._guards.tracing(torch._guards.TracingContext(mode)):
        compile_fx_inner(graph, [x])
