"""Solves Poisson's equation and bends an elastic beam with DOLFINx. Each rank prints the norms."""

import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

box = mesh.create_box(MPI.COMM_WORLD, [[0, 0, 0], [4, 1, 1]], [8, 2, 2])
x = ufl.SpatialCoordinate(box)


def solve(shape, forms):
    space = fem.functionspace(box, ("Lagrange", 2, shape))
    clamped = fem.locate_dofs_geometrical(space, lambda point: np.isclose(point[0], 0))
    problem = LinearProblem(
        *forms(ufl.TrialFunction(space), ufl.TestFunction(space)),
        bcs=[fem.dirichletbc(fem.Function(space), clamped)],
        petsc_options={"ksp_type": "cg", "pc_type": "jacobi", "ksp_rtol": 1e-12},
        petsc_options_prefix="beam_",
    )
    return problem.solve()


def norm(field):
    return (
        box.comm.allreduce(fem.assemble_scalar(fem.form(ufl.inner(field, field) * ufl.dx))) ** 0.5
    )


def stress(u):
    return ufl.div(u) * ufl.Identity(3) + 2 * ufl.sym(ufl.grad(u))


def poisson(u, v):
    return ufl.inner(ufl.grad(u), ufl.grad(v)) * ufl.dx, ufl.sin(x[0]) * v * ufl.dx


def elasticity(u, v):
    return ufl.inner(stress(u), ufl.grad(v)) * ufl.dx, -0.01 * heat * v[2] * ufl.dx


heat = solve((), poisson)
cells = fem.functionspace(box, ("DG", 0))
tension = fem.Function(cells)
axial = stress(solve((3,), elasticity))[0, 0]
tension.interpolate(fem.Expression(axial, cells.element.interpolation_points))
print(f"{norm(heat):.6g} {norm(tension):.6g}\n", end="", flush=True)
