"""Few rows and so many edges that a maximum only just exists."""

import numpy as np
import pytest

import cvxgrad as cg

ROWS, COLUMNS = 10, 60


def random_graph(edges):
    """Rows, and the first of a random order of pairs."""
    rng = np.random.default_rng(COLUMNS)
    rows, keys = rng.normal(size=(ROWS, COLUMNS)), rng.uniform(size=(COLUMNS, COLUMNS))
    pairs = np.transpose(np.triu_indices(COLUMNS, 1))
    return rows, pairs[keys[tuple(pairs.T)].argsort()[:edges]]


def test_one_of_the_last_graphs_with_a_maximum_is_certified(assert_optimal):
    rows, pairs = random_graph(630)
    off = np.full((COLUMNS, COLUMNS), np.inf)
    off[pairs[:, 0], pairs[:, 1]] = off[pairs[:, 1], pairs[:, 0]] = 0.0
    assert_optimal(cg.GraphicalModel(pairs.tolist()).fit(rows), rows, -off, off)


def test_a_few_more_edges_leave_none():
    rows, pairs = random_graph(640)
    with pytest.raises(cg.NoMLEError, match="singular"):
        cg.GraphicalModel(pairs.tolist()).fit(rows)
