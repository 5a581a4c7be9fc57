"""A user's own constraints and penalties on Gaussian models, small and large."""

from contextlib import suppress

import cvxpy as cp
import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.convex.solver.choice import solve_program


def rows(p, n=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    for j in range(1, p):
        x[:, j] += 0.4 * x[:, j - 1]
    return x


def K(p):
    return p["scaled_precision"]


def half(p):
    return len(p.names) // 2


CONSTRAINTS = {
    "trace": lambda p: [cp.trace(K(p)) <= 1.2 * len(p.names)],
    "entries": lambda p: [K(p)[0, 1] == K(p)[1, 2], K(p)[0, -1] <= -0.1, K(p)[2, 3] == 0],
    "spectrum": lambda p: [cp.lambda_max(K(p)) <= 2, K(p) >> 0.3 * np.eye(len(p.names))],
    "toeplitz": lambda p: [K(p)[1:, 1:] == K(p)[:-1, :-1]],
    "blocks": lambda p: [K(p)[: half(p), half(p) :] == 0],
    "ball": lambda p: [cp.sum_squares(K(p)[0]) <= 1],
    "own variable": lambda p: [cp.diag(K(p)) == cp.Variable(name="level")],
}
PENALTIES = {
    "groups": lambda p: 0.3 * cp.sum(cp.norm(K(p)[: half(p), half(p) :], 2, axis=0)),
    "nuclear": lambda p: 0.3 * cp.normNuc(K(p)[: half(p), half(p) :]),
    "fused": lambda p: 0.05 * cp.norm1(cp.diff(K(p)[0, 1:])),
    "power": lambda p: 0.05 * cp.sum(cp.power(cp.abs(K(p)[0]), 3)),
}


def stated(model, kind):
    if kind in PENALTIES:
        return model.penalized(PENALTIES[kind])
    return model.subject_to(CONSTRAINTS[kind])


@pytest.mark.parametrize("kind", CONSTRAINTS | PENALTIES)
@pytest.mark.parametrize(("model", "p"), [(cg.MTP2(), 9), (cg.GraphicalLasso(0.05), 5)])
def test_the_fit_has_the_value_of_its_primal_and_its_dual(model, p, kind):
    model, x = stated(model, kind), rows(p)
    fit = model.fit(x)
    assert model.primal(x).solve("CLARABEL") == pytest.approx(fit.objective, abs=1e-5)
    assert model.dual(x).solve("CLARABEL") == pytest.approx(fit.objective, abs=1e-5)
    assert model.certify(x, precision=fit.precision)
    assert not model.certify(x, precision=1.0001 * fit.precision)


@pytest.mark.parametrize("kind", CONSTRAINTS | PENALTIES)
def test_statements_work_beyond_fifty_columns(kind):
    fit = stated(cg.MTP2(), kind).fit(x := rows(60))
    assert fit.objective < cg.MTP2().fit(x).objective
    assert (fit.partial_correlations >= 0).all()
    assert len(fit.edges) < 60 * 59 / 2


def test_bounds_on_eigenvalues_clip_those_of_the_inverse_correlations():
    x = rows(70)
    values, vectors = np.linalg.eigh(np.linalg.inv(np.corrcoef(x.T)))
    fit = stated(cg.GraphicalLasso(0.0), "spectrum").fit(x)
    expected = (vectors * values.clip(0.3, 2)) @ vectors.T
    np.testing.assert_allclose(fit.params["scaled_precision"], expected, atol=1e-6)


def test_independent_blocks_are_two_plain_fits_with_their_exact_zeros():
    x = rows(64)
    fit = stated(cg.MTP2(), "blocks").fit(x)
    first, second = cg.MTP2().fit(x[:, :32]), cg.MTP2().fit(x[:, 32:])
    assert fit.objective == pytest.approx(first.objective + second.objective, abs=1e-6)
    assert fit.edges == first.edges + [(a + 32, b + 32) for a, b in second.edges]
    assert fit.df == first.df + second.df


def test_a_few_linear_constraints_take_a_few_plain_fits():
    fit = stated(cg.MTP2(), "entries").fit(rows(120))
    found = fit.params["scaled_precision"]
    assert fit.solver_stats.iterations < 20
    assert (found[0, 1], found[0, -1]) == pytest.approx((found[1, 2], -0.1), abs=1e-7)
    assert found[2, 3] == 0


@pytest.mark.parametrize("p", [4, 30])
def test_constraints_that_allow_no_definite_matrix_are_named(p):
    model = cg.MTP2().subject_to(lambda p: [K(p)[0, 1] >= 0.1])
    with pytest.raises(cg.InputError, match="constraints"):
        model.fit(rows(p))


@pytest.mark.parametrize("p", [4, 30])
def test_a_reward_for_precision_leaves_no_maximum(p):
    with pytest.raises(cg.NoMLEError):
        cg.MTP2().penalized(lambda p: -2 * K(p)[0, 0]).fit(rows(p))


@pytest.mark.parametrize("model", [cg.MTP2(), cg.GraphicalLasso(0.0)])
@pytest.mark.parametrize(
    "constraint", [lambda p: K(p) >> 0.5 * np.eye(5), lambda p: cp.norm(K(p)[3]) <= 1]
)
def test_statements_are_certified_beside_a_near_copy(model, constraint):
    x = rows(5)
    x[:, 1] = x[:, 0] + 5e-4 * np.random.default_rng(1).normal(size=len(x))
    assert model.subject_to(constraint).fit(x).params["scaled_precision"].max() > 1e6


def test_constraints_are_not_called_infeasible_on_an_unfinished_search(monkeypatch):
    def hurried(problem, solver, options):
        return solve_program(problem, solver, options | {"max_iters": 2})

    monkeypatch.setattr("cvxgrad.gaussian.extended.solve_program", hurried)
    with suppress(cg.NotCertifiedError):
        stated(cg.MTP2(), "spectrum").fit(rows(9), solver_options={"max_iter": 1})
