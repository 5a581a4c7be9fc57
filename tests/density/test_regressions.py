"""The convex fits inside a conditional law, against CVXPY and closed forms, and their check."""

import cvxpy as cp
import numpy as np
import pytest

from cvxgrad.density.conditional import regression
from cvxgrad.density.conditional.margin import FAR
from cvxgrad.density.support import Rounding


def test_interval_regression_is_cvxpys_and_the_check_bounds_a_wrong_answer():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(200), rng.standard_normal(200)])
    cell = np.digitize(X[:, 1] + rng.logistic(size=200), [-1.0, 0.0, 1.5])
    edges = np.array([-FAR, -1.0, 0.0, 1.5, FAR])
    low, high = edges[cell], edges[cell + 1]
    theta, certificate = regression.interval_regression(low, high, X, np.ones(200))

    a, b = cp.Variable(), cp.Variable(2)
    below, above = cell > 0, cell < 3
    value = -cp.sum(cp.logistic(a * low[below] - X[below] @ b))
    value -= cp.sum(cp.logistic(X[above] @ b - a * high[above]))
    value += cp.sum(cp.log(1 - cp.exp(-a * (high - low)[below & above])))
    penalty = regression.SHARPNESS_COST * (cp.square(a - 1) + cp.sum_squares(b)) / 2
    best = cp.Problem(cp.Maximize(value / 200 - penalty)).solve("CLARABEL")
    assert certificate.ok and certificate.primal == pytest.approx(best, abs=1e-6)
    assert theta == pytest.approx(np.append(a.value, b.value), abs=1e-3)

    off = regression.interval_likelihood(theta + 0.01, low, high, X, np.full(200, 1 / 200))
    wrong = regression.check(off.value, off.gradient, regression.SHARPNESS_COST)
    assert not wrong.ok and wrong.primal < best < wrong.dual


def test_the_check_of_a_ridge_regression():
    rng = np.random.default_rng(0)
    X, y, shares = rng.standard_normal((50, 3)), rng.standard_normal(50), np.full(50, 0.02)
    penalties = np.array([0.01, 0.1, 1.0])
    stacked = np.vstack([X / np.sqrt(50), np.diag(np.sqrt(penalties))])
    beta = np.linalg.lstsq(stacked, np.append(y / np.sqrt(50), np.zeros(3)))[0]
    right, wrong = (regression.check_ridge(X, y, shares, penalties, beta + e) for e in (0, 0.01))
    assert right.ok and not wrong.ok and wrong.primal < right.primal < wrong.dual


def test_intercepts_alone_give_the_frequencies():
    counts = np.array([7000.0, 2000, 1000])
    theta, certificate = regression.intercepts(np.zeros((3, 3)), np.arange(3), counts)
    assert certificate.ok
    assert np.exp(theta) / np.exp(theta).sum() == pytest.approx(counts / 10_000, rel=1e-3)


@pytest.mark.parametrize(
    ("values", "step"),
    [
        (np.arange(380, 400) / 10, 0.1),
        (np.array([6.0, 18, 24, 72]), 6),
        (np.arange(10) + 0.5, 1),
        ((np.arange(240, 900) / 12).round(5), 1 / 12),
        ((np.arange(50, 90) / 10).astype(np.float32).astype(float), 0.1),
        (np.pi * 1e-9 * np.arange(3, 20), np.pi * 1e-9),
        ((np.arange(30, 400) / 7).round(3), 1 / 7),
        (np.log(np.arange(1.0, 40)), None),
        (1e7 + 1e-3 * np.sort(np.random.default_rng(0).random(500)), None),
    ],
)
def test_the_rounding_step(values, step):
    rounding = Rounding.of(values)
    assert rounding is None if step is None else rounding.step == pytest.approx(step, rel=1e-6)
