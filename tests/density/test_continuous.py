"""AutoDensity against the laws that made its data, and against the rules of probability."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cvxgrad as cg


def banana(rng, n):
    x, noise = rng.standard_normal((2, n))
    return np.column_stack([x, x**2 + 0.3 * noise]), stats.norm.logpdf([x, noise]).sum(0) - np.log(
        0.3
    )


def clusters(rng, n):
    centers = np.random.default_rng(1).normal(0, 10, (5, 8))
    noise = rng.standard_normal((n, 8))
    return centers[rng.integers(5, size=n)] + noise, stats.norm.logpdf(noise).sum(1) - np.log(5)


def slanted_box(rng, n):
    A = np.array([[1.0, 0.6], [-0.8, 1.0]])
    return rng.random((n, 2)) @ A, np.full(n, -np.log(np.linalg.det(A)))


def lognormal(rng, n):
    law = stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]])
    logs = law.rvs(n, rng)
    return np.exp(logs), law.logpdf(logs) - logs.sum(1)


@cache
def fitted(law, layers=None):
    return cg.AutoDensity(layers, rng=0).fit(law(np.random.default_rng(0), 600)[0])


@pytest.mark.parametrize(
    ("law", "layers", "purpose", "loss"),
    [
        (banana, None, "bend of 1", 0.05),
        (clusters, None, "whitening", 0.15),
        (slanted_box, None, "independent axis 1", 0.1),
        (lognormal, None, "margin of 0", 0.06),
        (banana, 1, "map 1, fold 1", 0.15),
        (banana, 2, "map 1, fold 4", 0.15),
    ],
)
def test_it_comes_close_to_the_true_law(law, layers, purpose, loss):
    fit = fitted(law, layers)
    rows, truth = law(np.random.default_rng(5), 4000)
    assert -0.01 < np.mean(truth - fit.logpdf(rows)) < loss
    assert purpose in [proof.purpose for proof in fit.proofs]
    assert fit.certificate.ok and all(fit.certificates)


PLANAR = [(banana, None), (slanted_box, None), (lognormal, None), (banana, 1)]


@pytest.mark.parametrize(("law", "layers"), PLANAR)
def test_the_mass_is_one_and_draws_follow_it(law, layers):
    fit = fitted(law, layers)
    draws = fit.sample(10_000, 1)
    levels = stats.norm.cdf(np.linspace(-5, 5, 241))
    edges = [
        np.unique(np.append(np.quantile(c, levels), np.linspace(c.min(), c.max(), 60)))
        for c in draws.T
    ]
    x, y = np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij")
    masses = np.exp(fit.logpdf(np.column_stack([x.ravel(), y.ravel()])))
    masses *= np.outer(*map(np.diff, edges)).ravel()
    assert masses.sum() == pytest.approx(1, abs=0.01)
    a, b = np.median(draws, axis=0)
    share = np.mean((draws[:, 0] < a) & (draws[:, 1] < b))
    assert masses[((x < a) & (y < b)).ravel()].sum() == pytest.approx(share, abs=0.02)


def jacobians(fit, rows, h=1e-6):
    steps = h * np.eye(rows.shape[1])
    return np.stack([fit.transform(rows + e) - fit.transform(rows - e) for e in steps], -1) / (
        2 * h
    )


@pytest.mark.parametrize(("law", "layers"), [*PLANAR, (clusters, None)])
def test_the_transform_carries_the_density_to_the_normal(law, layers):
    fit = fitted(law, layers)
    rows = fit.sample(300, 2)
    ys = fit.transform(rows)
    changed = stats.norm.logpdf(ys[:20]).sum(1) + np.linalg.slogdet(jacobians(fit, rows[:20]))[1]
    assert fit.logpdf(rows[:20]) == pytest.approx(changed, abs=1e-4)
    assert fit.inverse_transform(ys) == pytest.approx(rows, abs=1e-7)
    assert stats.kstest(fit.ranks(rows), "uniform").pvalue > 0.001


def test_one_layer_is_a_gradient_map_of_the_whitened_data():
    fit = fitted(banana, 1)
    scaling, whitening, _ = fit.distribution.layers
    J = jacobians(fit, fit.sample(20, 0)) @ np.linalg.inv(whitening.matrix @ scaling.matrix)
    assert np.abs(J - J.mT).max() < 1e-5
    assert np.linalg.eigvalsh(J).min() > 0
    assert fit.ranks(fit.contour(0.8, 20)) == pytest.approx(0.8)


def test_a_proof_can_be_checked_again_and_rejects_a_wrong_answer():
    rows = lognormal(np.random.default_rng(0), 600)[0]
    fit = fitted(lognormal)
    scaling, proof = fit.distribution.joint.layers[0], fit.proofs[0]
    opened, _ = fit.distribution.margins[0].opened(rows[:, 0])
    column = (opened[:, None] - scaling.center[0]) * scaling.matrix[0, 0]
    assert proof.model.certify(column, **proof.params)
    assert not proof.model.certify(
        column, **{**proof.params, "linear": proof.params["linear"] + 0.01}
    )


def test_the_summary_says_what_is_proven():
    text = " ".join(str(fitted(lognormal).summary()).split())
    assert "Choosing them is a search" in text and "they have no certificate" in text
    assert "margin of 0" in text and "Tied" not in text


def lead_over_the_normal_fit(n, m, layers, seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((n + 4000, m)) @ rng.standard_normal((m, m))
    normal = stats.multivariate_normal(rows[:n].mean(0), np.cov(rows[:n].T, ddof=0))
    fit = cg.AutoDensity(layers, rng=0).fit(rows[:n])
    return np.mean(fit.logpdf(rows[n:]) - normal.logpdf(rows[n:]))


@pytest.mark.parametrize("layers", [None, 1])
@pytest.mark.parametrize(("n", "m", "samples"), [(30, 1, 4), (30, 5, 4), (500, 3, 1)])
def test_it_is_not_worse_than_the_normal_fit_on_normal_data(n, m, samples, layers):
    """On one small sample even the best possible estimate may lose a little, so try several."""
    leads = [lead_over_the_normal_fit(n, m, layers, n + m + k) for k in range(samples)]
    assert np.mean(leads) > -0.02 and min(leads) > -0.1


def test_a_weight_of_two_is_the_row_twice_and_the_seed_fixes_the_fit():
    rng = np.random.default_rng(0)
    rows, counts = banana(rng, 80)[0], rng.integers(0, 4, 80)
    weighted = cg.AutoDensity(rng=3).fit(rows, weights=counts)
    repeated = cg.AutoDensity(rng=3).fit(rng.permutation(np.repeat(rows, counts, axis=0)))
    assert weighted.logpdf(rows) == pytest.approx(repeated.logpdf(rows), abs=1e-6)
    assert weighted.loglik == pytest.approx(counts @ weighted.logpdf(rows))


def test_weights_tilt_the_density():
    x = np.random.default_rng(0).standard_normal((1500, 1))
    draws = cg.AutoDensity(rng=0).fit(x, weights=np.exp(0.5 * x[:, 0])).sample(20_000, 0)
    assert (draws.mean(), draws.std()) == pytest.approx((0.5, 1), abs=0.08)


def test_units_do_not_matter():
    rows = lognormal(np.random.default_rng(0), 600)[0]
    moved = rows * [1e-8, 1e3] + [0, 1e7]
    scores = cg.AutoDensity(rng=0).fit(moved).logpdf(moved) + np.log(1e-5)
    assert scores == pytest.approx(fitted(lognormal).logpdf(rows), abs=1e-3)


def conditional(rng, n):
    """y's centre, spread and number of modes depend on a number z and a label."""
    z, label, noise = rng.uniform(-2, 2, n), rng.integers(2, size=n), rng.standard_normal(n)
    spread = 0.3 + 0.1 * z
    y = z**2 + spread * noise + 4 * label * rng.choice([-1, 1], n)
    truth = stats.norm.logpdf(noise) - np.log(spread) - label * np.log(2)
    return pd.DataFrame({"y": y, "z": z, "label": label}), truth


def test_a_conditional_density():
    rng = np.random.default_rng(0)
    fit = cg.AutoDensity(covariates=["z", "label"], rng=0).fit(conditional(rng, 1200)[0])
    rows, truth = conditional(rng, 2000)
    assert -0.01 < np.mean(truth - fit.logpdf(rows)) < 0.15
    grid = np.linspace(-30, 30, 6001)
    density = np.exp(fit.logpdf(pd.DataFrame({"y": grid, "z": 1.0, "label": 1})))
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)
    draws = fit.sample(4000, 0, covariates={"z": 1.0, "label": 1})
    assert (
        stats.kstest(draws[:, 0], lambda y: np.interp(y, grid, density.cumsum() / 100)).pvalue
        > 0.001
    )
    back = fit.inverse_transform(fit.transform(rows[:50]), covariates=rows[:50])
    assert back == pytest.approx(rows[["y"]][:50].to_numpy(), abs=1e-6)
    with pytest.raises(cg.InputError, match="'z' and 'label'"):
        fit.sample(3)
    with pytest.raises(cg.InputError, match="not 5"):
        fit.sample(3, covariates=rows[:5])


def test_one_conditional_layer_is_at_least_the_linear_regression():
    rng = np.random.default_rng(0)
    z, noise = rng.standard_normal((2, 400))
    fit = cg.AutoDensity(1, covariates=0, rng=0).fit(np.column_stack([z, 3 * z + noise]))
    draws = fit.sample(4000, 0, covariates=[2.0])
    assert (draws.mean(), draws.std()) == pytest.approx((6, 1), abs=0.25)


@pytest.mark.parametrize("layers", [None, 1])
def test_a_spent_time_limit_still_gives_a_certified_density(layers):
    rows = banana(np.random.default_rng(0), 600)[0]
    fit = cg.AutoDensity(layers, time_limit=1e-9).fit(rows)
    normal = stats.multivariate_normal(rows.mean(0), np.cov(rows.T))
    assert fit.certificate.ok and "time limit" in str(fit.summary())
    assert fit.loglik > normal.logpdf(rows).sum() - 1


@pytest.mark.parametrize(("law", "layers"), PLANAR)
def test_fits_survive_pickling_and_saving(law, layers, tmp_path):
    fit = fitted(law, layers)
    fit.save(tmp_path / "fit.json")
    rows = fit.sample(20, 0)
    for copy in (pickle.loads(pickle.dumps(fit)), cg.load(tmp_path / "fit.json")):
        assert copy.sample(20, 0) == pytest.approx(rows, rel=1e-12)
        assert copy.logpdf(rows) == pytest.approx(fit.logpdf(rows), rel=1e-12)
        assert str(copy.summary()) == str(fit.summary())
