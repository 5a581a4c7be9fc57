"""The check accepts the optimum from anybody, and names what is wrong with anything else."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxgrad as cg
from cvxgrad.convex.solver.choice import solve_program


def failed(certificate):
    return {row.name.split()[0]: row.where for row in certificate.failures}


def test_the_optimum_passes_in_any_form(grades):
    fit = cg.MTP2().fit(grades)
    frame = pd.DataFrame(fit.precision, grades.names, grades.names).iloc[::-1, ::-1]
    for answer in ({"precision": frame}, {"covariance": fit.covariance}, fit.params):
        assert cg.MTP2().certify(grades, **answer)


def test_each_condition_fails_by_itself(grades):
    unconstrained = cg.MTP2().certify(grades, precision=np.linalg.inv(grades.matrix))
    assert failed(unconstrained)["(a)"] == "mechanics, analysis"
    assert not {"(b)", "(c)"} & failed(unconstrained).keys()

    independent = cg.MTP2().certify(grades, precision=np.diag(1 / grades.matrix.diagonal()))
    assert failed(independent) == {"(b)": "algebra, analysis", "duality": ""}

    too_correlated = 0.9 + 0.1 * np.eye(5)
    loose = cg.MTP2().certify(grades, scaled_precision=np.linalg.inv(too_correlated))
    assert failed(loose).keys() == {"(c)", "duality"}


def test_indefinite_and_asymmetric_answers_fail(grades):
    K = cg.MTP2().fit(grades).precision
    assert "definiteness" in failed(cg.MTP2().certify(grades, precision=-K))
    skew = 1e-5 * (np.eye(5, k=1) - np.eye(5, k=-1))
    assert failed(cg.MTP2().certify(grades, precision=K + skew)).keys() == {"definiteness"}


@given(st.integers(0, 10**6), st.floats(-4, -1))
def test_the_dual_value_bounds_the_optimum_from_any_answer(grades, seed, exponent):
    model = cg.GraphicalLasso(0.2)
    best = model.fit(grades)
    noise = np.random.default_rng(seed).normal(scale=10**exponent, size=(5, 5))
    found = model.certify(
        grades, scaled_precision=best.params["scaled_precision"] + noise + noise.T
    )
    assert not found.ok
    assert found.primal < best.objective <= found.dual + 1e-12


def test_the_gap_sees_an_error_between_nearly_equal_columns():
    def pair(distance):
        return np.array([[1, 1 - distance], [1 - distance, 1]])

    found = cg.MTP2().certify(cg.Covariance(pair(2e-8)), covariance=pair(4e-8))
    assert failed(found).keys() == {"duality"}
    assert found.gap == pytest.approx(np.log(2) - 0.5, rel=1e-4)


@pytest.mark.parametrize(
    "answer",
    [{}, {"K": np.eye(5)}, {"precision": np.eye(4)}, {"precision": np.full((5, 5), np.nan)}],
)
def test_an_unusable_answer_is_refused(grades, answer):
    with pytest.raises(cg.InputError):
        cg.MTP2().certify(grades, **answer)


@given(seed=st.integers(0, 10**6), exponent=st.floats(-6, -2), lasso=st.booleans())
def test_the_bound_that_needs_no_factorisation_holds_too(grades, seed, exponent, lasso):
    model = cg.GraphicalLasso(0.3) if lasso else cg.MTP2()
    fit = model.fit(grades, tol=1e-12)
    K, noise = fit.standardized_precision, np.random.default_rng(seed).normal(size=(5, 5))
    moved = K + 10**exponent * (noise + noise.T) * (K != 0)
    found = model.certify(grades, scaled_precision=moved, tol=0.9)
    assert found.primal < fit.objective < found.dual


@pytest.mark.parametrize("alpha", [0.3, np.full((200, 200), 0.3)], ids=["number", "matrix"])
@pytest.mark.parametrize("r", [0.31, -0.31])
def test_a_missing_edge_is_found_among_many_columns(alpha, r):
    S = np.eye(200)
    S[150, 199] = S[199, 150] = r
    found = cg.GraphicalLasso(alpha).certify(cg.Covariance(S), precision=np.eye(200))
    assert found.failures[0].where == "150, 199"
    assert found.failures[0].residual == pytest.approx(0.01)


@given(seed=st.integers(0, 10**6), flatness=st.floats(-5, 0), error=st.floats(-9, -1))
def test_no_point_of_a_second_method_beats_the_dual_value(seed, flatness, error):
    """Random bounds, a column that is nearly a combination, and answers of any accuracy."""
    rng, p = np.random.default_rng(seed), 4
    rows = rng.normal(size=(12, p))
    rows[:, 0] = rows[:, 1] + rng.normal() * rows[:, 2] + 10 ** (flatness / 2) * rows[:, 0]
    sizes = rng.choice([0, 1e-3, 0.2, np.inf], (2, p, p))
    below, above = np.minimum(sizes, sizes.transpose(0, 2, 1))
    model = cg.BoundedGaussian(-below, above)
    fit, problem = model.fit(rows), model.primal(rows)
    solve_program(problem, "CLARABEL", {})
    rival = problem.variables()[0].value
    rival = np.where(np.isinf(np.where(rival < 0, below, above)), 0.0, rival)
    rival[np.diag_indices(p)] = problem.variables()[0].value.diagonal()
    K, noise = fit.standardized_precision, 10**error * rng.normal(size=(p, p))
    moved = model.certify(rows, scaled_precision=K * (1 + noise + noise.T), tol=0.5)
    reached = max(model.certify(rows, scaled_precision=rival).primal, fit.objective)
    assert reached <= min(fit.certificate.dual, moved.dual) + 1e-12
