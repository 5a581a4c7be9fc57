"""The likelihood-ratio test of MTP2 against the unrestricted Gaussian."""

from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.covariance import Covariance, as_covariance
from cvxgrad.data.matrices import correlation
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import log_det, partial_correlations
from cvxgrad.gaussian.models import MTP2
from cvxgrad.gaussian.positivity import definite_correlation
from cvxgrad.gaussian.selection.signed import SignedMTP2, best_signs
from cvxgrad.gaussian.solver.native import solve
from cvxgrad.graphs.signs import describe_signs
from cvxgrad.inference.cones import clear_margin
from cvxgrad.inference.ratio_test import Null
from cvxgrad.inference.redraw import scatter
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_rows
from cvxgrad.util.dense import cholesky, solve_factor

NORMAL_NOTE = "The test assumes independent normal rows. Heavy tails make it reject too often."

# Beyond 12 columns, the data and each draw get a sign search of this many fits.
SIGN_BUDGET = 30


def mtp2_null(data: Covariance, signed: bool, mean: Any) -> Null:
    """The deviance of the MTP2 fit, or of the signed one, and its law under the hypothesis.

    Raises InputError if the number of rows is unknown or the covariance is singular.
    """
    sample = as_covariance(data, mean=mean)
    definite_correlation(sample)
    n = require_rows("The test", sample.n, least=sample.p + (mean is None))
    degrees = n - (mean is None)
    fit: Any = (SignedMTP2(budget=SIGN_BUDGET) if signed else MTP2()).fit(sample)
    factor = cholesky(null_precision(fit.standardized_precision, degrees))
    assert factor is not None
    root = solve_factor(factor, np.eye(sample.p), transposed=True)
    signs = [describe_signs(fit.names, fit.signs)] if signed else []
    return Null(
        n * (-log_det(sample.correlation()) - sample.p - fit.objective),
        partial(_simulate, root, n, degrees, signed),
        (*sample.notices, *signs, NORMAL_NOTE),
    )


def null_precision(K: Array, degrees: float) -> Array:
    """K without the edges that could be zero, by Fisher's z. An M-matrix stays definite."""
    size = np.abs(partial_correlations(K))
    threshold = np.tanh(clear_margin(degrees) / np.sqrt(max(degrees - len(K), 1)))
    return np.where(size > threshold, K, 0.0)


def _simulate(
    root: Array, n: float, degrees: float, signed: bool, rng: np.random.Generator
) -> float:
    R = correlation(scatter(root, degrees, rng))
    bounds = Bounds.uniform(len(R), 0.0, np.inf)
    objective = best_signs(R, bounds, SIGN_BUDGET).value if signed else solve(R, bounds).objective
    return n * (-log_det(R) - len(R) - objective)
