import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.multitest import multipletests

import cvxgrad as cg

RNG = np.random.default_rng(0)
CHAIN = 0.5 ** np.abs(np.subtract.outer(range(4), range(4)))
ROWS = RNG.multivariate_normal(np.zeros(4), CHAIN, 4000) * [1, 10, 100, 0.1] + 5
ITEMS = ROWS > 5


def test_a_matrix_gives_the_errors_of_least_squares_and_says_what_it_assumes():
    found = cg.GraphicalLasso(0.0).fit(cg.Covariance.from_rows(ROWS[:300])).uncertainty()
    regression = sm.OLS(ROWS[:300, 0], sm.add_constant(ROWS[:300, 1:])).fit()
    assert found.pvalues[1:3] == pytest.approx(regression.pvalues[2:], rel=0.02)
    assert found.adjusted_pvalues == pytest.approx(multipletests(found.pvalues, method="holm")[1])
    assert "assume independent normal rows" in found.summary()


def test_an_edge_of_a_tree_has_the_error_of_its_correlation():
    fit = cg.GraphicalModel([(0, 1), (2, 3)]).fit(ROWS)
    for found in (fit.uncertainty(), fit.uncertainty(ROWS)):
        assert found.reference is fit
        assert found.errors == pytest.approx(0.75 / 4000**0.5, rel=0.06)


def test_the_rows_allow_for_heavy_tails():
    rows = RNG.normal(size=(20_000, 3)) / np.sqrt(RNG.chisquare(10, (20_000, 1)))
    fit = cg.GraphicalLasso(0.0).fit(rows)
    ratios = fit.uncertainty(rows).errors / fit.uncertainty().errors
    assert ratios == pytest.approx((8 / 6) ** 0.5, rel=0.04)


@pytest.mark.parametrize(
    "model", [cg.MTP2(), cg.GraphicalLasso(0.2, standardize=False), cg.ChowLiu()]
)
def test_after_selection_every_pair_is_tested_without_it(model):
    fit, free = model.fit(ROWS), cg.GraphicalLasso(0.0).fit(ROWS)
    for rows in (None, ROWS):
        table, expected = fit.uncertainty(rows).to_frame(), free.uncertainty(rows).to_frame()
        assert table["upper_95"].tolist() == pytest.approx(expected["upper_95"].tolist(), abs=1e-6)
    assert (table["adjusted_pvalue"] < 0.05).tolist() == [True, False, False, True, False, True]


@pytest.mark.parametrize("method", ["exact", "pseudo"])
def test_one_coupling_has_the_error_of_a_log_odds_ratio(method):
    cells = np.array([[400, 150], [250, 700]])
    found = cg.Ising(method=method).fit(cg.Counts(cells)).uncertainty(cg.Counts(cells))
    assert 4 * found.standard_errors["coupling"][0, 1] == pytest.approx(
        (1 / cells).sum() ** 0.5, rel=0.01
    )


def test_the_two_ising_likelihoods_agree_on_the_errors():
    exact, pseudo = (cg.Ising(method=m).fit(ITEMS).uncertainty(ITEMS) for m in ("exact", "pseudo"))
    assert pseudo.errors == pytest.approx(exact.errors, rel=0.02)


def test_polychoric_estimation_and_missing_cells_widen_the_errors():
    rows, gaps = ROWS[:600], RNG.random((600, 4)) < 0.25
    plain = cg.MTP2().fit(rows).uncertainty(rows).errors.mean()
    items = np.where(gaps, np.nan, ITEMS[:600])
    fit = cg.MTP2().fit(cg.Covariance.from_rows(items, "polychoric", missing="pairwise"))
    assert fit.uncertainty(items, draws=40).errors.mean() > 2 * plain
    with pytest.raises(cg.InputError, match="Pass the rows"):
        fit.uncertainty()
    rows = np.where(gaps, np.nan, rows)
    by_em = cg.MTP2().fit(rows, missing="em").uncertainty(rows, draws=20).errors.mean()
    assert (
        1.15 * plain < by_em < cg.MTP2().fit(rows, missing="drop").uncertainty(rows).errors.mean()
    )


def test_what_cannot_be_done_is_refused_with_the_reason():
    with pytest.raises(cg.InputError, match="not the rows"):
        cg.MTP2().fit(ROWS[:100]).uncertainty(ROWS[100:200])
    with pytest.raises(cg.InputError, match="too few"):
        cg.MTP2().fit(ROWS[:4]).uncertainty()
    with pytest.raises(cg.InputError, match="need its data"):
        cg.Ising().fit(ITEMS).uncertainty()
