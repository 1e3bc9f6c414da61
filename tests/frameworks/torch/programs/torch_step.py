"""Trains a small network under torch.compile, and prints the result and PyTorch's own counts.

Under torchrun it is data-parallel, and averages the loss within the compiled graph.
"""

import hashlib
import json
import os
import sys

import torch
import torch.distributed as dist
from torch._dynamo.utils import counters
from torch.distributed import _functional_collectives as collectives

commands = []
sys.addaudithook(lambda event, given: event == "subprocess.Popen" and commands.append(given[1]))


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = torch.nn.Linear(8, 16), torch.nn.Linear(16, 1)
        self.norm = torch.nn.LayerNorm(16)

    def forward(self, x, y):
        loss = (self.last(self.norm(torch.nn.functional.gelu(self.first(x)))) - y).square().mean()
        if dist.is_initialized():
            return loss, collectives.all_reduce(loss.detach(), "sum", dist.group.WORLD)
        return loss, loss.detach()


torch.manual_seed(0)
torch.set_num_threads(1)
device = os.environ.get("DEVICE", "cpu")
network = Network().to(device)
model = torch.compile(network)
if "RANK" in os.environ:
    dist.init_process_group("gloo")
    torch._functorch.config._sync_decision_cross_ranks = "SYNC_PARTITIONS" in os.environ
    model = torch.nn.parallel.DistributedDataParallel(model)
    torch.manual_seed(dist.get_rank())
x, y = torch.randn(32, 8).to(device), torch.randn(32, 1).to(device)
optimizer = torch.optim.SGD(network.parameters(), lr=0.01)
for _ in range(3):
    optimizer.zero_grad()
    loss, total = model(x, y)
    loss.backward()
    optimizer.step()

values = (total + 0, *network.parameters())
result = hashlib.sha256(b"".join(value.detach().cpu().numpy().tobytes() for value in values))
counts = {
    "hits": counters["inductor"]["fxgraph_cache_hit"],
    "compiles": counters["inductor"]["fxgraph_cache_miss"],
    "traces": counters["aot_autograd"]["autograd_cache_miss"],
    "builds": sum("-o" in command for command in commands),
}
if dist.is_initialized():
    dist.destroy_process_group()
print(json.dumps({"result": result.hexdigest(), **counts}))
