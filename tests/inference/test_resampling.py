import joblib
import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.inference.em import expectation_maximisation
from cvxgrad.inference.folds import splits
from cvxgrad.inference.redraw import scatter

CHAIN = 0.6 ** np.abs(np.subtract.outer(range(3), range(3)))
ROWS = np.random.default_rng(0).multivariate_normal(np.zeros(3), CHAIN, 300)


@pytest.mark.parametrize(
    ("data", "weights"),
    [(ROWS, None), (ROWS, np.full(300, 4)), (cg.Covariance.from_rows(ROWS), None)],
    ids=["rows", "weights", "covariance"],
)
def test_a_precision_has_its_textbook_standard_error(data, weights):
    model = cg.GraphicalLasso(0.0, standardize=False)
    found = cg.bootstrap(model, data, draws=150, rng=0, weights=weights)
    K = found.fit.precision
    expected = np.sqrt((K**2 + np.outer(K.diagonal(), K.diagonal())) / found.fit.nobs)
    assert found.standard_errors["scaled_precision"] == pytest.approx(expected, rel=0.25)
    lower, upper = found.intervals(0.9)["scaled_precision"]
    assert upper - lower == pytest.approx(2 * 1.645 * expected, rel=0.3)


def test_true_edges_always_appear_and_an_edge_on_the_boundary_half_the_time():
    found = cg.bootstrap(cg.MTP2(), cg.Covariance(CHAIN, n=300, names=["a", "b", "<c>"]), rng=0)
    assert found.stable_edges() == [("a", "b"), ("b", "<c>")]
    assert found.frequencies["a", "<c>"] == found.matrix[2, 0] == pytest.approx(0.5, abs=0.12)
    assert len(found.to_frame()) == 3
    assert "<c>" not in found._repr_html_()


def test_the_result_depends_on_the_seed_and_not_on_the_workers():
    def draws(**options):
        return cg.bootstrap(cg.stepwise, ROWS, draws=6, **options).params["scaled_precision"]

    with joblib.parallel_config(backend="threading"):
        assert np.array_equal(draws(rng=1, n_jobs=2), draws(rng=1, n_jobs=1))
    assert not np.array_equal(draws(rng=1), draws(rng=2))


def test_samples_without_a_maximum_are_counted():
    rows = np.c_[ROWS[:20], np.arange(20) == 0]
    found = cg.bootstrap(cg.MTP2(), rows, draws=60, rng=0)
    assert found.draws + found.failures == 60
    assert found.failures / 60 == pytest.approx(0.95**20, abs=0.15)
    assert "left out" in found.summary()


def test_counts_and_their_long_table_are_resampled_alike():
    counts = cg.datasets.eph_gestosis()
    direct = cg.bootstrap(cg.Ising(), counts, draws=20, rng=0)
    long = cg.bootstrap(cg.Ising(), counts.to_frame(), draws=20, rng=0)
    assert direct.params["coupling"] == pytest.approx(long.params["coupling"], abs=1e-6)
    assert direct.standard_errors["field"].min() > 0


def test_a_model_without_a_graph_lists_its_parameters():
    model = cg.GModel(cg.Quadratic() + cg.ThreeWay())
    table = cg.bootstrap(model, ROWS, draws=10, rng=0).to_frame().set_index("parameter")
    assert table.loc["three_way", "estimate"] == pytest.approx(model.fit(ROWS).params["three_way"])


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (cg.MTP2, ROWS, {}, "must be a model"),
        (np.cov, ROWS, {}, "must return a fit"),
        (cg.MTP2(), ROWS, {"draws": 1}, "draws"),
        (cg.MTP2(), cg.Covariance(CHAIN), {}, "needs the number of rows"),
    ],
)
def test_bad_requests_are_refused(model, data, options, message):
    with pytest.raises(cg.InputError, match=message):
        cg.bootstrap(model, data, **options)


@pytest.mark.parametrize("degrees", [2, 10])
def test_scatter_matrices_have_the_wishart_mean_variance_and_rank(degrees):
    rng, root = np.random.default_rng(0), np.linalg.cholesky(CHAIN)
    draws = np.array([scatter(root, degrees, rng) for _ in range(3000)])
    assert draws.mean(axis=0) / degrees == pytest.approx(CHAIN, abs=0.06)
    assert draws.var(axis=0) / degrees == pytest.approx(1 + CHAIN**2, rel=0.2)
    assert np.linalg.matrix_rank(draws[0]) == min(degrees, 3)


def test_extrapolation_rescues_a_slow_em_and_survives_leaving_the_domain():
    rates = np.array([0.999, 0.9])

    def step(point):
        if (point < -1e-3).any():
            raise cg.NoMLEError("outside")
        return rates * point, -float(point @ point)

    point, values = expectation_maximisation(step, np.ones(2), tol=1e-10)
    assert np.abs(point).max() < 1e-6
    assert len(values) < 300
    assert (np.diff(values) > -1e-11).all()


def test_extrapolation_goes_on_where_plain_steps_lower_the_objective():
    def step(point):
        return 0.999 * point, float(point @ point)

    point, values = expectation_maximisation(step, np.ones(2), tol=1e-10)
    assert np.abs(point).max() < 1e-6
    assert len(values) < 100


def test_columns_that_the_model_does_not_read_do_not_matter():
    x, y = np.random.default_rng(0).standard_normal((2, 40))
    model, other = cg.Regression(responses="y", location="x"), np.where(x > 0, np.nan, 1.0)
    plain, wider = (
        cg.bootstrap(model, data, draws=4, rng=0, missing="drop").params["quadratic"]
        for data in ({"x": x, "y": y}, {"x": x, "y": y, "gaps": other, "text": ["a"] * 40})
    )
    assert (plain == wider).all()


ITEMS = np.digitize(ROWS, [-1, 0, 1]) + 1.0
GAPPY = np.where(np.random.default_rng(1).random(ITEMS.shape) < 0.1, np.nan, ITEMS)
SURVEY = np.random.default_rng(2).lognormal(6, 0.8, 300)


@pytest.mark.parametrize("model", [cg.GraphicalLasso(0.0), cg.Ising(ferromagnetic=False)])
def test_survey_weights_give_the_errors_of_the_sandwich_at_any_scale(model):
    rows = ROWS > 0 if isinstance(model, cg.Ising) else ROWS
    found = cg.bootstrap(model, rows, weights=SURVEY, draws=150, rng=0)
    errors = found.strengths.std(axis=0)[np.triu_indices(3, 1)]
    assert errors == pytest.approx(found.fit.uncertainty(rows, weights=SURVEY / 7).errors, rel=0.25)


@pytest.mark.parametrize("weights", [None, SURVEY, np.arange(300) % 3 + 1])
def test_a_function_gets_the_weights_and_the_gaps_with_or_without_arguments_for_them(weights):
    def bare(rows):
        return cg.MTP2().fit(cg.Covariance.from_rows(rows, "polychoric", missing="pairwise"))

    def told(rows, **options):
        assert rows.weights is None and ("weights" in options) == (weights is not None)
        return cg.MTP2().fit(cg.Covariance.from_rows(rows, "polychoric", **options))

    options = {"draws": 4, "rng": 0, "missing": "pairwise", "weights": weights}
    first, second = (cg.bootstrap(function, GAPPY, **options) for function in (bare, told))
    assert first.strengths == pytest.approx(second.strengths, abs=1e-6)
    assert first.strengths[:, 0, 1].std() > 0.005
    direct = cg.Covariance.from_rows(GAPPY, "polychoric", missing="pairwise", weights=weights)
    assert first.fit.objective == pytest.approx(cg.MTP2().fit(direct).objective)


@pytest.mark.parametrize("weights", [None, np.full(150, 2)])
def test_the_copies_in_a_resample_stay_in_one_fold(weights):
    noise = np.random.default_rng(0).integers(2, size=(150, 4))
    seen = []

    def record(rows):
        seen.extend(splits(rows, 3, rng=0))
        return cg.MTP2().fit(rows)

    cg.bootstrap(record, noise, draws=3, rng=0, weights=weights)
    assert all(not set(train.origins) & set(test.origins) for train, test in seen)
    assert all(set(map(bytes, a.values)) & set(map(bytes, b.values)) for a, b in seen)


def test_ranges_after_a_penalty_or_a_path_are_not_called_confidence_intervals():
    def tuned(rows):
        return cg.penalty_path(cg.GraphicalLasso(), rows, 4)

    for model in (cg.GraphicalLasso(0.1), cg.MTP2(), cg.stepwise, tuned):
        words = cg.bootstrap(model, ROWS, draws=3).summary().split()
        assert "not confidence intervals" in " ".join(words)
    assert not cg.bootstrap(cg.GraphicalModel([(0, 1)]), ROWS, draws=3).biased


def test_edges_and_centralities_have_ranges_and_differences():
    found = cg.bootstrap(cg.MTP2(), cg.Covariance(CHAIN, n=2000), draws=100, rng=0)
    lower, upper = found.intervals()["partial_correlations"]
    assert lower[0, 1] < 0.6 / 1.36**0.5 < upper[0, 1] < lower[0, 1] + 0.1
    assert found.derived["strength"] == pytest.approx(found.strengths.sum(axis=2) - 1)
    assert not found.differences("edges").differs.any()
    strength = found.differences("strength")
    assert strength.labels[0] == 1
    assert strength.to_frame()["differs"].tolist() == [True, True, False]


def test_a_matrix_of_rank_correlations_is_not_redrawn_as_if_it_were_normal():
    with pytest.raises(cg.InputError, match="Pass the rows"):
        cg.bootstrap(cg.MTP2(), cg.Covariance.from_rows(ROWS, "spearman"))
