"""Few rows and so many edges that a maximum only just exists."""

import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.gaussian.solver import curvature

ROWS, COLUMNS = 10, 60


def random_graph(edges):
    """Rows, and the first of a random order of pairs."""
    rng = np.random.default_rng(COLUMNS)
    rows, keys = rng.normal(size=(ROWS, COLUMNS)), rng.uniform(size=(COLUMNS, COLUMNS))
    pairs = np.transpose(np.triu_indices(COLUMNS, 1))
    return rows, pairs[keys[tuple(pairs.T)].argsort()[:edges]]


# With 633 edges, unguarded mixing leads the sweeps to a singular W. With 636, sweeps jam, and
# the bound on the margin falls below the limit before it levels off.
@pytest.mark.parametrize("edges", [633, 636])
def test_the_last_graphs_with_a_maximum_are_certified(assert_optimal, edges):
    rows, pairs = random_graph(edges)
    off = np.full((COLUMNS, COLUMNS), np.inf)
    off[pairs[:, 0], pairs[:, 1]] = off[pairs[:, 1], pairs[:, 0]] = 0.0
    assert_optimal(cg.GraphicalModel(pairs.tolist()).fit(rows), rows, -off, off)


def test_a_few_more_edges_leave_none():
    rows, pairs = random_graph(640)
    with pytest.raises(cg.NoMLEError, match="singular"):
        cg.GraphicalModel(pairs.tolist()).fit(rows)


def test_one_factor_serves_whichever_coordinates_are_held(monkeypatch):
    monkeypatch.setattr(curvature, "MAX_PRODUCTS", 0)
    rng, p = np.random.default_rng(0), 8
    W = np.cov(rng.normal(size=(p, 3 * p)))
    i, j = np.hstack((np.diag_indices(p), np.triu_indices(p, 1)))
    sign, residual = rng.choice([-1.0, 1.0], len(i)) * (i != j), rng.normal(size=len(i))
    A = np.eye(p)[i] - sign[:, None] * np.eye(p)[j]
    H, implicit = (A @ W @ A.T) ** 2, curvature.ImplicitCurvature(W, i, j, sign)
    for share in (1, 0.8, 0.5, 0.9):
        free, expected = np.flatnonzero(rng.random(len(i)) < share), np.zeros(len(i))
        expected[free] = np.linalg.solve(H[np.ix_(free, free)], residual[free])
        np.testing.assert_allclose(implicit.solve(residual, free), expected, atol=1e-8)
