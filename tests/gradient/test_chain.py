import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cvxgrad as cg

BOX_COX = cg.Chain(cg.Spline() + cg.Linear(), cg.Quadratic())
LOGS = stats.multivariate_normal([0, 0], [[0.25, 0.2], [0.2, 0.25]])
ROWS = pd.DataFrame(np.exp(LOGS.rvs(2000, random_state=0)), columns=["a", "b"])


@pytest.fixture(scope="module")
def fit():
    return BOX_COX.fit(ROWS)


def test_splines_then_a_quadratic_find_the_logarithm(fit):
    fresh = np.exp(LOGS.rvs(5000, random_state=1))
    truth = LOGS.logpdf(np.log(fresh)) - np.log(fresh).sum(axis=1)
    assert np.mean(truth - fit.logpdf(fresh)) < 0.02
    assert np.mean(truth - cg.GModel(cg.Quadratic()).fit(ROWS).logpdf(fresh)) > 0.3


def test_the_density_is_exact(fit):
    axis = np.arange(-1, 10, 0.02)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    assert np.exp(fit.logpdf(grid)).sum() * 0.02**2 == pytest.approx(1, abs=1e-3)
    assert fit.loglik == pytest.approx(fit.logpdf(ROWS[["b", "a"]]).sum())
    assert np.isfinite(fit.logpdf([[1e3, -1e3]])).all()


def test_the_sampler_inverts_the_chain(fit):
    np.testing.assert_allclose(fit.inverse_transform(fit.transform(ROWS)), ROWS, atol=1e-8)
    assert stats.kstest(fit.ranks(fit.sample(2000, rng=0)), "uniform").pvalue > 0.01


def test_the_certificate_fails_if_any_layer_does(fit):
    assert fit.certificate.ok
    assert "spline + linear" in fit.summary()
    rough = BOX_COX.fit(ROWS[:30], solver="SCS", solver_options={"eps": 1e-2}, polish=False)
    assert not rough.certificate.ok


def test_a_saved_chain_is_the_same(fit, tmp_path):
    fit.save(tmp_path / "chain.json")
    np.testing.assert_array_equal(cg.load(tmp_path / "chain.json").sample(5, 0), fit.sample(5, 0))


def test_layers_may_be_regressions():
    margin = cg.Regression(cg.Spline(), responses="b", location=())
    fit = cg.Chain(margin, cg.Regression(responses="b", location="a")).fit(ROWS)
    b = np.arange(-5, 25, 0.005)
    assert np.exp(fit.logpdf({"a": 0 * b + 2, "b": b})).sum() * 0.005 == pytest.approx(1, abs=1e-4)
    ys = fit.transform(ROWS)
    np.testing.assert_allclose(fit.inverse_transform(ys, ROWS), ROWS[["b"]], atol=1e-8)
    with pytest.raises(cg.InputError, match="All need the same"):
        cg.Chain(margin, cg.Quadratic()).fit(ROWS)


def test_ties_give_no_spike_narrower_than_the_rounding():
    rng = np.random.default_rng(0)
    counts = rng.poisson(4, 500) * (rng.random(500) < 0.4)
    fit = cg.GModel(cg.Spline() + cg.Linear()).fit(counts)
    density = np.exp(fit.logpdf(np.linspace(-0.5, 0.5, 101)))
    assert density.max() < 2


@pytest.mark.parametrize(
    "model", [cg.Chain(cg.Spline(3), cg.Spline(4)), cg.DAG([(0, 1)], cg.Spline(3))]
)
def test_a_compound_fit_resumes_part_by_part(model):
    rows = np.random.default_rng(0).exponential(size=(80, 2))
    fit = model.fit(rows)
    assert model.fit(rows, start=fit).solver_stats.iterations < fit.solver_stats.iterations / 2
    with pytest.raises(cg.InputError, match="2 parts"):
        model.fit(rows, start=cg.MTP2().fit(rows))
