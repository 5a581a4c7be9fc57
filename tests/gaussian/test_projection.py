"""Bounds so narrow that most pairs are edges."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxgrad as cg
from cvxgrad.gaussian.solver import climb, projection


def refuse(*arguments):
    raise AssertionError("Projected steps did not finish.")


@given(seed=st.integers(0, 10**6), p=st.integers(20, 60), alpha=st.floats(0, 0.01))
def test_a_small_penalty_needs_no_other_method(assert_optimal, seed, p, alpha):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(300, p)) + rng.normal(size=(300, 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(climb, "_sweeps_and_newton", refuse)
        assert_optimal(cg.GraphicalLasso(alpha).fit(rows), rows, -alpha, alpha)


def test_a_graph_that_lacks_few_edges(assert_optimal, monkeypatch):
    monkeypatch.setattr(climb, "_sweeps_and_newton", refuse)
    rng = np.random.default_rng(0)
    rows, upper = rng.normal(size=(200, 50)), np.triu(rng.random((50, 50)) < 0.9, 1)
    fit = cg.GraphicalModel(np.argwhere(upper).tolist()).fit(rows)
    off = np.where(upper | upper.T, 0.0, np.inf)
    assert_optimal(fit, rows, -off, off)
    assert len(fit.edges) == upper.sum()


@pytest.mark.parametrize("p", [30, 60])
def test_the_other_methods_go_on_from_where_it_stops(assert_optimal, monkeypatch, p):
    monkeypatch.setattr(projection, "_affordable", lambda *arguments: projection.FEW)
    rows = np.random.default_rng(0).normal(size=(300, p)).cumsum(axis=1)
    fit = cg.GraphicalLasso(0.001).fit(rows)
    assert_optimal(fit, rows, -0.001, 0.001)
    assert fit.solver_stats.iterations > projection.FEW


def test_it_keeps_to_a_limit_on_iterations():
    rows = np.random.default_rng(0).normal(size=(300, 30))
    with pytest.raises(cg.NotCertifiedError) as caught:
        cg.GraphicalLasso(0.01).fit(rows, solver_options={"max_iter": 2})
    assert caught.value.fit.solver_stats.iterations == 2
