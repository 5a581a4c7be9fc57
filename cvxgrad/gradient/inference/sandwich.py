"""The rows' scores and the covariance of a g-model's weights, allowing for the standardising.

The weights solve meanᵢ s(θ; uᵢ) = 0, where s is the score and u = (x − μ)/σ uses the sample's own
μ and σ. Those are off by mean u and by mean (u² − 1)/2, in units of σ, so a row's influence is

    H⁻¹ [ s(θ; u) + S_μ u + S_σ (u² − 1)/2 ],

with H minus the mean Hessian, and S the derivatives of the mean score in μ and in σ. The covariance
is the influence's, over n. It does not assume that the model is right.
"""

from functools import partial

import numpy as np

from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.sample import Sample, standardized
from cvxgrad.inference.sandwich import Spread, inverse_information
from cvxgrad.util.aliases import Array


class RowScores:
    """The bracket above at θ. Called on rows (n, p) in the data's units, it gives (P, n)."""

    def __init__(self, likelihood: Likelihood, sample: Sample, theta: Array, standardised: bool):
        self.likelihood, self.sample, self.theta = likelihood, sample, theta
        size = likelihood.potential.block_rows
        self.information = sample.mean(partial(likelihood.sums, theta), size)[2]
        self.effects = _standardising_effects(likelihood, sample, theta) if standardised else None

    def __call__(self, values: Array) -> Array:
        block = standardized(values, self.sample.center, self.sample.scale)
        scores = self.likelihood.scores(self.theta, block)
        if self.effects is not None:
            u = self.likelihood.potential.split(block)[0]
            scores += self.effects @ np.vstack([u, (u * u - 1) / 2])
        return scores

    def spread(self, vectors: Array, weights: Array) -> Spread:
        """That of a block of rows with these `weights`, from a vector (P, n) for each."""
        return Spread.of(vectors.T, weights, weights**2 if self.sample.rows.survey else weights)

    def influence(self) -> Spread:
        """That of the summed influence. Raises InputError if the rows do not identify θ."""
        potential = self.likelihood.potential
        inverse = inverse_information(self.information, potential.describe)
        return self.sample.rows.reduce(
            lambda values, weights: self.spread(inverse @ self(values), weights),
            size=potential.block_rows,
        )


def _standardising_effects(likelihood: Likelihood, sample: Sample, theta: Array) -> Array:
    """S_μ and S_σ side by side, (P, 2m), by central differences.

    The steps are as large as the sampling error of μ and σ, not infinitesimal, so that they also
    see a score that jumps, as the curtain's does. They shrink where the map is steep.
    """
    potential = likelihood.potential
    first = sample.pilot.whole[0][:, : potential.block_rows]
    steepness = potential.basis(first).hessian(theta).diagonal().mean(axis=0)
    steps = 1 / (np.sqrt(sample.n) * np.maximum(steepness, 1.0))
    axes = list(zip(potential.variable_rows, steps, strict=True))

    def differences(block: Array, weights: Array) -> Array:
        def score(row: int, change: Array | float) -> Array:
            moved = block.copy()
            moved[row] -= change
            return np.asarray(likelihood.sums(theta, moved, weights, order=1)[1])

        shifts = [(score(j, h) - score(j, -h)) / (2 * h) for j, h in axes]
        stretches = [(score(j, h * block[j]) - score(j, -h * block[j])) / (2 * h) for j, h in axes]
        return np.transpose(shifts + stretches)

    return sample.mean(differences, potential.block_rows)
