import numpy as np
import pandas as pd
import pytest

import cvxgrad as cg
from cvxgrad.graphs.groups_rows import permuter, split_groups

CHAIN = 0.5 ** np.abs(np.subtract.outer(range(4), range(4)))


def draw(n, rng):
    return rng.multivariate_normal(np.zeros(4), CHAIN, n)


def frame(rng, n=300):
    """Two groups, in the second of which the column d stands alone."""
    rows = pd.DataFrame(draw(2 * n, rng), columns=list("abcd"))
    rows.loc[n:, "d"] = rng.normal(size=n)
    return rows.assign(time=np.repeat(["before", "later"], n), who=np.tile(np.arange(n), 2))


@pytest.mark.parametrize("paired", [False, True, "who"])
def test_the_edge_that_differs_is_found_and_no_other(paired):
    rows = frame(np.random.default_rng(0))
    rows = rows.sample(frac=1, random_state=0) if paired == "who" else rows.drop(columns="who")
    found = cg.compare_groups(cg.MTP2(), rows, by="time", paired=paired, draws=39, rng=0)
    assert found.pvalue == found.strength_pvalue == 1 / 40
    table = found.to_frame().query("adjusted_pvalue <= 0.05")
    assert table[["source", "target"]].to_numpy().tolist() == [["c", "d"]]
    alone = cg.MTP2().fit(rows.query("time == 'later'")[list("abcd")])
    assert found.fits["later"].objective == pytest.approx(alone.objective)


def test_means_and_spreads_do_not_change_the_test():
    rng = np.random.default_rng(0)
    a, b, c = draw(100, rng), draw(300, rng), draw(50, rng)
    plain, moved = (
        cg.compare_groups(cg.GraphicalLasso(), {"a": a, "b": x, "c": c}, draws=9, rng=0)
        for x in (b, b * [1, 5, 0.1, 2] + 7)
    )
    assert moved.simulated == pytest.approx(plain.simulated, abs=1e-6)


def test_items_keep_their_own_thresholds_and_gaps_and_share_their_correlations():
    rng = np.random.default_rng(0)
    groups = {"a": np.digitize(draw(4000, rng), [-1, 0]) * 1.0, "b": (draw(4000, rng) > 1) * 1.0}
    groups["a"][:500, 0] = np.nan
    tables = list(split_groups(groups, None, False, "pairwise", None).values())
    for before, after in zip(tables, permuter(tables, False, rng)(rng), strict=True):
        assert np.array_equal(before.missing, after.missing)
        assert np.nanmean(after.values, 0) == pytest.approx(np.nanmean(before.values, 0), abs=0.04)
        R = cg.Covariance.from_rows(after, "polychoric", missing="pairwise").matrix
        assert np.abs(R - CHAIN).max() < 0.09


def test_counts_are_compared_as_their_rows_are():
    same = cg.Counts([[60, 20], [20, 60]])
    assert cg.compare_groups(cg.Ising(), {0: same, 1: same}, draws=19, rng=0).pvalue == 1
    other = cg.Counts([[40, 40], [40, 40]])
    assert cg.compare_groups(cg.Ising(), {0: same, 1: other}, draws=19, rng=0).pvalue == 0.05


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (slice(None), {}, "by="),
        (slice(300), {"by": "time"}, "from 2 to 20"),
        (slice(590), {"by": "time", "paired": "who"}, "same people"),
    ],
)
def test_bad_groups_are_refused(rows, options, message):
    with pytest.raises(cg.InputError, match=message):
        cg.compare_groups(cg.MTP2(), frame(np.random.default_rng(0))[rows], **options)


@pytest.mark.parametrize("model", [cg.MTP2(), cg.Ising()])
def test_clear_centralities_are_stable_and_equal_ones_are_not(model):
    rng = np.random.default_rng(0)
    star = rng.normal(size=(3000, 5))
    star[:, 1:] += star[:, :1]
    equal = rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 10))
    clear, unclear = (cg.stability(model, x > 0, draws=50, rng=0) for x in (star, equal))
    assert clear.coefficients["strength"] == 0.75
    assert unclear.coefficients["strength"] < 0.5
    assert len(clear.to_frame()) == 50
