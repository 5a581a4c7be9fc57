"""What a Gaussian fit says and does, against scipy and the textbook formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cvxgrad as cg


@pytest.fixture(scope="module")
def frame(one_factor):
    return pd.DataFrame(one_factor(80, 4) * [1, 10, 100, 0.1] + 5, columns=list("abcd"))


@pytest.fixture(scope="module")
def fit(frame):
    return cg.MTP2(graph=[("a", "b"), ("b", "c"), ("c", "d")]).fit(frame)


def test_densities_are_scipys(fit, frame):
    expected = stats.multivariate_normal(frame.mean(), fit.covariance).logpdf(frame)
    np.testing.assert_allclose(fit.logpdf(frame[list("dcba")]), expected)
    assert fit.loglik == pytest.approx(expected.sum())
    np.testing.assert_allclose(fit.covariance @ fit.precision, np.eye(4), atol=1e-10)


def test_samples_have_the_fitted_moments(fit):
    draws = fit.sample(100_000, rng=0)
    white = (draws - fit.mean) @ np.linalg.cholesky(fit.precision)
    np.testing.assert_allclose(white.T @ white / len(white), np.eye(4), atol=0.02)
    np.testing.assert_array_equal(draws[:3], fit.sample(3, rng=0))


def test_a_marginal_keeps_exact_zeros(fit):
    marginal = fit.marginal(["d", "a", "c"])
    np.testing.assert_allclose(marginal.covariance, fit.covariance[np.ix_([3, 0, 2], [3, 0, 2])])
    assert marginal.edges == [("d", "c"), ("a", "c")]


def test_the_joint_density_is_marginal_times_conditional(fit, frame):
    row = frame.iloc[:1]
    rest = fit.conditional({"d": row.d[0]}, b=row.b[0])
    assert rest.logpdf(row) + fit.marginal("b", "d").logpdf(row) == pytest.approx(fit.logpdf(row))


def test_independence_follows_the_graph(fit):
    assert fit.independent("a", ["c", "d"], given="b")
    assert not fit.independent("a", "d")
    assert not fit.independent("a", "c", given="d")
    with pytest.raises(cg.InputError, match="more than once"):
        fit.independent("a", "b", given="a")


def test_independence_by_cancellation():
    collider = np.array([[1, 0, 0.3], [0, 1, 0.7], [0.3, 0.7, 1]])
    law = cg.Gaussian((0, 1, 2), np.zeros(3), np.linalg.inv(collider))
    assert law.independent(0, 1) and not law.independent(0, 1, given=2)


def test_the_summary_shows_the_worst_misfit(frame):
    assert "SignedMTP2" not in cg.MTP2().fit(frame).summary()
    summary = " ".join(cg.MTP2().fit(frame.assign(e=-frame.a - frame.d)).summary().split())
    assert "'a' and 'e' have correlation -0.99" in summary
    assert "SignedMTP2" in summary and "Certificate passed" in summary


def test_a_matrix_without_n_has_no_likelihood(frame):
    fit = cg.MTP2().fit(stats.Covariance.from_cholesky(np.linalg.cholesky(frame.cov())))
    assert fit.loglik is fit.bic is fit.deviance is None
    assert "centred at 0" in fit.summary()
    assert fit.objective == pytest.approx(cg.MTP2().fit(frame).objective)


@pytest.mark.parametrize(("theirs", "ours"), [("precision_", "precision"), ("location_", "mean")])
def test_other_libraries_names_get_a_hint(fit, theirs, ours):
    with pytest.raises(AttributeError, match=f"fit.{ours}"):
        getattr(fit, theirs)


def test_a_fit_is_immutable_and_pickles(fit, frame):
    with pytest.raises(ValueError, match="read-only"):
        fit.precision[0, 0] = 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).logpdf(frame), fit.logpdf(frame))


def test_a_fit_on_dependent_columns_names_them(one_factor):
    rows = one_factor(200, 5)
    assert not cg.GraphicalLasso(0.1).fit(rows).notices
    assert not cg.GraphicalLasso(0.1).fit(rows[:4]).notices
    rows[:, 4] = rows[:, :3].sum(axis=1)
    assert "0, 1, 2 and 4 are linearly dependent" in cg.GraphicalLasso(0.1).fit(rows).notices[0]


@pytest.mark.parametrize("missing", ["drop", "em"])
@pytest.mark.parametrize("model", [cg.MTP2(), cg.Stepwise(), cg.SignedMTP2()])
def test_a_pickle_holds_no_rows(one_factor, model, missing):
    rows = one_factor(2_000, 3)
    rows[::5, 0] = np.nan
    assert len(pickle.dumps(model.fit(rows, missing=missing))) < rows[:, 0].nbytes / 3
