"""Each recipe of docs/cookbook.md, against statsmodels, scikit-learn or scipy."""

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import linalg, optimize, stats
from sklearn.isotonic import isotonic_regression
from sklearn.linear_model import QuantileRegressor

import cvxgrad as cg

TIGHT = {"ftol": 1e-15, "gtol": 1e-10}


def bounded_maximum(loglik, lowest):
    start, bounds = np.zeros(len(lowest)), [(each, None) for each in lowest]
    return optimize.minimize(
        lambda b: -loglik(b), start, jac="3-point", bounds=bounds, options=TIGHT
    )


def test_logistic(book):
    X, y = book.cured
    truth = sm.Logit(y, X).fit(disp=0)
    assert book.plain.params["beta"] == approx(truth.params, abs=1e-8)
    assert (book.plain.loglik, book.plain.aic, book.plain.bic) == approx(
        (truth.llf, truth.aic, truth.bic)
    )


def test_logistic_with_signs(book):
    truth = bounded_maximum(sm.Logit(book.cured[1], book.X).loglike, [None, 0, 0, 0, 0])
    assert book.signed.params["beta"] == approx(truth.x, abs=1e-5)
    assert (
        book.signed.df == np.count_nonzero(truth.x) == np.count_nonzero(book.signed.params["beta"])
    )


def test_logistic_lasso(book):
    X, y = book.cured
    alphas = book.lasso.alpha * np.array([0, 1, 1, 1, 1])
    truth = sm.Logit(y, X).fit_regularized(alpha=alphas, disp=0, acc=1e-12)
    assert book.lasso.best.params["beta"] == approx(truth.params, abs=1e-5)
    assert book.lasso.best.df == np.count_nonzero(truth.params)
    assert book.lasso.alphas[0] == approx(np.abs(X.T @ (y - y.mean())).max(), rel=0.05)
    assert not book.lasso.fits[0].params["beta"][1:].any()


def test_poisson(book):
    peer = sm.Poisson(book.visits[1], book.X)
    truth = peer.fit(disp=0)
    assert book.rates.params["beta"] == approx(truth.params, abs=1e-8)
    assert book.rates.aic == approx(truth.aic)
    rises = bounded_maximum(
        lambda b: peer.loglike(np.r_[b[:2], b[2:].cumsum()]), [None] * 3 + [0, 0]
    )
    assert book.rising.loglik == approx(-rises.fun, abs=1e-6)
    assert book.rising.df == np.count_nonzero(rises.x)


def test_log_linear(book):
    truth = sm.GLM(book.cells[1], book.cells[0], sm.families.Poisson()).fit()
    assert book.pairwise.params["beta"] == approx(truth.params, abs=1e-7)
    assert book.pairwise.standard_errors["beta"] == approx(truth.bse, rel=1e-5)


def test_multinomial(book):
    truth = sm.MNLogit(book.choices[1], book.X).fit(disp=0)
    assert book.choice.params["B"][:, 1:] == approx(truth.params, abs=1e-7)
    assert book.choice.aic == approx(truth.aic)
    errors = book.choice.uncertainty(method="information").standard_errors["B"]
    assert errors == approx(np.column_stack([np.zeros(5), truth.bse]), rel=1e-6)


def test_bradley_terry(book):
    design = np.eye(6)[book.games["winner"]] - np.eye(6)[book.games["loser"]]
    truth = np.r_[
        0, sm.Logit(book.won, (design * (2 * book.won - 1)[:, None])[:, 1:]).fit(disp=0).params
    ]
    assert book.league.params["skill"] == approx(truth - truth.mean(), abs=1e-8)
    assert book.league.df == 5
    unbeaten = {side: players[book.games["loser"] != 5] for side, players in book.games.items()}
    with pytest.raises(cg.NoMLEError, match="skill"):
        book.bradley_terry.fit(unbeaten)


def test_isotonic(book):
    truth = isotonic_regression(book.response)
    assert book.isotonic.params["mean"] == approx(truth, abs=1e-8)
    assert book.isotonic.df == len(np.unique(truth))


def test_convex_regression(book):
    dose = np.arange(200.0)
    basis = np.column_stack([dose**0, dose, np.maximum(dose[:, None] - dose[1:-1], 0)])
    lowest = np.r_[-np.inf, -np.inf, np.zeros(198)]
    truth = optimize.lsq_linear(basis, book.response, (lowest, np.inf), "bvls", tol=1e-14).x
    assert book.convex.params["mean"] == approx(basis @ truth, abs=1e-6)
    assert book.convex.df == np.sum(np.abs(truth) > 1e-10)


def test_quantile(book):
    truth = QuantileRegressor(quantile=0.75, alpha=0, fit_intercept=False).fit(*book.incomes)
    assert book.quartile.params["beta"] == approx(truth.coef_, abs=1e-7)
    assert book.quartile.df == 5


def test_huber(book):
    X, y = book.incomes
    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
    truth = optimize.least_squares(
        lambda b: X @ b - y, np.zeros(5), loss="huber", f_scale=1.345, **tight
    )
    assert book.robust.params["beta"] == approx(truth.x, abs=1e-6)
    assert book.robust.loglik == approx(-truth.cost)


def test_mixture_weights(book):
    L = stats.norm.pdf(book.effects[:, None], np.linspace(-6, 6, 25))
    truth = optimize.minimize(
        lambda w: (w.sum() - np.log(L @ w).mean(), 1 - (1 / (L @ w)) @ L / len(L)),
        np.full(25, 1 / 25),
        jac=True,
        bounds=[(1e-14, None)] * 25,
        options=TIGHT,
    ).x
    weights = book.prior.params["weights"]
    assert book.prior.loglik == approx(np.log(L @ truth / truth.sum()).sum(), abs=1e-5)
    assert (weights > 0).tolist() == (truth > 1e-8).tolist()
    assert book.prior.df == np.count_nonzero(weights) - 1


def test_toeplitz(book):
    def loglik(bands):
        return (
            stats.multivariate_normal(cov=np.linalg.inv(linalg.toeplitz(bands)))
            .logpdf(book.series)
            .sum()
        )

    bands = book.bands.params["bands"]
    assert book.bands.loglik == approx(loglik(bands))
    assert optimize.approx_fprime(bands, loglik, 1e-7) == approx(0, abs=1e-2)
    assert (book.bands.df, book.bands.nobs) == (8, 300)


def test_log_concave(book):
    """A concave function on the grid is a line less some hinges, whose weights scipy can bound."""
    grid, phi = book.grid, book.density.params["log_density"]
    basis = np.column_stack([grid**0, grid, -np.maximum(grid[:, None] - grid[1:-1], 0)])
    means = np.array([np.interp(book.waits, grid, column).mean() for column in basis.T])

    def loss(b):
        f = np.exp(basis @ b)
        return np.trapezoid(f, grid) - means @ b, np.trapezoid(basis.T * f, grid) - means

    bounds = [(None, None)] * 2 + [(0, None)] * 98
    truth = optimize.minimize(
        loss,
        np.zeros(100),
        jac=True,
        bounds=bounds,
        method="SLSQP",
        tol=1e-13,
        options={"maxiter": 500},
    )
    assert book.density.loglik == approx(500 * (1 - truth.fun), abs=1e-4)
    assert np.trapezoid(np.exp(phi), grid) == approx(1)
    assert book.density.logpdf(np.array([2.0, 99.0])) == approx([np.interp(2, grid, phi), -np.inf])


def test_red_wine(book, shared):
    table = cg.read_table(shared("wine_red.csv"))
    rows = np.column_stack([np.ones(len(table)), table.values[:, :-1]]), table["quality"] >= 6
    assert book.logistic.fit(rows).loglik == approx(-827.81251, abs=1e-5)
    signed = book.logistic.subject_to(lambda p: [p["beta"][1:] >= 0]).fit(rows)
    assert signed.loglik == approx(-894.75487, abs=1e-5)
    assert np.count_nonzero(signed.params["beta"][1:]) == 4 == signed.df - 1
