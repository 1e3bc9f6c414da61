"""Programs that use much of a framework give stock's results, cold and on a fresh node."""

import pytest
from kernel_rigs import needs, printed, stock_home
from ml_rigs import require_gpus
from rigs import PYTHON

CUPY = """
import cupy, cupyx.jit
import cupyx.scipy.ndimage, cupyx.scipy.signal, cupyx.scipy.sparse, cupyx.scipy.special

@cupyx.jit.rawkernel()
def reverse(source, target):
    target[cupyx.jit.threadIdx.x] = source[15 - cupyx.jit.threadIdx.x]

x = cupy.arange(256.0).reshape(16, 16) % 7
row = cupy.empty(16)
reverse[1, 16](x[3], row)
sparse = cupyx.scipy.sparse.csr_matrix(x)
found = [
    row, x.sum(axis=0), x.argmax(), x.astype("e").mean(), cupy.sort(x), cupy.unique(x),
    cupy.histogram(x, 5)[0], cupy.fft.fft2(x).real, cupy.linalg.inv(x + 50 * cupy.eye(16)),
    cupy.random.default_rng(1).random(size=4), cupyx.scipy.ndimage.gaussian_filter(x, 2),
    cupyx.scipy.ndimage.label(x > 3)[0], cupyx.scipy.special.erf(x), (sparse @ sparse).toarray(),
    cupyx.scipy.signal.lfilter(cupy.ones(2), cupy.array([2.0, 1.0]), x),
]
result = [array.tolist() for array in found]
"""
# PyTorch compiles these operators with NVRTC at their first call, with no torch.compile.
TORCH_OPERATORS = """
import torch
x = torch.arange(1.0, 5.0, device="cuda")
result = [f(x).tolist() for f in (torch.special.i0, torch.lgamma, torch.prod)]
"""
TORCH_TRAINING = """
import torch
torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True).cuda()
x = torch.randn(8, 16, 64, device="cuda")
model = torch.compile(layer, mode="reduce-overhead")
optimizer = torch.optim.SGD(layer.parameters(), 0.1)
for _ in range(4):
    optimizer.zero_grad()
    loss = (model(x) - x).square().mean()
    loss.backward()
    optimizer.step()
result = torch.allclose(model(x), layer(x), atol=1e-3), round(loss.item(), 3)
"""
TORCH_ATTENTION = """
import torch
from torch.nn.attention.flex_attention import flex_attention
torch.manual_seed(0)
q, k, v = torch.randn(3, 1, 2, 128, 64, device="cuda")
bias = lambda score, batch, head, row, column: score + (row - column) / 64
found = torch.compile(flex_attention)(q, k, v, bias)
eager = flex_attention(q, k, v, bias)
result = torch.allclose(found, eager, atol=1e-2), round(found.std().item(), 2)
"""
JAX = """
import jax, jax.numpy as jnp
images, weights = jnp.ones((4, 3, 16, 16)), jnp.arange(8 * 3 * 9.0).reshape(8, 3, 3, 3) % 3
def loss(weights):
    return jax.lax.conv(images, weights, (1, 1), "SAME").sum()
steps = jax.lax.scan(lambda total, x: (total + x, total), 0.0, jnp.arange(8.0))[1]
found = [
    jax.jit(jax.grad(loss))(weights), steps, jnp.sort(-steps), jnp.fft.fft(steps).real,
    jnp.linalg.cholesky(jnp.eye(4) * 4), jax.random.normal(jax.random.key(0), (4,)),
]
result = [array.tolist() for array in found]
"""
COUNT = {
    "cupy": "import cupy; print(cupy.cuda.runtime.getDeviceCount())",
    "torch": "import torch; print(torch.cuda.device_count())",
    "jax": "import jax; print(jax.device_count('gpu'))",
}
PROGRAMS = {
    "cupy": CUPY,
    "torch-operators": TORCH_OPERATORS,
    "torch-training": TORCH_TRAINING,
    "torch-attention": TORCH_ATTENTION,
    "jax": JAX,
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs(name.partition("-")[0])) for name in PROGRAMS]
)
def test_a_fresh_node_gives_the_stock_result_without_compiling(site, name):
    require_gpus(site, COUNT[name.partition("-")[0]])
    program = site.write("program.py", PROGRAMS[name] + "import json; print(json.dumps(result))")
    home = stock_home(site)
    common = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TMPDIR": home["HOME"]}
    stock = printed(site.call(PYTHON, program, env=common | home))
    ours = common | {"JITSTASH_CACHE": "all", "TMPDIR": site.root}
    cold, warm = (site.python(program, env=ours) for _ in range(2))
    assert printed(cold) == printed(warm) == stock
    assert cold.report["warnings"] == warm.report["warnings"] == []
    assert warm.report["compiled"] == []
    assert warm.report["hits"] > 0 or name == "torch-operators"  # Their cache ends with the run.
