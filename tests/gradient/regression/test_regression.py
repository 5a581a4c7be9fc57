import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import cvxgrad as cg


def table(n, seed):
    """Two responses whose mean, spread and correlation all move with the dose."""
    rng = np.random.default_rng(seed)
    dose, age, (e, f) = rng.uniform(0, 1, n), rng.normal(50, 10, n), rng.standard_normal((2, n))
    a, b = 3 * dose + (0.3 + dose) * e, 0.1 * age + (2 * dose - 1) * e + 0.5 * f
    return pd.DataFrame({"a": a, "dose": dose, "b": b, "age": age})


DATA = table(1000, 0)
SHAPED = cg.Regression(responses=["a", "b"], shape="dose")


@pytest.fixture(scope="module")
def fit():
    return SHAPED.fit(DATA)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_linear_terms_give_multivariate_least_squares(offset):
    X, Y = np.c_[np.ones(1000), DATA[["dose", "age"]]], DATA[["a", "b"]].to_numpy()
    coefficients = np.linalg.lstsq(X, Y)[0]
    residuals = Y - X @ coefficients
    errors = multivariate_normal(cov=residuals.T @ residuals / 1000)
    data = DATA.assign(age=DATA["age"] + offset)
    fit = cg.Regression(location=["dose", "age"]).fit(data)
    np.testing.assert_allclose(fit.coefficients, coefficients[1:], atol=1e-7)
    np.testing.assert_allclose(fit.predict(data), X @ coefficients, atol=1e-6)
    np.testing.assert_allclose(fit.logpdf(data), errors.logpdf(residuals), atol=1e-5)
    assert fit.df == 9


def test_a_binary_shape_covariate_fits_each_group_on_its_own():
    data = DATA.assign(dose=DATA["dose"] > 0.5)
    plain = cg.Regression(responses=["a", "b"], location="age")
    apart = [plain.fit(group) for _, group in data.groupby("dose")]
    joint = SHAPED.fit(data)
    assert joint.loglik == pytest.approx(sum(each.loglik for each in apart))
    assert joint.df == sum(each.df for each in apart)


@pytest.mark.parametrize("dose", [-50, 0.3, 1e3])
def test_there_is_a_true_density_for_every_covariate_value(dose):
    model = cg.Regression(cg.Quadratic() + cg.Radial(1.0), ["a", "b"], "age", "dose", knots=2)
    fit, z = model.fit(DATA[:200]), {"dose": dose, "age": 45}
    axis = np.arange(-12, 12, 0.1)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2) + fit.predict(z)
    logpdf = fit.logpdf(pd.DataFrame(grid, columns=["a", "b"]).assign(**z))
    assert np.exp(logpdf).sum() * 0.1**2 == pytest.approx(1, abs=1e-5)
    np.testing.assert_allclose(fit.given(z).logpdf(grid), logpdf, atol=1e-8)


def test_prediction_regions_hold_their_level_at_each_dose(fit):
    fresh = table(9000, 1)
    plain = cg.Regression(responses=["a", "b"]).fit(DATA)
    for _, third in fresh.groupby(fresh["dose"] * 3 // 1):
        assert fit.covers(third, 0.9).mean() == pytest.approx(0.9, abs=0.03)
    assert plain.covers(third, 0.9).mean() < 0.85
    z = {"dose": 0.9, "age": 60}
    edge = pd.DataFrame(fit.region(z, 0.9), columns=["a", "b"]).assign(**z)
    np.testing.assert_allclose(fit.ranks(edge), 0.9)


def test_samples_follow_the_covariates(fit):
    low, high = (fit.sample(2000, 0, {"dose": dose, "age": 50}) for dose in (0.05, 0.95))
    assert np.corrcoef(low.T)[0, 1] < -0.7 < 0.7 < np.corrcoef(high.T)[0, 1]
    assert high.mean(axis=0) == pytest.approx(fit.predict({"dose": 0.95, "age": 50})[0], abs=0.1)
    np.testing.assert_allclose(fit.inverse_transform(fit.transform(DATA), DATA), DATA[["a", "b"]])


def test_the_programs_agree_with_the_native_fit():
    data = DATA[:25]
    model = cg.Regression(responses=["a", "b"], location=(), shape="dose", knots=2)
    model = model.subject_to(lambda p: [p["quadratic:dose[0]"][0, 1] == 0])
    fit = model.fit(data)
    assert fit.params["quadratic:dose[0]"][0, 1] == pytest.approx(0, abs=1e-8)
    for program in model.primal(data), model.dual(data):
        assert program.solve("CLARABEL") == pytest.approx(fit.objective, abs=1e-5)
    assert not model.certify(data, **{**fit.params, "linear": [1, 1]}).ok
    assert "quadratic:bₖ(z)" in str(model.explain())


def test_weights_and_columns_that_are_not_used():
    data = DATA[:60].assign(w=np.arange(60) % 3, note="text", gap=np.nan)
    model = cg.Regression(responses="a", location="age", shape="dose")
    repeated = model.fit(data.loc[data.index.repeat(data["w"])])
    assert model.fit(data, weights="w").loglik == pytest.approx(repeated.loglik)


def test_a_saved_regression_is_the_same(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    loaded = cg.load(tmp_path / "fit.json")
    np.testing.assert_array_equal(loaded.logpdf(DATA), fit.logpdf(DATA))
    np.testing.assert_allclose(
        loaded.uncertainty(DATA).standard_errors["linear"], fit.standard_errors["linear"]
    )
    assert loaded.summary() == fit.summary()


@pytest.mark.parametrize(
    ("extra", "options", "error", "message"),
    [
        ({"twice": 2 * DATA["age"]}, {}, cg.InputError, "'twice' is a linear function"),
        ({"one": 1.0}, {}, cg.InputError, "'one' never varies"),
        ({"copy": DATA["a"] + DATA["age"]}, {}, cg.NoMLEError, "'a'"),
        ({}, {"location": "a"}, cg.InputError, "both a response and a covariate"),
        ({}, {"location": "doze"}, cg.InputError, "Did you mean 'dose'"),
        ({}, {"shape": ["dose", "age"], "knots": 10}, cg.InputError, "100 nodes"),
        (
            {"u": DATA["age"] > 50, "v": DATA["age"] > 60},
            {"shape": ["u", "v"]},
            cg.InputError,
            r"u\[0\],v\[1\]",
        ),
    ],
)
def test_refusals(extra, options, error, message):
    with pytest.raises(error, match=message):
        cg.Regression(responses="a", **options).fit(DATA.assign(**extra))
