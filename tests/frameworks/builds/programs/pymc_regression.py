"""Fits a regression with an intercept for each group, with PyMC's own sampler."""

import logging

import numpy as np
import pymc

logging.getLogger("pymc").setLevel(logging.ERROR)
chance = np.random.default_rng(0)
x, group = chance.normal(size=(200, 3)), chance.integers(5, size=200)
y = x @ [1.0, -2.0, 0.5] + group + chance.normal(size=200)
with pymc.Model():
    intercepts = pymc.Normal(
        "intercepts", pymc.Normal("mean", 0, 5), pymc.HalfNormal("spread"), shape=5
    )
    slopes = pymc.Normal("slopes", 0, 5, shape=3)
    pymc.Normal("y", intercepts[group] + x @ slopes, pymc.HalfNormal("noise"), observed=y)
    trace = pymc.sample(200, tune=200, chains=1, random_seed=0, progressbar=False)
print(trace.posterior["slopes"].mean(("chain", "draw")).values)
