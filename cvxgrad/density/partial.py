"""A chain of layers under construction, together with the rows that it has mapped."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cvxgrad.data.moments import Moments
from cvxgrad.data.table import Table
from cvxgrad.data.weights import FrequencyWeights
from cvxgrad.density.layers import Affine, Claim, Layer, Proof
from cvxgrad.gradient.models import GModel
from cvxgrad.gradient.terms.quadratic import Linear
from cvxgrad.gradient.terms.ridge import Ridge
from cvxgrad.util.aliases import Array, Name

FOLDS = 4
# Beyond this ratio of the rows' largest variance to the residuals' least, rounding would hide
# whether a whitening is optimal. Such rows are whitened twice, and the second one is certified.
WELL_CONDITIONED = 1e6
# Smaller variances, relative to the largest, are rounding noise.
LEAST_VARIANCE = 1e-15


@dataclass(frozen=True, eq=False)
class PartialChain:
    """The `rows` that come out of the `layers`.

    The first `given` columns are covariates. The rows are in random order, and those of the same
    `groups` are one person's. `credits` are the layers' log-determinants in each row, less what
    they are expected to have gained by fitting noise.
    """

    rows: Array
    weights: Array
    groups: Array
    names: tuple[Name, ...]
    given: int
    credits: Array
    layers: tuple[Layer, ...] = ()
    claims: tuple[Claim | Proof, ...] = ()

    @classmethod
    def begin(
        cls, rows: Array, weights: Array, groups: Array, names: tuple[Name, ...], given: int
    ) -> Self:
        """A chain that only centres and scales the columns."""
        low, high = np.quantile(rows, [0.25, 0.75], axis=0)
        center = np.mean(rows.clip(low, high), axis=0)  # A median would be one person's value.
        spreads = np.hypot.reduce(rows - rows.mean(axis=0)) / np.sqrt(len(rows))  # Cannot overflow.
        scaling = Affine(center, np.diag(1 / spreads))
        return cls(rows, weights, groups, names, given, np.zeros(len(rows))).then(scaling)

    def then(
        self, *layers: Layer, claims: tuple[Claim | Proof, ...] = (), optimism: float = 0.0
    ) -> Self:
        """This chain with more layers, which have gained the nats `optimism` from noise."""
        rows = self.rows.copy(order="F")
        log_dets = sum(layer.push(rows, self.given) for layer in layers)
        credits = self.credits + log_dets - optimism / self.n
        layers, claims = self.layers + layers, self.claims + claims
        return replace(self, rows=rows, credits=credits, layers=layers, claims=claims)

    def take(self, rows: Array | slice) -> Self:
        """This chain on some of its rows."""
        own = {name: getattr(self, name)[rows] for name in ("rows", "weights", "groups", "credits")}
        return replace(self, **own)

    @cached_property
    def folds(self) -> Array:
        """A fold for each row. The groups are numbered at random, so they are dealt in turn."""
        return np.unique(self.groups, return_inverse=True)[1] % FOLDS

    @cached_property
    def heads(self) -> Array:
        """The share of a person that each row is."""
        return 1 / np.bincount(self.groups)[self.groups]

    def table(self, columns: Array) -> Table:
        """These values, one for each of the rows, as a g-model's data."""
        return Table(columns, weights=FrequencyWeights(self.weights))

    @property
    def n(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.rows, self.weights, full=True)

    @cached_property
    def whitening(self) -> Affine:
        """The regression on the covariates, then the symmetric inverse root of what is left."""
        moments, q = self.moments, self.given
        S = moments.scatter / moments.n
        matrix = np.eye(len(S))
        matrix[:q, :q] = _inverse_root(S[:q, :q])
        matrix[q:, :q] = -S[q:, :q] @ matrix[:q, :q] @ matrix[:q, :q]
        matrix[q:] = _inverse_root(matrix[q:] @ S @ matrix[q:].T) @ matrix[q:]
        return Affine(moments.mean, matrix)

    @cached_property
    def normal_score(self) -> float:
        """The mean log-density if the normal model ended the chain here, without its constant."""
        own = self.whitening.matrix[self.given :, self.given :]
        return float(self.weights @ self.credits / self.n + np.linalg.slogdet(own)[1])

    def whitened(self) -> Self:
        """This chain with its whitening, certified as the normal g-model of the residuals.

        Its terms are squares along the principal axes. Their likelihood depends on the rows only
        through the mean and covariance, so it is checked on 2m points that have the same.
        """
        q, m = self.given, len(self.names) - self.given
        slopes, axes = np.linalg.eigh(self.whitening.matrix[q:, q:])
        chain = self.then(self.whitening)
        widest = np.linalg.norm(self.moments.scatter, 2) / self.n
        if widest * np.linalg.norm(self.whitening.matrix[q:], 2) ** 2 > WELL_CONDITIONED:
            return chain.whitened()
        moments = Moments.of(chain.rows[:, q:], self.weights, full=True)
        arms = np.linalg.cholesky(moments.scatter * m / moments.n).T
        points = (moments.mean + np.vstack([arms, -arms])) @ (axes / slopes @ axes.T)
        model = GModel((Ridge(axes.T, "square", name="squares"), Linear()), standardize=False)
        params: dict[str, Any] = {"squares": slopes, "linear": np.zeros(m)}
        df = m * (m + 3 + 2 * q) // 2
        return chain.then(claims=(Claim("whitening", model, params, df, Table(points)),))

    @property
    def proofs(self) -> tuple[Proof, ...]:
        return tuple(each.proof if isinstance(each, Claim) else each for each in self.claims)

    @property
    def holds(self) -> bool:
        """Whether every claim passes its check."""
        return all(proof.certificate.ok for proof in self.proofs)


def mean_and_error(leads: Array, weights: Array) -> tuple[float, float]:
    """The weighted mean of one density's leads over another, and its standard error."""
    mean = weights @ leads / weights.sum()
    return float(mean), float(np.linalg.norm(weights * (leads - mean)) / weights.sum())


def _inverse_root(S: Array) -> Array:
    variances, axes = np.linalg.eigh(S)
    # A subsample may miss a rare covariate.
    least = LEAST_VARIANCE * variances.max(initial=0) or 1.0
    return axes / np.sqrt(np.maximum(variances, least)) @ axes.T
