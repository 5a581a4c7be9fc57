import pickle

import numpy as np
import pytest

import cvxgrad as cg

SEI = cg.GModel(cg.Quadratic() + cg.ThreeWay())
LAW = SEI.distribution(quadratic=1.15 * np.eye(3) - 0.15, three_way=0.15)
ROWS = LAW.sample(300, rng=0)


def test_one_column_has_a_closed_form():
    """K = 1/σ has the error K/√(2n) for normal data, and is exactly 1 after standardising."""
    x = 4 * np.random.default_rng(0).standard_normal(20_000)
    raw = cg.GModel(cg.Quadratic(), standardize=False).fit(x).standard_errors["quadratic"]
    assert raw[0, 0] == pytest.approx(0.25 / 200, rel=0.03)
    assert cg.GModel(cg.Quadratic()).fit(x).standard_errors["quadratic"][0, 0] < 1e-10


def test_the_sandwich_is_the_sum_of_squared_influences():
    """A row's influence is the derivative of the whole fit, standardising too, in its weight."""
    rows, model = np.exp(ROWS[:40] / 3), cg.GModel(SEI.terms, cg.Logistic())
    fit = model.fit(rows, weights=np.full(40, 1e4))
    moved = [model.fit(rows, weights=1e4 + unit).distribution.theta for unit in np.eye(40)]
    errors = 100 * np.linalg.norm(moved - fit.distribution.theta, axis=0)
    np.testing.assert_allclose(fit.uncertainty().to_frame()["standard_error"], errors, rtol=1e-3)


def test_intervals_cover_95_percent():
    rng = np.random.default_rng(1)
    truth = SEI.fit(LAW.sample(100_000, rng)).params
    covered = []
    for _ in range(100):
        intervals = SEI.fit(LAW.sample(300, rng)).intervals()
        covered += [np.ravel((a <= truth[k]) & (truth[k] <= b)) for k, (a, b) in intervals.items()]
    assert 0.92 < np.concatenate(covered).mean() < 0.98


def test_the_bootstrap_takes_over_where_a_constraint_binds():
    corners = np.array([[1.0, 1, 1], [-1, 1, -1], [-1, -1, 1], [1, -1, -1]])
    fit = SEI.fit(np.vstack([corners, 2 * corners]), weights=np.full(8, 10))
    found = fit.uncertainty(draws=10)
    assert found.method == "bootstrap"
    assert "'convexity' binds" in found.summary()
    lower, upper = found.intervals()["three_way"]
    assert 0.3 < lower < upper < 0.5
    with pytest.raises(cg.InputError, match="does not hold"):
        fit.uncertainty(method="sandwich")


def test_a_bootstrap_interval_stops_at_the_bound():
    fit = cg.GModel(cg.Quadratic() + cg.Radial(1.0)).fit(np.random.default_rng(3).normal(size=200))
    lower, upper = fit.uncertainty(method="bootstrap", draws=20).intervals()["radial"]
    assert lower == 0 < upper
    cap = SEI.fit(ROWS).params["three_way"] - 0.005
    fit = SEI.subject_to(lambda p: [p["three_way"] <= cap]).fit(ROWS)
    lower, upper = fit.uncertainty(draws=10).intervals()["three_way"]
    assert lower + 0.005 < upper == pytest.approx(cap)


def test_the_bootstrap_agrees_with_the_sandwich():
    fit = SEI.fit(ROWS)
    resampled = fit.uncertainty(method="bootstrap", draws=60).standard_errors
    for name, error in fit.standard_errors.items():
        np.testing.assert_allclose(resampled[name], error, rtol=0.3)


def test_knots_from_the_data_need_the_bootstrap():
    def method(spline):
        return cg.GModel(spline + cg.Linear()).fit(ROWS[:, 0]).uncertainty(draws=3).method

    assert method(cg.Spline(3)) == "bootstrap"
    assert method(cg.Spline(places=[[-1, 0, 1]])) == "sandwich"


def test_only_the_fitted_rows_will_do(tmp_path):
    rows = ROWS.copy()
    fit = SEI.fit(rows)
    errors = fit.uncertainty().standard_errors
    fit.save(tmp_path / "fit.json")
    loaded = cg.load(tmp_path / "fit.json")
    assert loaded.uncertainty(rows).standard_errors["three_way"] == errors["three_way"]
    with pytest.raises(cg.InputError, match="does not hold its rows"):
        loaded.intervals()
    rows[0] += 1
    with pytest.raises(cg.InputError, match="changed in place"):
        fit.intervals()


@pytest.mark.parametrize(
    "model",
    [
        SEI.subject_to(lambda p: [p["three_way"] <= 0.1]),
        cg.Regression(responses=0, shape=1),
        cg.DAG({0: [1], 2: [0]}),
        cg.Chain(cg.Quadratic(), SEI),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_pickle_holds_no_rows(model):
    few, many = (model.fit(np.tile(ROWS, (copies, 1))) for copies in (1, 20))
    assert len(pickle.dumps(many)) < len(pickle.dumps(few)) + 500
    assert ROWS[100, 0].tobytes() not in pickle.dumps(few)
    assert (pickle.loads(pickle.dumps(few)).logpdf(ROWS) == few.logpdf(ROWS)).all()


def test_survey_weights_give_the_errors_of_weighted_least_squares():
    """The mean's error is √Σ(w e)²/Σw, whatever the scale of the weights. b is −mean."""
    x, w = ROWS[:, 0], 500 * np.exp(ROWS[:, 1])
    model = cg.GModel(cg.Quadratic().at(np.eye(1)) + cg.Linear(), standardize=False)
    fit = model.fit(x, weights=w)
    error = np.linalg.norm(w * (x - np.average(x, weights=w))) / w.sum()
    assert fit.standard_errors["linear"][0] == pytest.approx(error, rel=0.01)


def test_an_unidentified_weight_is_named():
    fit = cg.GModel(cg.Quadratic() + cg.Linear() + cg.Linear(name="again")).fit(ROWS)
    with pytest.raises(cg.InputError, match="do not identify"):
        fit.uncertainty()
