import joblib
import numpy as np
import pandas as pd
import pytest

import cvxgrad as cg
from cvxgrad.gradient.scan.check import Objective, check
from cvxgrad.gradient.scan.triplets import solve

NORMAL, SEI = cg.GModel(cg.Quadratic()), cg.GModel(cg.Quadratic() + cg.ThreeWay())
PLANTED = SEI.distribution(quadratic=np.eye(3), three_way=0.25).sample(400, rng=0)
NOISE = np.random.default_rng(1).standard_normal((400, 2))
TABLE = pd.DataFrame(np.column_stack([NOISE[:, 0], PLANTED, NOISE[:, 1]]), columns=list("vabcw"))


def test_the_decathlon_of_2004(shared):
    scan = cg.scan_three_way(pd.read_csv(shared("decathlon_2004.csv")), margins="raw")
    assert (len(scan), sum(row.delta_aic < 0 for row in scan)) == (120, 20)
    assert scan[0].columns == ("High.jump", "400m", "Discus")
    assert scan[0].delta_aic == pytest.approx(-4.5793, abs=1e-4)
    assert scan[0].theta == pytest.approx(-0.16832, abs=1e-5)
    assert "No triplet shows" in scan.summary()


@pytest.mark.parametrize("coarsen", [np.asarray, np.round])
def test_equal_survey_weights_change_nothing(coarsen):
    rows = coarsen(PLANTED)
    plain, weighted = cg.scan_three_way(rows), cg.scan_three_way(rows, weights=np.full(400, 7.5))
    for name, values in plain.figures.items():
        assert weighted.figures[name] == pytest.approx(values, abs=1e-6)


def test_survey_weights_enter_the_fits():
    weights = np.exp(NOISE[:, 0] / 2)
    row = cg.scan_three_way(PLANTED, weights=weights, margins="raw")[0]
    normal, sei = (model.fit(PLANTED, weights=weights) for model in (NORMAL, SEI))
    assert (row.delta_aic, row.theta) == pytest.approx(
        (sei.aic - normal.aic, sei.params["three_way"])
    )


def test_the_check_proves_nothing_where_the_three_way_term_is_flat():
    """On the axes its map is 0 at every row, so the quadratic bound does not see its weight."""
    x = np.sqrt(3) * np.hstack([np.eye(3), -np.eye(3)])
    assert check(Objective(x[None]), np.array([[1.0, 0, 0, 1, 0, 1, 0]]), 1e-7)[1] == np.inf


def test_the_yearly_best_decathlons(shared):
    best = cg.scan_three_way(pd.read_csv(shared("decathlon_1985_2006.csv")), margins="raw")[0]
    assert best.columns == ("Longjump", "Shotput", "Polevault")
    assert best.delta_aic == pytest.approx(-112.48, abs=1e-2)
    assert best.theta == pytest.approx(0.04730, abs=1e-5)


def test_a_planted_interaction_is_the_only_finding():
    scan = cg.scan_three_way(TABLE)
    assert [row.columns for row in scan.significant()] == [("a", "b", "c")] == [scan[0].columns]
    assert scan["c", "a", "b"].statistic > 5
    assert "1 triplet shows" in scan.summary()
    assert scan.to_frame()["delta_aic"].is_monotonic_increasing


@pytest.mark.parametrize("rows", [9, 400], ids=["some on the boundary", "inside the domain"])
def test_each_row_agrees_with_the_model_and_with_pandas(rows):
    table = np.exp(TABLE[:rows] / 2)
    scan = cg.scan_three_way(table, margins="raw")
    assert any(row.fit.active for row in scan) == (rows == 9)
    for row in scan:
        x = table[list(row.columns)]
        x = (x - x.mean()) / x.std(ddof=0)
        assert row.delta_aic == pytest.approx(2 - 2 * (SEI.fit(x).loglik - NORMAL.fit(x).loglik))
        assert row.theta == pytest.approx(row.fit.params["three_way"], abs=1e-7)
        assert row.cumulant == pytest.approx(x.prod(axis=1).mean())
        assert row.correlation_above == pytest.approx(x[x.iloc[:, 0] > 0].corr().iloc[1, 2])
        assert row.correlation_below == pytest.approx(x[x.iloc[:, 0] < 0].corr().iloc[1, 2])


def test_the_check_bounds_the_loss_and_rejects_wrong_answers():
    x = ((PLANTED - PLANTED.mean(axis=0)) / PLANTED.std(axis=0)).T[None]
    sei, theta = Objective(x), np.eye(7)[6]
    weights = solve(sei, x @ x.mT / 400)
    best, gap = check(sei, weights, 1e-7)
    assert gap < 1e-14
    for wrong in weights * (1.001 - 0.001 * theta), weights - 1e-3 * theta:
        assert check(sei, wrong, 1e-7)[1] == np.inf
        objective, gap = check(sei, wrong, 1.0)
        assert objective < best <= objective + gap
    for wrong in weights + 0.3 * theta, -weights, weights * np.nan:
        assert check(sei, wrong, np.inf)[1] == np.inf


def test_normal_scores_ignore_increasing_maps_and_workers():
    with joblib.parallel_config("threading"):
        skewed = cg.scan_three_way(np.exp(3 * TABLE), n_jobs=2)
    pd.testing.assert_frame_equal(skewed.to_frame(), cg.scan_three_way(TABLE).to_frame())


def test_a_weight_of_two_is_the_row_twice():
    weights = np.arange(400) % 3
    repeated = cg.scan_three_way(TABLE.loc[TABLE.index.repeat(weights)])
    pd.testing.assert_frame_equal(
        cg.scan_three_way(TABLE, weights=weights).to_frame(), repeated.to_frame()
    )


def test_collinear_triplets_are_named_and_left_out():
    scan = cg.scan_three_way(TABLE[["a", "b", "c"]].assign(d=np.exp(TABLE["a"])))
    assert scan.skipped == (("a", "b", "d"), ("a", "c", "d"))
    assert len(scan) == 2
    assert "collinear: 2" in scan.summary()


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (TABLE.assign(w=0.1), {}, cg.NoMLEError, "'w'"),
        (TABLE[:3], {}, cg.NoMLEError, "collinear"),
        (NOISE, {}, cg.InputError, "3 to 300 columns"),
        (TABLE, {"margins": "ranks"}, cg.InputError, "margins"),
        (
            TABLE,
            {"weights": cg.FrequencyWeights(np.full(400, 0.5))},
            cg.InputError,
            "whole numbers",
        ),
    ],
)
def test_refusals(data, options, error, message):
    with pytest.raises(error, match=message):
        cg.scan_three_way(data, **options)
