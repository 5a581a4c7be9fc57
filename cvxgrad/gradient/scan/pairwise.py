"""The pairwise-null test: is log p(x₁, x₂, x₃) a sum of functions of two columns each?"""

import numpy as np
from scipy.special import ndtr

from cvxgrad.gradient.scan.loglinear import loglinear_statistics
from cvxgrad.gradient.scan.matching import matching_statistics
from cvxgrad.gradient.scan.scores import Scores
from cvxgrad.util.aliases import Array


def pairwise_null_statistics(scores: Scores, first: int, second: int, thirds: Array) -> Array:
    """For each triplet (first, second, third), a statistic that is standard normal if it is."""
    smooth = scores.smooth[first] | scores.smooth[second] | scores.smooth[thirds]
    statistics = np.empty(len(thirds))
    if smooth.any():
        statistics[smooth] = matching_statistics(scores, first, second, thirds[smooth])
    if not smooth.all():
        statistics[~smooth] = loglinear_statistics(scores, first, second, thirds[~smooth])
    return statistics


def two_sided(statistics: Array) -> Array:
    """The p-values of standard normal statistics."""
    return 2 * ndtr(-np.abs(statistics))
