"""The closed form, and the search that orders its columns."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxgrad as cg
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.components import components
from cvxgrad.gaussian.solver.native import solve


@given(seed=st.integers(0, 10**6), p=st.integers(1, 40), degree=st.floats(0, 4))
def test_the_components_are_those_of_networkx(seed, p, degree):
    graph = nx.gnp_random_graph(p, degree / p, seed)
    order, starts, earlier = components(nx.to_numpy_array(graph) != 0)
    found = [frozenset(part.tolist()) for part in np.split(order, starts[1:-1])]
    assert len(order) == p and set(found) == set(map(frozenset, nx.connected_components(graph)))
    for place, j in enumerate(order):
        assert earlier[j] == len(set(graph[j]) & set(order[:place]))


@pytest.mark.parametrize("seed", range(3))
def test_a_decomposable_model_takes_one_step(assert_optimal, seed):
    graph = nx.complete_to_chordal_graph(nx.gnp_random_graph(60, 0.04, seed))[0]
    rows, edge = np.random.default_rng(seed).normal(size=(80, 60)), nx.to_numpy_array(graph) != 0
    fit = cg.GraphicalModel(graph).fit(rows)
    assert fit.solver_stats.iterations == 1
    assert_optimal(fit, rows, np.where(edge, 0, -np.inf), np.where(edge, 0, np.inf), atol=1e-12)


@given(seed=st.integers(0, 10**6), alpha=st.floats(0.15, 0.6), positive=st.booleans())
def test_a_thresholded_graph_is_used_only_if_optimal(seed, alpha, positive):
    rng = np.random.default_rng(seed)
    S = np.corrcoef(rng.normal(size=(7, 40)) + rng.normal(size=(8, 40))[rng.integers(8, size=7)])
    bounds = Bounds.uniform(7, -alpha, np.inf if positive else alpha)
    closed, newton = (
        solve(S, bounds, tol=1e-10, compiled=flag).precision for flag in (True, False)
    )
    np.testing.assert_allclose(closed, newton, atol=1e-8)
