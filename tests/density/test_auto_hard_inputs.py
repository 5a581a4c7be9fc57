"""Ties, wild values, exact relations and bad arguments."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cvxgrad as cg
from cvxgrad.density.ties import untie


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


def test_integers_get_no_spikes(rng):
    counts = pd.DataFrame({"visits": rng.poisson(3, 1500), "age": rng.normal(40, 1, 1500).round(1)})
    fit = cg.AutoDensity(rng=0).fit(counts)
    assert fit.ties == pytest.approx({"visits": 1, "age": 0.1})
    assert "Tied values were spread" in str(fit.summary())
    grid = np.linspace(1, 5, 81)
    scores = fit.logpdf(pd.DataFrame({"visits": grid, "age": 40.0}))
    truth = stats.poisson.logpmf(grid.round(), 3) + stats.norm.logpdf(0)
    assert np.abs(scores - truth).max() < 0.5


def test_a_table_of_counts_gets_no_spikes():
    cells, counts = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([500, 100, 100, 300])
    fit = cg.AutoDensity(rng=0).fit(cells, weights=counts)
    assert np.exp(fit.logpdf(cells)) == pytest.approx(counts / 1000, rel=0.5)


def test_an_inflated_zero_keeps_its_share_and_a_finite_height(rng):
    x = rng.gamma(5, size=600) * (rng.random(600) > 0.3)
    fit = cg.AutoDensity(rng=0).fit(x[:, None])
    assert np.mean(np.abs(fit.sample(10_000, 0)) < 0.2) == pytest.approx(np.mean(x == 0), abs=0.04)
    assert 0.01 < fit.ties[0] < 1 and np.exp(fit.logpdf([[0.0]])[0]) < 0.6 / fit.ties[0]


def test_repeated_continuous_rows_are_neither_moved_nor_split(rng):
    values = rng.standard_normal((50, 2))
    rows, weights, widths = untie(np.tile(values, (20, 1)), np.ones(1000), 0, rng)
    assert np.array_equal(np.sort(rows, axis=0), np.sort(values, axis=0))
    assert weights == pytest.approx(1) and not widths.any()


def test_few_distinct_rows_stay_few_whatever_their_weights(rng):
    values, counts = np.arange(4.0)[:, None], np.array([1, 2, 3, 4.0])
    rows, weights, _ = untie(values, 1e12 * counts, 0, rng, few=True)
    assert len(rows) == len(untie(values, 1e3 * counts, 0, rng, few=True)[0]) < 4000
    shares = np.bincount(rows[:, 0].round().astype(int), weights) / weights.sum()
    assert shares == pytest.approx(counts / 10)


@pytest.mark.parametrize("layers", [None, 1])
def test_rows_in_a_hyperplane_have_no_density(rng, layers):
    table = pd.DataFrame(rng.integers(10, size=(50, 3)), columns=["a", "b", "c"])
    model = cg.AutoDensity(layers)
    with pytest.raises(cg.NoMLEError, match="'a', 'b' and 'total'"):
        model.fit(table.assign(total=table.a + table.b))
    with pytest.raises(cg.NoMLEError, match="'tenth' is constant"):
        model.fit(table.assign(tenth=0.1))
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
