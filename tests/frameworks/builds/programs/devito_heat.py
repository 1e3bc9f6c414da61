"""Spreads heat with Devito, over all ranks. Each rank prints the norm."""

import os

os.environ |= {"DEVITO_MPI": "1", "DEVITO_LOGGING": "ERROR"}

import devito

u = devito.TimeFunction(name="u", grid=devito.Grid(shape=(32, 32)), space_order=2)
u.data[0, 12:20, 12:20] = 1
step = devito.Eq(u.forward, devito.solve(devito.Eq(u.dt, u.laplace), u.forward))
devito.Operator(step)(time_M=40, dt=1e-4)
print(f"{devito.norm(u):.4g}\n", end="", flush=True)
