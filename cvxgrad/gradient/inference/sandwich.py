"""The covariance of a g-model's weights, allowing for the standardising.

The weights solve meanᵢ s(θ; uᵢ) = 0, where s is the score and u = (x − μ)/σ uses the sample's own
μ and σ. Those are off by mean u and by mean (u² − 1)/2, in units of σ, so a row's influence is

    H⁻¹ [ s(θ; u) + S_μ u + S_σ (u² − 1)/2 ],

with H minus the mean Hessian, and S the derivatives of the mean score in μ and in σ. The covariance
is the influence's, over n. It does not assume that the model is right.
"""

from functools import partial

import numpy as np

from cvxgrad.convex.solver.quadratic import unit_diagonal
from cvxgrad.errors import InputError
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.sample import Sample
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import eigh

# With a unit diagonal, rounding leaves about 1e-15 of an eigenvalue of H that is really 0.
UNIDENTIFIED = 1e-13


def sandwich(likelihood: Likelihood, sample: Sample, theta: Array, standardised: bool) -> Array:
    """The (P, P) covariance of θ. Raises InputError if the data do not identify it."""
    potential = likelihood.potential
    if sample.n <= len(theta) / potential.m + 1:
        raise InputError(
            f"{sample.n:g} rows are too few for the standard errors of {len(theta)} weights. "
            "Weights of rows are frequencies, so their sum is the size of the sample."
        )
    H = sample.mean(partial(likelihood.sums, theta), potential.block_rows)[2]
    inverse = _inverse(likelihood, H)
    effects = _standardising_effects(likelihood, sample, theta) if standardised else None
    spread = sample.mean(partial(_influence_sums, likelihood, theta, effects), potential.block_rows)
    # Each row holds m numbers, and the fit has used up as many as it has weights.
    return inverse @ spread @ inverse / (sample.n - len(theta) / potential.m)


def _inverse(likelihood: Likelihood, H: Array) -> Array:
    unit, units = unit_diagonal(H)
    values, vectors = eigh(unit)
    if values.min(initial=1.0) <= UNIDENTIFIED:
        weight = likelihood.potential.describe(int(np.abs(vectors[:, 0]).argmax()))
        raise InputError(
            f"The data do not identify {weight}: other weights can make the same change, so it has "
            "no standard error. Drop a term that repeats another."
        )
    return (vectors / values) @ vectors.T / units / units[:, None]


def _standardising_effects(likelihood: Likelihood, sample: Sample, theta: Array) -> Array:
    """S_μ and S_σ side by side, (P, 2m), by central differences.

    The steps are as large as the sampling error of μ and σ, not infinitesimal, so that they also
    see a score that jumps, as the curtain's does. They shrink where the map is steep.
    """
    potential = likelihood.potential
    first = sample.pilot.whole[0][:, : potential.block_rows]
    steepness = potential.basis(first).hessian(theta).diagonal().mean(axis=0)
    steps = 1 / (np.sqrt(sample.n) * np.maximum(steepness, 1.0))
    differences = partial(_difference_sums, likelihood, theta, steps)
    return sample.mean(differences, potential.block_rows)


def _difference_sums(
    likelihood: Likelihood, theta: Array, steps: Array, block: Array, weights: Array
) -> Array:
    def score(row: int, change: Array | float) -> Array:
        moved = block.copy()
        moved[row] -= change
        return np.asarray(likelihood.sums(theta, moved, weights, order=1)[1])

    axes = list(zip(likelihood.potential.variable_rows, steps, strict=True))
    shifts = [(score(j, h) - score(j, -h)) / (2 * h) for j, h in axes]
    stretches = [(score(j, h * block[j]) - score(j, -h * block[j])) / (2 * h) for j, h in axes]
    return np.transpose(shifts + stretches)


def _influence_sums(
    likelihood: Likelihood, theta: Array, effects: Array | None, block: Array, weights: Array
) -> Array:
    scores = likelihood.scores(theta, block)
    if effects is not None:
        u = likelihood.potential.split(block)[0]
        scores += effects @ np.vstack([u, (u * u - 1) / 2])
    return (scores * weights) @ scores.T
