"""Errors, intervals and tests of a user's likelihood: each is right, or says why it cannot be."""

import cvxpy as cp
import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import optimize, stats

import cvxgrad as cg

RNG = np.random.default_rng(2)


@cg.Likelihood
def squares(rows):
    X, y = rows
    return -cp.square(y - X @ cp.Variable(X.shape[1], name="beta")) / 2


def test_the_information_and_the_sandwich_are_statsmodels(book):
    peer = sm.Logit(book.cured[1], book.X)
    errors = book.plain.uncertainty(method="information").standard_errors["beta"]
    assert errors == approx(peer.fit(disp=0).bse, rel=1e-7)
    truth = sm.OLS(book.incomes[1], book.X).fit(cov_type="HC1")
    assert squares.fit(book.incomes).uncertainty().covariance == approx(
        truth.cov_params(), rel=1e-6
    )


def test_survey_weights_count_each_row_once(book):
    w = RNG.uniform(500, 1500, 500)
    truth = sm.WLS(book.incomes[1], book.X, w).fit(cov_type="HC1")
    fit = squares.fit(book.incomes, weights=w)
    assert fit.standard_errors["beta"] == approx(truth.bse, rel=1e-3)


def test_a_profile_interval_ends_where_the_likelihood_has_fallen_by_the_cutoff(book):
    X, y = book.cured
    lower, upper = book.plain.uncertainty(method="profile").intervals(0.9)["beta"]
    for end in lower[1], upper[1]:
        fixed = sm.Logit(y, np.delete(X, 1, axis=1), offset=end * X[:, 1]).fit(disp=0)
        assert 2 * (book.plain.loglik - fixed.llf) == approx(stats.chi2(1).ppf(0.9), rel=1e-5)


def test_a_profile_interval_stays_inside_the_domain():
    rate = cg.Likelihood(lambda t: cp.log(r := cp.Variable(name="rate")) - r * t.sum()).fit(
        np.ones(1)
    )

    def excess(r):
        return 2 * (r - 1 - np.log(r)) - stats.chi2(1).ppf(0.95)

    truth = optimize.brentq(excess, 1e-9, 1), optimize.brentq(excess, 1, 99)
    assert rate.uncertainty(method="profile").intervals()["rate"] == approx(truth, rel=1e-5)


def test_a_profile_allows_for_a_variance_that_the_loglik_leaves_out(book):
    rows = book.X, 10 * RNG.normal(size=500)
    lower, upper = squares.fit(rows).uncertainty(method="profile").intervals()["beta"]
    truth = sm.OLS(rows[1], rows[0]).fit().conf_int()
    assert upper - lower == approx(np.diff(truth).ravel(), rel=0.15)


def test_intervals_keep_to_a_bound_at_which_the_sandwich_is_refused(book):
    lower, upper = book.signed.intervals()["beta"]
    assert lower[4] == approx(0, abs=1e-12) and upper[4] > 0
    assert lower[1] < 0.8 < upper[1]
    with pytest.raises(cg.InputError, match="binds"):
        book.signed.uncertainty(method="sandwich")


def test_the_cutoff_for_the_lowest_of_ordered_means_covers_95_percent(book):
    """The statistic for the lowest mean, when all 12 are 0, from isotonic regressions."""

    def statistic(y):
        free, held = (
            optimize.isotonic_regression(y).x,
            optimize.isotonic_regression(y[1:]).x.clip(0),
        )
        return y[0] ** 2 + np.sum((y[1:] - held) ** 2) - np.sum((y - free) ** 2)

    statistics = np.array([statistic(y) for y in RNG.normal(size=(4000, 12))])
    assert np.mean(statistics <= stats.chi2(1).ppf(0.95)) < 0.91
    lowest = book.isotonic.model.fit(np.zeros(12)).intervals()["mean"][0][0]
    assert np.mean(statistics <= lowest**2) == approx(0.95, abs=0.02)


def test_intervals_keep_to_a_curved_constraint(book):
    fit = book.logistic.subject_to(lambda p: [cp.norm(p["beta"][1:3]) <= 0.9]).fit(book.cured)
    lower, upper = fit.intervals()["beta"]
    assert (lower < fit.params["beta"]).all() and fit.params["beta"][1] < upper[1] <= 0.9 + 1e-8


def test_a_category_that_nobody_chose_has_an_interval_of_some_width():
    def shares(chosen):
        p = cp.Variable(4, name="p", nonneg=True)
        return cp.log(chosen @ p), [cp.sum(p) == 1]

    lower, upper = cg.Likelihood(shares).fit(np.eye(4)[[1, 2, 3] * 20]).intervals()["p"]
    assert lower[0] == approx(0, abs=1e-12)
    assert upper[0] == approx(1 - 0.05 ** (1 / 60), rel=0.6)  # The exact binomial bound.


def test_a_count_of_zero_times_the_log_of_zero_is_zero():
    def shares(counts):
        p = cp.Variable(4, name="p")
        return counts @ cp.log(p), [cp.sum(p) == 1]

    upper = cg.Likelihood(shares).fit(np.array([0.0, 1, 5, 30])).intervals()["p"][1]
    assert -2 * 36 * np.log(1 - upper[0]) == approx(stats.chi2(1).ppf(0.95), rel=0.1)
    fit = cg.Likelihood(shares).fit(np.eye(4)[[1, 2, 3] * 20])
    assert fit.logpdf(np.eye(4)) == approx([-np.inf, *[-np.log(3)] * 3])


def test_a_kinked_loss_is_bootstrapped():
    median = cg.Likelihood(lambda y: -cp.abs(y - cp.Variable(name="median")))
    fit = median.fit(stats.norm.ppf((np.arange(101) + 0.5) / 101))
    errors = fit.uncertainty(draws=100)
    assert errors.standard_errors["median"] == approx(np.sqrt(np.pi / 2 / 101), rel=0.25)
    with pytest.raises(cg.InputError, match="'abs' is not smooth"):
        fit.uncertainty(method="information")


def test_a_penalised_fit_has_variability_and_no_confidence_intervals(book):
    assert "not confidence intervals" in " ".join(str(book.lasso.best.uncertainty(draws=5)).split())
    with pytest.raises(cg.InputError, match="biases"):
        book.lasso.best.intervals()
    with pytest.raises(cg.InputError, match="penalised"):
        cg.likelihood_ratio_test(book.lasso.best, book.plain)


def test_a_parameter_that_the_data_do_not_identify_has_no_error(book):
    with pytest.raises(cg.InputError, match="do not identify beta"):
        squares.fit((book.X[:, [0, 1, 1]], book.incomes[1])).uncertainty()


def columns(model, kept):
    return cg.Likelihood(lambda rows: model.function((rows[0][:, kept], rows[1])))


def test_the_ratio_test_of_a_dropped_column_is_chi_square(book):
    X, y = book.cured
    smaller = sm.Logit(y, X[:, [0, 1, 2, 4]]).fit(disp=0)
    pvalue = stats.chi2(1).sf(2 * (book.plain.loglik - smaller.llf))
    for model in (
        columns(book.logistic, [0, 1, 2, 4]),
        book.logistic.subject_to(lambda p: [p["beta"][3] == 0]),
    ):
        test = cg.likelihood_ratio_test(model.fit(book.cured), book.plain)
        assert (test.method, test.df, test.pvalue) == ("chi-square", 1, approx(pvalue))


@pytest.mark.parametrize("inequality_is_null", [False, True])
def test_on_a_boundary_the_statistic_is_zero_half_the_time(book, inequality_is_null):
    fits = [
        book.logistic.subject_to(each).fit(book.cured)
        for each in (lambda p: [p["beta"][3] == 0], lambda p: [p["beta"][3] >= 0], lambda p: [])
    ]
    test = cg.likelihood_ratio_test(*fits[inequality_is_null:][:2], draws=1999)
    assert np.mean(test.simulated < 1e-9) == approx(0.5, abs=0.04)
    assert np.mean(test.simulated > stats.chi2(1).ppf(0.9)) == approx(0.05, abs=0.015)


def test_the_ratio_test_allows_for_a_variance_that_the_loglik_leaves_out(book):
    rows = book.X, 3 * RNG.normal(size=500)
    test = cg.likelihood_ratio_test(
        columns(squares, [0, 1]).fit(rows), squares.fit(rows), draws=999
    )
    assert test.simulated.mean() == approx(9 * 3, rel=0.2)


def test_models_that_are_not_nested_are_refused(book):
    def bounded(sign):
        return book.logistic.subject_to(lambda p: [sign * p["beta"][1] <= 2])

    for smaller, larger in (
        (columns(book.logistic, [0, 3]), columns(book.logistic, [0, 1, 2])),
        (bounded(-1), bounded(1)),
    ):
        with pytest.raises(cg.InputError, match="does not contain"):
            cg.likelihood_ratio_test(smaller.fit(book.cured), larger.fit(book.cured))
