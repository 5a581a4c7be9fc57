"""Large data for the trials of limits."""

from functools import partial

import numpy as np

import cvxgrad as cg


def normal(n, p):
    return np.random.default_rng(0).normal(size=(n, p))


def factor(n, p, loading=1.0):
    """Rows whose columns all share one factor."""
    x = normal(n, p + 1)
    return x[:, 1:] + loading * x[:, :1]


def markov(n, p):
    """Rows in which each column follows the one before."""
    x = normal(n, p)
    for j in range(1, p):
        x[:, j] += 0.6 * x[:, j - 1]
    return x


def answers(n, p, loading=0.5):
    return (factor(n, p, loading) > 0).astype(np.int8)


def with_gaps(x, share):
    return np.where(np.random.default_rng(1).random(x.shape) < share, np.nan, x)


def fit(model, data, **options):
    return partial(model.fit, data, **options)


def warm_up():
    """Compile and import what the trials need, so that they do not count that as their own time."""
    cg.MTP2().fit(factor(3, 45))
    cg.GraphicalLasso(1e-4).fit(markov(20, 60).cumsum(axis=1))
    cg.Ising().fit(answers(500, 16))
    cg.DiscreteMTP2().fit(answers(500, 8))
    cg.scan_three_way(normal(50, 4))
    cg.AutoDensity(rng=0).fit(np.exp(factor(200, 2)))
