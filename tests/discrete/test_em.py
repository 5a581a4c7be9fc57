import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

import cvxgrad as cg

NAN = np.nan


@pytest.fixture(scope="module")
def gaps(items):
    return np.where(np.random.default_rng(1).random(items.shape) < 0.2, NAN, items)


@pytest.mark.parametrize("ferromagnetic", [True, False])
def test_em_reaches_the_maximum_of_the_observed_likelihood(gaps, truth, ferromagnetic):
    s, (i, j) = truth.spins(5), np.triu_indices(5, k=1)
    design = np.hstack([s, s[:, i] * s[:, j]])
    possible = (np.isnan(gaps)[:, None] | (2 * gaps[:, None] - 1 == s)).all(axis=2)

    def loss(theta):
        return logsumexp(design @ theta) - np.log(possible @ np.exp(design @ theta)).mean()

    bounds = [(None, None)] * 5 + [(0 if ferromagnetic else None, None)] * 10
    direct = minimize(loss, np.zeros(15), bounds=bounds, tol=1e-13)
    fit = cg.Ising(ferromagnetic).fit(gaps, missing="em")
    assert fit.loglik == pytest.approx(-len(gaps) * direct.fun, abs=1e-6)
    assert fit.params["coupling"][i, j] == pytest.approx(direct.x[5:], abs=1e-4)
    assert fit.bic == pytest.approx(2 * len(gaps) * direct.fun + fit.df * np.log(len(gaps)))
    assert fit.model.certify(gaps, missing="em", **fit.params)
    assert "stationary point only" in fit.certificate.claim


def test_the_fit_of_the_complete_rows_is_not_stationary(gaps):
    dropped = cg.Ising().fit(gaps, missing="drop")
    assert not cg.Ising().certify(gaps, missing="em", **dropped.params)


def test_signs_are_found_with_answers_missing(gaps):
    fit = cg.SignedIsing().fit(gaps, missing="em")
    assert fit.signs.tolist() == [1, 1, 1, 1, -1] and not fit.signs_optimal


def test_incomplete_rows_can_supply_a_pattern_that_is_never_seen():
    rows = [[0, 0], [1, 1], [1, 0], [0, NAN], [NAN, 1]]
    assert cg.Ising().fit(rows, weights=[5, 5, 1, 50, 50], missing="em").probabilities[0, 1] > 0.2
    with pytest.raises(cg.NoMLEError, match="0 to item 0 and 1 to item 1"):
        cg.Ising().fit(rows, weights=[50, 50, 10, 5, 5], missing="em")


def test_items_from_different_booklets_are_fitted_with_a_notice(items):
    booklets = items.astype(float)
    booklets[::2, 0] = booklets[1::2, 1] = NAN
    assert "such as 0 and 1" in " ".join(cg.Ising().fit(booklets, missing="em").notices)


@pytest.mark.parametrize("model", [cg.Ising(method="pseudo"), cg.DiscreteMTP2()])
def test_models_without_em_say_so(gaps, model):
    with pytest.raises(cg.InputError, match="complete rows"):
        model.fit(gaps, missing="em")


def test_there_is_no_convex_program(gaps):
    with pytest.raises(cg.InputError, match="not concave"):
        cg.Ising().primal(gaps, missing="em")
