import networkx as nx
import numpy as np
import pytest
from scipy.stats import multivariate_normal

import cvxgrad as cg

CHAIN = 0.6 ** np.abs(np.subtract.outer(range(4), range(4)))
rng = np.random.default_rng(0)
FULL = rng.multivariate_normal([1, 2, 3, 4], CHAIN, 80) * [1, 10, 0.1, 1]
ROWS = np.where(rng.random(FULL.shape) < 0.25, np.nan, FULL)


def observed_loglik(rows, mean, precision):
    W, seen = np.linalg.inv(precision), ~np.isnan(rows)
    return sum(
        multivariate_normal(mean[o], W[np.ix_(o, o)]).logpdf(rows[(seen == o).all(1)][:, o]).sum()
        for o in np.unique(seen[seen.any(axis=1)], axis=0)
    )


def test_monotone_gaps_give_andersons_closed_form():
    x, y = FULL[:, :2].T
    slope, intercept = np.polyfit(x[:50], y[:50], 1)
    noise = np.var(y[:50] - slope * x[:50])
    fit = cg.MTP2().fit({"x": x, "y": np.r_[y[:50], [np.nan] * 30]}, missing="em")
    assert fit.mean == pytest.approx([x.mean(), intercept + slope * x.mean()])
    expected = x.var() * np.outer([1, slope], [1, slope]) + np.diag([0, noise])
    assert fit.covariance == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "model", [cg.MTP2(), cg.MTP2(mean=[1, 20, 0.3, 4]), cg.GraphicalModel([(0, 1), (1, 2), (0, 3)])]
)
def test_the_observed_likelihood_is_reported_and_is_flat_at_the_fit(model):
    fit = model.fit(ROWS, missing="em")
    mean, K = fit.mean, fit.precision
    assert fit.loglik == pytest.approx(observed_loglik(ROWS, mean, K))
    noise = np.random.default_rng(1).normal(size=(5, 4)) * 1e-5
    dmean, dK = noise[4] * fit.scale * (model.mean is None), (noise[:4] + noise[:4].T) * K
    rise = observed_loglik(ROWS, mean + dmean, K + dK) - observed_loglik(ROWS, mean - dmean, K - dK)
    assert abs(rise) < 1e-8
    assert (np.diff(fit.solver_stats.values) > -1e-9).all()
    assert "stationary point only" in fit.summary()


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("kind", [cg.MTP2, cg.GraphicalLasso])
def test_certify_judges_by_the_observed_cells(kind, standardize):
    model = kind(0.02, standardize=standardize)
    fit = model.fit(ROWS, missing="em")
    for answer in ({"precision": fit.precision}, {"covariance": fit.covariance}, fit.params):
        assert model.certify(ROWS, missing="em", **answer)
    for wrong in (model.fit(ROWS, missing="drop").precision, 1.001 * fit.precision, -fit.precision):
        assert not model.certify(ROWS, missing="em", precision=wrong)


def test_the_deviance_is_lavaans(shared):
    rows = cg.read_table(shared("cases/chain_with_gaps.csv"))
    fit = cg.GraphicalModel(zip(rows.names, rows.names[1:], strict=False)).fit(rows, missing="em")
    assert (fit.deviance, fit.residual_df) == (pytest.approx(54.436, abs=1e-3), 21)


@pytest.mark.parametrize(
    "model", [cg.MTP2(), cg.GraphicalLasso(0.1), cg.ChowLiu(), cg.Stepwise(), cg.SignedMTP2()]
)
def test_every_deviance_compares_likelihoods_of_the_observed_cells(model, tmp_path):
    fit, full = model.fit(ROWS, missing="em"), cg.GraphicalLasso(0).fit(ROWS, missing="em")
    own, best = (observed_loglik(ROWS, each.mean, each.precision) for each in (fit, full))
    assert fit.deviance == pytest.approx(2 * (best - own), abs=1e-6)
    assert fit.aic == pytest.approx(2 * fit.df - 2 * own)
    fit.save(tmp_path / "fit.json")
    assert cg.load(tmp_path / "fit.json").deviance == fit.deviance


@pytest.mark.parametrize("seed", range(3))
def test_stepwise_scores_its_moves_on_the_observed_cells(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(150, 5)) @ (np.eye(5) + 0.3 * rng.normal(size=(5, 5)))
    rows[rng.random(rows.shape) < 0.3] = np.nan

    def bic(edges):
        return cg.GraphicalModel(edges).fit(rows, missing="em").bic

    fit = cg.stepwise(rows, initial=[], missing="em")
    assert sum(step.change for step in fit.steps) == pytest.approx(fit.bic - bic([]), abs=1e-5)
    assert all(bic(set(fit.edges) ^ {pair}) > fit.bic for pair in nx.complete_graph(5).edges)


def test_weights_offsets_solvers_and_starts_do_not_change_the_fit():
    weights = np.arange(80) % 3
    fit = cg.MTP2().fit(ROWS.repeat(weights, axis=0), missing="em")
    for rows, options in [(ROWS + 1e6, {}), (ROWS, {"solver": "SCS"}), (ROWS, {"start": fit})]:
        other = cg.MTP2().fit(rows, missing="em", weights=weights, **options)
        assert other.precision == pytest.approx(fit.precision, rel=1e-5)
        assert other.loglik == pytest.approx(fit.loglik)


def test_a_users_constraint_holds_under_em():
    model = cg.MTP2().subject_to(lambda p: [p["scaled_precision"][0, 1] == 0])
    fit = model.fit(ROWS, missing="em")
    expected = cg.MTP2(graph=[(0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]).fit(ROWS, missing="em")
    assert fit.loglik == pytest.approx(expected.loglik)


def test_complete_rows_keep_the_full_certificate():
    assert cg.MTP2().fit(FULL, missing="em").certificate.claim == "this is the maximum"


def test_searches_run_on_incomplete_rows_and_claim_no_proof():
    signed = cg.SignedMTP2().fit(ROWS * [1, -1, 1, -1], missing="em")
    assert signed.signs.tolist() == [1, -1, 1, -1]
    assert not signed.signs_optimal
    assert signed.loglik == pytest.approx(cg.MTP2().fit(ROWS, missing="em").loglik)
    trees = (nx.from_prufer_sequence(code) for code in np.ndindex(4, 4))
    best = min(cg.GraphicalModel(tree).fit(ROWS, missing="em").bic for tree in trees)
    assert cg.ChowLiu().fit(ROWS, missing="em").bic == pytest.approx(best)
    assert cg.stepwise(ROWS, missing="em").bic <= best + 1e-6


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.nan, "No value of 3"),
        (np.r_[1.0, [np.nan] * 79], "constant"),
        (np.r_[2 * FULL[:60, 0], [np.nan] * 20], "observe 0 and 3 together"),
    ],
)
def test_an_unbounded_likelihood_is_refused(column, message):
    rows = FULL.copy()
    rows[:, 3] = column
    with pytest.raises(cg.NoMLEError, match=message):
        cg.MTP2().fit(rows, missing="em")


def test_a_pair_that_is_never_seen_together_is_pointed_out():
    rows = FULL.copy()
    rows[:40, 0] = rows[40:, 3] = np.nan
    assert "never observed together: 1" in cg.MTP2().fit(rows, missing="em").notices[-1]


@pytest.mark.parametrize("mean", [None, 0.0])
def test_an_outlier_with_a_missing_cell_gives_andersons_closed_form(mean):
    """EM gains a millionth of the way to this slope at each step."""
    x, y = np.random.default_rng(0).normal(size=(2, 40)).cumsum(axis=0)
    design = np.vander(x, 2)[:, : 1 + (mean is None)]
    slope = np.linalg.lstsq(design, y)[0][0]
    rows = np.c_[np.r_[x, 5e3], np.r_[y, np.nan]]
    fit = cg.MTP2(mean=mean).fit(rows, missing="em")
    assert fit.covariance[0, 1] / fit.covariance[0, 0] == pytest.approx(slope, rel=1e-3)
    assert fit.solver_stats.iterations < 100


@pytest.mark.parametrize(("far", "noise"), [(40, 2e-3), (40, 3e-3), (400, 3e-2)])
def test_a_column_that_spreads_far_beyond_its_observed_cells_is_certified(far, noise):
    """The last row lacks both columns, and must follow the new slope too."""
    x = np.array([0.0, 0.3, 0.5, 1.0, far, far + 1, np.nan])
    y = np.r_[x[:4] + noise * np.array([1, -2, 1, 0.5]), [np.nan] * 3]
    rows = np.c_[x, y, np.arange(7) % 3]
    fit = cg.GraphicalModel([(0, 1)]).fit(rows, missing="em")
    slope = np.polyfit(x[:4], y[:4], 1)[0]
    assert fit.covariance[0, :2] == pytest.approx(np.nanvar(x) * np.array([1, slope]), rel=1e-6)


def test_a_penalty_whose_scale_follows_the_completed_data_settles():
    """The fit is also the one for that penalty held fixed, in the data's units."""
    rows = np.r_[FULL[:, :3] / [1, 10, 0.1], [[np.nan, 1e3, -1e3]]]
    fit = cg.GraphicalLasso(2e-4).fit(rows, missing="em")
    held = cg.GraphicalLasso(2e-4 * np.outer(fit.scale, fit.scale), standardize=False)
    assert held.fit(rows, missing="em").precision == pytest.approx(fit.precision, rel=1e-3)
    assert fit.solver_stats.iterations < 100


def test_a_collapse_onto_the_few_complete_rows_is_proven():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20, 6))
    rows[np.arange(4, 20), np.arange(16) % 6] = np.nan
    with pytest.raises(cg.NoMLEError, match=r"\(4 of them\) lie in a hyperplane"):
        cg.GraphicalLasso(0).fit(rows, missing="em")
    assert cg.GraphicalLasso(0.01).fit(rows, missing="em").certificate.ok


@pytest.mark.parametrize(
    "call",
    [
        cg.SignedMTP2().fit,
        cg.stepwise,
        lambda rows, **options: cg.penalty_path(cg.MTP2(), rows, 3, **options).best,
    ],
)
def test_searches_take_em_when_nothing_is_missing(call):
    rows = np.random.default_rng(0).standard_normal((40, 3)).cumsum(axis=1)
    assert call(rows, missing="em").objective == call(rows).objective
