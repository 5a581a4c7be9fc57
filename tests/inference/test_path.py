import numpy as np
import pytest
from scipy.stats import multivariate_normal

import cvxgrad as cg

CHAIN = 0.5 ** np.abs(np.subtract.outer(range(6), range(6)))
ROWS = np.random.default_rng(0).multivariate_normal(np.zeros(6), CHAIN, 150) * [1, 2, 3, -1, 2, 3]


@pytest.mark.parametrize(
    "model",
    [
        cg.GraphicalLasso(),
        cg.MTP2(),
        cg.GraphicalLasso(standardize=False),
        cg.GraphicalLasso(1 + np.add.outer(range(6), range(6))),
    ],
)
def test_the_path_starts_where_edges_do_and_equals_cold_fits(model):
    path = cg.penalty_path(model, ROWS, 8)
    unit = 1.0 if np.isscalar(model.alpha) else model.alpha

    def cold(alpha):
        return type(model)(alpha * unit, standardize=model.standardize).fit(ROWS)

    assert path.edge_counts[0] == 0
    assert cold(0.999 * path.alphas[0]).edges
    for alpha, fit in zip(path.alphas, path.fits, strict=True):
        assert fit.objective == pytest.approx(cold(alpha).objective, abs=1e-7)


def test_the_extended_bic_follows_its_formula():
    path = cg.penalty_path(cg.GraphicalLasso(), ROWS, [0.02, 0.3, 0.1], gamma=0.25)
    assert path.alphas.tolist() == [0.3, 0.1, 0.02]
    expected = [fit.bic + len(fit.edges) * np.log(6) for fit in path.fits]
    assert path.scores == pytest.approx(expected)
    assert path.best is path.fits[np.argmin(expected)]
    assert path.to_frame()["ebic"].tolist() == pytest.approx(expected)


def test_leave_one_out_scores_are_those_of_separate_fits():
    rows = ROWS[:12]
    path = cg.penalty_path(cg.MTP2(), rows, [0.3, 0.05], criterion="cv", folds=12)
    for alpha, score in zip(path.alphas, path.scores, strict=True):
        fits = [cg.MTP2(alpha).fit(np.delete(rows, i, axis=0)) for i in range(12)]
        logpdfs = [
            multivariate_normal(fit.mean, fit.covariance).logpdf(row)
            for fit, row in zip(fits, rows, strict=True)
        ]
        assert score == pytest.approx(-np.mean(logpdfs), abs=1e-5)


def test_the_default_path_goes_on_while_the_score_falls():
    rows = np.random.default_rng(0).normal(size=(300, 5)).cumsum(axis=1).cumsum(axis=1)
    path = cg.penalty_path(cg.GraphicalLasso(), rows, 8, criterion="cv", rng=0)
    assert path.alpha < 0.002
    short = cg.penalty_path(cg.GraphicalLasso(), rows, [0.5, 0.1])
    assert "smaller one may be better" in short.summary()


def test_cross_validation_takes_missing_cells():
    rows = np.where(np.random.default_rng(1).random(ROWS.shape) < 0.1, np.nan, ROWS)
    options = {"criterion": "cv", "folds": 2, "missing": "em", "rng": 0}
    path = cg.penalty_path(cg.GraphicalLasso(), rows, [0.9, 0.05], **options)
    assert path.alpha == 0.05
    assert "stationary" in path.best.certificate.claim


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (cg.ChowLiu(), ROWS, {}, "GraphicalLasso"),
        (cg.MTP2(), cg.Covariance(CHAIN), {}, "number of rows"),
        (cg.MTP2(), cg.Covariance(CHAIN, n=9), {"criterion": "cv"}, "needs rows"),
        (cg.MTP2(), ROWS, {"alphas": [0.1, -1]}, "alphas"),
        (cg.MTP2(), ROWS, {"alphas": 0.1}, "alphas"),
        (cg.MTP2(), ROWS[:4], {"criterion": "cv"}, "too few"),
    ],
)
def test_bad_requests_are_refused(model, data, options, message):
    with pytest.raises(cg.InputError, match=message):
        cg.penalty_path(model, data, **options)


@pytest.mark.parametrize("options", [{}, {"criterion": "cv", "rng": 0}, {"alphas": [0.1, 0.001]}])
def test_a_total_beside_its_items_is_named_and_not_tuned_for_ever(options):
    rows = cg.Table(np.c_[ROWS, ROWS[:, :3].sum(axis=1)], (*"abcdef", "total"))
    with pytest.raises(cg.NoMLEError, match="falls for ever") as raised:
        cg.penalty_path(cg.GraphicalLasso(), rows, **options)
    assert set(raised.value.columns) == {"a", "b", "c", "total"}


@pytest.mark.parametrize("weight", [1, 3])
def test_with_few_rows_a_path_keeps_a_floor(weight):
    rows = np.random.default_rng(0).normal(size=(5, 12)).repeat(weight, axis=0)
    path = cg.penalty_path(cg.GraphicalLasso(), rows, 6, criterion="aic")
    assert path.alphas[-1] == pytest.approx(0.01 * path.alphas[0])


@pytest.mark.parametrize(
    "model",
    [cg.GraphicalLasso(standardize=False), cg.MTP2(graph=[(0, 1), (1, 2), (2, 3), (0, 5), (4, 5)])],
)
@pytest.mark.parametrize("rows", [ROWS, ROWS[:4], ROWS.cumsum(axis=1).cumsum(axis=1)])
def test_a_long_path_gives_the_fits_of_its_penalties(model, rows):
    path = cg.penalty_path(model, rows, 100)
    assert all(fit.certificate.ok for fit in path.fits)
    price = 2 * np.log(6)
    assert path.scores == pytest.approx([fit.bic + price * len(fit.edges) for fit in path.fits])
    for fit in path.fits[::25]:
        alone = fit.model.fit(rows)
        assert fit.edges == alone.edges
        assert fit.loglik == pytest.approx(alone.loglik, abs=1e-3)


def test_a_repaired_matrix_is_not_followed_into_its_null_space():
    items = np.random.default_rng(0).normal(size=(40, 12)).cumsum(axis=1) > 1
    R = cg.Covariance.from_rows(items, "polychoric")
    assert "indefinite" in R.notices[-1]
    path = cg.penalty_path(cg.GraphicalLasso(), R, 6)
    assert path.alpha >= 0.0099 * path.alphas[0]
    with pytest.raises(cg.InputError, match="near to indefinite"):
        path.best.uncertainty(items)
