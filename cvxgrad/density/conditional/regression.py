"""The convex fits of a conditional law, each with its check.

All maximise a concave mean less λ‖θ‖²/2. That is strongly concave, so a point with the gradient
g is within ‖g‖² / 2λ of the maximum.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_expit, log_softmax

from cvxgrad.certificate import DEFAULT_TOL, Certificate, Rule
from cvxgrad.convex.solver import newton
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.density.people import FOLDS, Sample
from cvxgrad.util.aliases import Array

STATIONARY = Rule("stationarity", "‖∇f‖² / 2λ = 0", r"\|\nabla f\|^2 / 2\lambda = 0")
# The penalty of the interval regression. It leaves an exact relation 10⁻³ of a score thick.
SHARPNESS_COST = 1e-6
# The penalty of the intercepts is that of a tenth of a row, but no less than that above.
INTERCEPT_COST = 0.1
LEAST_WIDTH = 1e-300


def check(value: float, gradient: Array, penalties: Array | float) -> Certificate:
    """The certificate of a point, from the penalised objective and its gradient there."""
    gap = float(np.sum(gradient**2 / penalties) / 2)
    return Certificate((STATIONARY.measured(gap),), float(value), float(value) + gap)


def ridge(
    X: Array, y: Array, sample: Sample, choices: list[Array]
) -> tuple[Array, Array, Certificate]:
    """Least squares, with the penalties among `choices` that cross-validation prefers.

    Returns the coefficients, each row's prediction from the other folds, and the certificate.
    """
    shares = sample.weights / sample.weights.sum()
    both = np.column_stack([X, y]) * np.sqrt(shares)[:, None]
    held = [sample.folds == fold for fold in range(FOLDS)]
    own = np.array([(part := both[rows]).T @ part for rows in held])
    whole = own.sum(axis=0)

    def solved(grams: Array, penalties: Array) -> Array:
        return np.linalg.solve(grams[..., :-1, :-1] + np.diag(penalties), grams[..., :-1, -1:])

    def error(penalties: Array) -> float:
        ends = np.concatenate([solved(whole - own, penalties), -np.ones((FOLDS, 1, 1))], axis=1)
        return float((ends.mT @ own @ ends).sum())

    penalties = min(choices, key=error)
    unseen = np.empty(len(y))
    for rows, beta in zip(held, solved(whole - own, penalties), strict=True):
        unseen[rows] = X[rows] @ beta[:, 0]
    beta = solved(whole, penalties)[:, 0]
    return beta, unseen, check_ridge(X, y, shares, penalties, beta)


def check_ridge(X: Array, y: Array, shares: Array, penalties: Array, beta: Array) -> Certificate:
    """Whether β maximises −(Σ sharesᵢ (yᵢ − xᵢᵀβ)² + Σ penaltiesⱼ βⱼ²) / 2."""
    errors = y - X @ beta
    value = -(shares @ errors**2 + penalties @ beta**2) / 2
    return check(value, (shares * errors) @ X - penalties * beta, penalties)


def log_mass(low: Array, high: Array, width: Array) -> Array:
    """log(σ(high) − σ(low)). It takes their difference too, which may have lost its digits."""
    return log_expit(high) + log_expit(-low) + np.log(-np.expm1(-np.maximum(width, LEAST_WIDTH)))


def interval_likelihood(
    theta: Array, low: Array, high: Array, X: Array, shares: Array
) -> Quadratic:
    """mean log[σ(a·high − Xb) − σ(a·low − Xb)] − λ‖θ − (1, 0)‖²/2, at θ = (a, b)."""
    if theta[0] <= 0:
        return Quadratic(-np.inf, theta, theta)
    at_low, at_high, widths = np.column_stack([low, -X]), np.column_stack([high, -X]), high - low
    A, B, W = at_low @ theta, at_high @ theta, np.maximum(theta[0] * widths, LEAST_WIDTH)
    below, above, ratio = expit(A), expit(-B), W / -np.expm1(-W)
    gradient = (shares * above) @ at_high - (shares * below) @ at_low
    gradient[0] += shares @ (ratio * np.exp(-W)) / theta[0]
    curvature = at_low.T * (shares * below * (1 - below)) @ at_low
    curvature += at_high.T * (shares * above * (1 - above)) @ at_high
    curvature[0, 0] += shares @ (ratio**2 * np.exp(-W)) / theta[0] ** 2
    change = theta - np.eye(len(theta))[0]
    return Quadratic(
        shares @ log_mass(A, B, W) - SHARPNESS_COST * change @ change / 2,
        gradient - SHARPNESS_COST * change,
        curvature + SHARPNESS_COST * np.eye(len(theta)),
    )


def interval_regression(
    low: Array, high: Array, X: Array, weights: Array
) -> tuple[Array, Certificate]:
    """The maximum of `interval_likelihood`: a proportional-odds model, for cells of any width.

    After a column of ones, X holds rival predictions, so their weights may not be negative.
    """

    def expand(theta: Array) -> Quadratic:
        return interval_likelihood(theta, low, high, X, weights / weights.sum())

    size = X.shape[1] + 1
    return _maximum(expand, np.eye(size)[0], SHARPNESS_COST, np.arange(size) > 1)


def intercepts(logits: Array, bins: Array, weights: Array) -> tuple[Array, Certificate]:
    """The θ that maximises mean log softmax(logits + θ)[bins] − λ‖θ‖²/2.

    It makes each bin about as frequent under the law as it is in the data.
    """
    shares, penalty = weights / weights.sum(), max(INTERCEPT_COST / weights.sum(), SHARPNESS_COST)
    observed = np.bincount(bins, shares, logits.shape[1])

    def expand(theta: Array) -> Quadratic:
        logs = log_softmax(logits + theta, axis=1)
        chances = np.exp(np.maximum(logs, -100))  # Smaller ones would only slow the product down.
        expected = shares @ chances
        return Quadratic(
            shares @ logs[np.arange(len(bins)), bins] - penalty * theta @ theta / 2,
            observed - expected - penalty * theta,
            np.diag(expected + penalty) - chances.T * shares @ chances,
        )

    start = np.zeros(len(observed))
    return _maximum(expand, start, penalty, np.zeros(len(start), dtype=bool), longest=5.0)


def _maximum(
    expand: Callable[[Array], Quadratic],
    start: Array,
    penalty: float,
    nonnegative: Array,
    longest: float = np.inf,
) -> tuple[Array, Certificate]:
    settings = Settings(DEFAULT_TOL / 100)
    theta = newton.maximize(expand, start, settings, nonnegative=nonnegative, longest=longest).theta
    end = expand(theta)
    # A gradient that points out of the domain promises no gain.
    held = nonnegative & (theta == 0) & (end.gradient < 0)
    return theta, check(end.value, np.where(held, 0.0, end.gradient), penalty)
