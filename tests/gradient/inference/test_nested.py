import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cvxgrad as cg

NORMAL, SEI = cg.GModel(cg.Quadratic()), cg.GModel(cg.Quadratic() + cg.ThreeWay())
ROWS = np.random.default_rng(0).standard_normal((100, 3)) @ (np.eye(3) + 0.1)


def test_the_test_of_independence_has_a_closed_form():
    blocks = cg.GModel(cg.Quadratic().on(0, 1) + cg.Quadratic(name="rest").on(2))
    test = cg.likelihood_ratio_test(blocks.fit(ROWS), NORMAL.fit(ROWS), method="chi-square")
    R = np.corrcoef(ROWS.T)
    statistic = 100 * np.log(np.linalg.det(R[:2, :2]) / np.linalg.det(R))
    assert (test.method, test.df) == ("chi-square", 2)
    assert test.statistic == pytest.approx(statistic)
    assert test.pvalue == pytest.approx(stats.chi2.sf(statistic, 2))


def test_the_simulated_statistics_are_chi_square_in_the_regular_case():
    test = cg.likelihood_ratio_test(NORMAL.fit(ROWS), SEI.fit(ROWS), method="bootstrap", draws=60)
    assert stats.kstest(test.simulated, stats.chi2(1).cdf).pvalue > 0.01


@pytest.mark.parametrize("stated", [False, True], ids=["by terms", "by a constraint"])
def test_the_default_law_allows_for_heavy_tails(stated):
    """For a correlation of 0 the statistic is χ² times the mean of x²y², and not χ²."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((4000, 2)) * rng.choice([1, 4], (4000, 1), p=[0.9, 0.1])
    apart = cg.GModel(cg.Quadratic().on(0) + cg.Quadratic(name="rest").on(1))
    smaller = NORMAL.subject_to(lambda p: [p["quadratic"][0, 1] == 0]) if stated else apart
    test = cg.likelihood_ratio_test(smaller.fit(rows), NORMAL.fit(rows))
    factor = np.mean(stats.zscore(rows).prod(axis=1) ** 2)
    assert factor > 3
    assert stats.kstest(test.simulated / factor, stats.chi2(1).cdf).pvalue > 0.01


def test_pickled_regressions_take_their_rows_gaps_and_weights_again():
    frame = pd.DataFrame(ROWS, columns=["y", "a", "b"]).assign(w=np.linspace(0.5, 3, 100))
    frame.loc[3, "y"] = np.nan
    models = [cg.Regression(responses="y", location=z) for z in (["a"], ["a", "b"])]
    fits = [model.fit(frame, weights="w", missing="drop") for model in models]
    copies = pickle.loads(pickle.dumps(fits))
    with pytest.raises(cg.InputError, match="does not hold its rows"):
        cg.likelihood_ratio_test(*copies)
    again = cg.likelihood_ratio_test(*copies, frame, weights="w")
    assert again.simulated == pytest.approx(cg.likelihood_ratio_test(*fits).simulated)
    errors = copies[1].uncertainty(frame, weights="w").errors
    assert errors == pytest.approx(fits[1].uncertainty().errors)


def test_a_weight_that_cannot_be_negative_is_tested_by_simulation():
    heavy = np.random.default_rng(1).laplace(size=(300, 3))
    larger = cg.GModel(cg.Quadratic() + cg.Radial(1.0))
    test = cg.likelihood_ratio_test(NORMAL.fit(heavy), larger.fit(heavy))
    assert test.method == "sandwich"
    assert test.pvalue < 0.05
    assert np.mean(test.simulated < 1e-6) > 0.25


def test_a_sign_gives_half_a_chi_square_even_if_the_fit_leaves_it_a_little_slack():
    rows = np.random.default_rng(0).standard_normal((400, 2))
    free = NORMAL.fit(rows)
    sign = np.sign(free.params["quadratic"][0, 1])
    held = NORMAL.subject_to(lambda p: [sign * p["quadratic"][0, 1] >= 0]).fit(rows)
    test = cg.likelihood_ratio_test(held, free)
    assert test.pvalue == 1
    assert 0.35 < np.mean(test.simulated > 1e-6) < 0.6


def test_terms_that_overlap_can_be_tested():
    shifted = cg.Quadratic() + cg.Linear()
    # Many rows lie near each knot, so the law is close to χ².
    rows, spline = (
        np.random.default_rng(0).normal(size=(2000, 2)),
        cg.Spline(places=[[-1, 0, 1]] * 2),
    )
    fits = [cg.GModel(terms).fit(rows) for terms in (shifted, shifted + spline)]
    test = cg.likelihood_ratio_test(*fits)
    assert test.df == 4
    assert 3 < test.simulated.mean() < 5


def test_regressions_give_the_ratio_of_residual_sums():
    fits = [cg.Regression(responses=0, location=z).fit(ROWS) for z in ([1], [1, 2])]
    sums = [np.linalg.lstsq(np.c_[np.ones(100), ROWS[:, 1:k]], ROWS[:, 0])[1][0] for k in (2, 3)]
    test = cg.likelihood_ratio_test(*fits, method="bootstrap", draws=5)
    assert test.statistic == pytest.approx(100 * np.log(sums[0] / sums[1]))
    assert test.df == 1


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (NORMAL, ROWS, "does not contain"),
        (cg.GModel(cg.Quadratic() + cg.ThreeWay("tanh") + cg.Spline()), ROWS, "does not contain"),
        (SEI, ROWS + 1, "same rows"),
        (cg.GModel(SEI.terms, cg.Logistic()), ROWS, "different references"),
        (SEI.penalized(cg.RidgePenalty(0.1, "three_way")), ROWS, "penalised"),
    ],
)
def test_fits_that_cannot_be_compared_are_refused(model, rows, message):
    with pytest.raises(cg.InputError, match=message):
        cg.likelihood_ratio_test(SEI.fit(ROWS), model.fit(rows))
