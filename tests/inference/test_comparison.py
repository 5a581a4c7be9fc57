import numpy as np
import pytest

import cvxgrad as cg

rng = np.random.default_rng(0)
TRAIN, TEST = rng.normal(size=(2, 200, 3)).cumsum(axis=2) * [1, 1, -1]
FITS = [cg.MTP2().fit(TRAIN), cg.ChowLiu().fit(TRAIN), cg.MTP2(alpha=0.5).fit(TRAIN)]


def test_the_table_holds_each_fits_own_figures():
    table = cg.compare(FITS, test=TEST)
    assert [entry.model for entry in table] == ["MTP2 #1", "ChowLiu", "MTP2 #3"]
    for entry, fit in zip(table, FITS, strict=True):
        assert (entry.edges, entry.aic, entry.bic) == (len(fit.edges), fit.aic, fit.bic)
        assert entry.held_out == pytest.approx(fit.logpdf(TEST).mean())
    assert table.best("held_out") is table.best("bic") is FITS[1]
    differences = FITS[0].logpdf(TEST) - FITS[1].logpdf(TEST)
    assert table["MTP2 #1"].held_out_error == pytest.approx(differences.std(ddof=1) / 200**0.5)


def test_families_mix_and_labels_stay_text():
    normal = cg.GModel(cg.Quadratic() + cg.Linear()).fit(TRAIN)
    table = cg.compare({"<b>": normal, "full": cg.GraphicalLasso(0.0).fit(TRAIN)})
    assert table[0].edges is None
    assert table[0].aic == pytest.approx(table[1].aic)
    assert "<b>" not in table._repr_html_()
    assert "held_out" not in table.to_frame()


def test_fits_to_different_data_are_not_ranked():
    table = cg.compare([FITS[0], cg.MTP2().fit(TRAIN[:50])])
    assert "Best" not in table.summary()
    with pytest.raises(cg.InputError, match="not by 'bic'"):
        table.best()
    with pytest.raises(cg.InputError, match="same columns"):
        cg.compare([FITS[0], cg.MTP2().fit(TRAIN[:, :2])])


@pytest.mark.parametrize("fits", [[], FITS[0], [cg.MTP2()]])
def test_only_fits_are_compared(fits):
    with pytest.raises(cg.InputError, match="list of fits"):
        cg.compare(fits)


def test_only_likelihoods_of_the_same_thing_compare():
    rows = cg.Table(np.random.default_rng(0).standard_normal((60, 3)), ("a", "b", "c"))
    on_b, on_both = (cg.Regression(responses="a", location=z).fit(rows) for z in ("b", ("b", "c")))
    assert [entry.df for entry in cg.compare([on_b, on_both], test=rows)] == [3, 4]
    with pytest.raises(cg.InputError, match="distribution to 'b' and 'c'"):
        cg.compare([cg.MTP2().fit(rows), on_both])
    with pytest.raises(cg.InputError, match="need column names"):
        cg.compare([cg.MTP2().fit(rows), cg.MTP2().fit(rows[["c", "b", "a"]])], test=rows.values)
    items = 1.0 * (rows.values > 0)
    with pytest.raises(cg.InputError, match="do not compare"):
        cg.compare([cg.MTP2().fit(items), cg.Ising().fit(items)])


def test_likelihoods_of_other_correlations_or_other_units_are_not_ranked():
    ranks = cg.MTP2().fit(cg.Covariance.from_rows(TRAIN, "spearman"))
    with pytest.raises(cg.InputError, match="do not compare"):
        cg.compare([ranks, FITS[0]])
    with pytest.raises(cg.InputError, match="no density"):
        cg.compare([ranks], test=TEST)
    gaps = np.where(np.eye(200, 3), np.nan, TRAIN)
    for other in (
        cg.MTP2().fit(cg.Covariance(np.corrcoef(TRAIN.T), n=200)),
        cg.MTP2().fit(TEST),
        cg.MTP2().fit(gaps, missing="em"),
        cg.GModel(cg.Quadratic()).fit(2 * TRAIN),
    ):
        assert "Best" not in cg.compare([FITS[0], other]).summary()
