"""Ties, wild values, exact relations and bad arguments."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cvxgrad as cg


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("layers", [None, 1])
def test_far_rows_are_finite_and_ever_less_likely(rng, layers):
    x = rng.exponential(size=200)
    fit = cg.AutoDensity(layers, rng=0).fit(np.column_stack([x, x**2 + rng.random(200)]))
    for direction in ([1, -1], [-1, 0], [0, 5], [-1, -1]):
        rows = np.outer([10, 100, 1000, 1e6], direction)
        scores = fit.logpdf(rows)
        assert np.isfinite(scores).all() and (np.diff(scores) < 0).all()
        assert fit.outlier_scores(rows).min() > 3
    ys = np.array([[8.0, -8], [-6, 6], [0, 0]])
    assert fit.transform(fit.inverse_transform(ys)) == pytest.approx(ys, abs=1e-6)
    assert np.isfinite(fit.sample(50_000, 0)).all()


@pytest.mark.parametrize(("columns", "size"), [([0], 1e6), ([0, 1], 1e6), ([0, 1], 1e10)])
def test_wild_values_leave_the_bulk_resolved(rng, columns, size):
    rows = rng.uniform(0, 10, (1400, 2))
    rows[:4, columns] = size * rng.uniform(0.9, 1.1, (4, 1))
    fit = cg.AutoDensity(rng=0).fit(rows[:400])
    normal_on_the_bulk = -2 * stats.norm(scale=stats.uniform(0, 10).std()).entropy()
    assert fit.logpdf(rows[400:]).mean() > normal_on_the_bulk - 0.05


def test_one_gradient_map_puts_no_spikes_on_ties(rng):
    spend = rng.gamma(5, size=800) * (rng.random(800) > 0.3)
    counts = pd.DataFrame({"visits": rng.poisson(6, 800), "spend": spend})
    fit = cg.AutoDensity(1, rng=0).fit(counts)
    assert fit.ties["visits"] == 1 and 0.01 < fit.ties["spend"] < 1
    assert "Tied values were spread" in str(fit.summary())
    scores = fit.logpdf(pd.DataFrame({"visits": np.linspace(4, 7, 61), "spend": 4.0}))
    assert np.ptp(scores) < 0.7


@pytest.mark.parametrize("layers", [None, 1])
def test_continuous_rows_in_a_hyperplane_have_no_density(rng, layers):
    table = pd.DataFrame(rng.standard_normal((50, 3)), columns=["a", "b", "c"])
    model = cg.AutoDensity(layers)
    with pytest.raises(cg.NoMLEError, match="'a', 'b' and 'd'"):
        model.fit(table.assign(d=table.a - 2 * table.b))
    with pytest.raises(cg.NoMLEError):
        model.fit(rng.standard_normal((3, 4)))


@pytest.mark.parametrize("noise", [0, 1e-5])
def test_relations_that_are_nearly_exact(rng, noise):
    a, b, e = rng.standard_normal((3, 400))
    rows = np.column_stack([a, b, a + b + noise * e if noise else a * b])
    fit = cg.AutoDensity(rng=0).fit(rows[:200])
    assert np.median(fit.logpdf(rows[200:])) > 3


@pytest.mark.parametrize(("n", "m"), [(2, 1), (4, 3), (5, 1), (9, 2)])
def test_the_fewest_rows(rng, n, m):
    for layers in (None, 1):
        fit = cg.AutoDensity(layers, rng=0).fit(rng.standard_normal((n, m)))
        assert np.isfinite(fit.logpdf(fit.sample(100, 0))).all()


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"layers": 0}, (9, 2), "layers"),
        ({"time_limit": -1}, (9, 2), "time_limit"),
        ({"covariates": [0, 1]}, (9, 2), "Every column"),
        ({"covariates": "age"}, (9, 2), "age"),
        ({}, (200, 65), "at most 64 columns"),
    ],
)
def test_bad_arguments(rng, options, shape, message):
    with pytest.raises(cg.InputError, match=message):
        cg.AutoDensity(**options).fit(rng.standard_normal(shape))
