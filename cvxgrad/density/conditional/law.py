"""The law of one column, given the earlier ones.

On the margin's scores z, a regression gives a logistic law, and trees shift and stretch it. The
scores are then cut into bins, with one more for missing cells, and further trees reweigh those:

    P(cell) = softmax(log L(bins) + offsets + trees)[its bin] · L(cell) / L(its bin),

where L is the logistic law. The cells' probabilities sum to 1 exactly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_softmax

from cvxgrad.density.conditional.boosting import Forest
from cvxgrad.density.conditional.features import Features, Form
from cvxgrad.density.conditional.margin import FAR, Cells, Margin
from cvxgrad.density.conditional.regression import log_mass
from cvxgrad.util.aliases import Array

# Beyond this residual the logistic tail gives way to one that falls as this power, so that a row
# that breaks a tight relation is unlikely, and not all but impossible.
TAIL_START, TAIL_POWER = 8.0, 5.0
# No bin is less likely than e to this power, before the bins are normalised again.
LEAST_LOGIT = -20.0


@dataclass(frozen=True)
class Logistic:
    """For each row, the law under which slope · z − shift is logistic, but for its far tails."""

    slope: Array
    shift: Array

    def moved(self, outputs: Array) -> "Logistic":
        """After the trees' `outputs` (n, 2): a further shift, then the log of a stretch."""
        stretch = np.exp(outputs[:, 1:])
        return Logistic(self.slope * stretch, (self.shift + outputs[:, :1]) * stretch)

    def residuals(self, z: Array) -> Array:
        """The logit of the distribution function, at scores of shape (n, k) or (k,)."""
        r = self.slope * z - self.shift
        far = np.abs(r) > TAIL_START
        beyond = np.log1p((np.abs(r[far]) - TAIL_START) / TAIL_POWER)
        r[far] = np.copysign(TAIL_START + TAIL_POWER * beyond, r[far])
        return r

    def scores(self, residuals: Array) -> Array:
        """The inverse of `residuals`."""
        beyond = np.maximum(np.abs(residuals) - TAIL_START, 0)
        r = residuals + np.copysign(TAIL_POWER * np.expm1(beyond / TAIL_POWER) - beyond, residuals)
        return (r + self.shift) / self.slope

    def log_masses(self, edges: Array) -> Array:
        """Between successive `edges`, of shape (n, k) or (k,)."""
        r = self.residuals(edges)
        return log_mass(r[:, :-1], r[:, 1:], np.diff(r))


@dataclass(frozen=True, eq=False)
class Conditional:
    """The parts of the law above.

    `coefficients` are those of the regression on scores, then of one for each `Form` of the
    column; None where it is not used. `link` weighs their predictions. The bins end at `cuts`.
    """

    coefficients: tuple[Array | None, ...]
    link: Array
    shape: Forest
    cuts: Array
    offsets: Array
    tilt: Forest

    @property
    def has_exact_relation(self) -> bool:
        """Whether it uses a regression of the values themselves, or of their logarithms."""
        return any(beta is not None for beta in self.coefficients[1:])

    def given(self, margin: Margin, features: Features) -> "Laws":
        main, *others = self.coefficients
        predictions = [] if main is None else [features.design(features.scores) @ main]
        for form, beta in zip(Form.all(margin), others, strict=False):
            if beta is not None:
                predictions.append(form.scores(features.design(features.values) @ beta))
        codes = features.inputs.codes
        base = linked(self.link, features.design(predictions)).moved(self.shape(codes))
        edges = np.concatenate([[-FAR], self.cuts, [FAR]])
        logits = bin_logits(margin, base, edges) + self.offsets + self.tilt(codes)
        logs = log_softmax(np.maximum(log_softmax(logits, axis=1), LEAST_LOGIT), axis=1)
        return Laws(margin, base, edges, logs)


def linked(link: Array, design: Array) -> Logistic:
    return Logistic(np.full((len(design), 1), link[0]), design @ link[1:, None])


def bin_logits(margin: Margin, base: Logistic, edges: Array) -> Array:
    """The log-probabilities of the bins before any tree; that of missing cells comes last."""
    logs = base.log_masses(edges)
    return np.column_stack([logs, np.zeros(len(logs))]) if margin.gaps else logs


def bins_of(cells: Cells, edges: Array) -> Array:
    return np.where(cells.missing, len(edges) - 1, np.searchsorted(edges[1:-1], cells.middle))


@dataclass(frozen=True)
class Laws:
    """A column's law in each of n rows. `logs` (n, bins) are the bins' log-probabilities."""

    margin: Margin
    base: Logistic
    edges: Array
    logs: Array

    def log_probabilities(self, cells: Cells) -> Array:
        """Of each row's own cell."""
        bins = self._bins(cells)
        inside = self._log_share(bins, cells.low, cells.high)
        return self.logs[np.arange(len(bins)), bins] + np.where(cells.missing, 0.0, inside)

    def tails(self, cells: Cells, u: Array) -> tuple[Array, Array]:
        """The probabilities below and above the point that has the share `u` of each cell below."""
        bins, chances = self._bins(cells), np.exp(self.logs)
        start, end = self._ends(bins).T
        shares = np.exp(
            [self._log_share(bins, start, cells.low), self._log_share(bins, cells.high, end)]
        )
        shares = np.where(cells.missing, 0.0, shares) * chances[np.arange(len(bins)), bins]
        own, side = (
            np.exp(self.log_probabilities(cells)),
            np.arange(chances.shape[1]) - bins[:, None],
        )
        below = (chances * (side < 0)).sum(axis=1) + shares[0] + u * own
        return below, (chances * (side > 0)).sum(axis=1) + shares[1] + (1 - u) * own

    def quantile(self, below: Array, above: Array) -> Array:
        """The values whose cells hold the points with these `tails`; NaN for a missing cell."""
        rows, chances = np.arange(len(below)), np.exp(self.logs)
        # Work from the nearer end, where the tail has all its digits.
        upper, last = above < below, chances.shape[1] - 1
        chances[upper] = chances[upper, ::-1]
        tail, totals = np.minimum(below, above), chances.cumsum(axis=1)
        passed = np.minimum((totals < tail[:, None]).sum(axis=1), last)
        near = np.clip(1 - (totals[rows, passed] - tail) / chances[rows, passed], 0, 1)
        near = np.where(passed == 0, np.minimum(tail / chances[:, 0], 1), near)
        bins = np.where(upper, last - passed, passed)
        shares = np.where(upper, [1 - near, near], [near, 1 - near])
        ends = self._ends(bins)
        r = self.base.residuals(ends)[:, ::-1].T
        inside = np.log((shares * expit(r)).sum(axis=0)) - np.log((shares * expit(-r)).sum(axis=0))
        z = np.clip(self.base.scores(inside[:, None])[:, 0], *ends.T)
        return np.where(bins == len(self.edges) - 1, np.nan, self.margin.quantile(z))

    def _bins(self, cells: Cells) -> Array:
        return np.minimum(bins_of(cells, self.edges), self.logs.shape[1] - 1)

    def _ends(self, bins: Array) -> Array:
        return self.edges[np.minimum(bins, len(self.edges) - 2)[:, None] + [0, 1]]

    def _log_share(self, bins: Array, low: Array, high: Array) -> Array:
        """The log of the share of each row's bin that lies between `low` and `high`."""
        part = self.base.log_masses(np.column_stack([low, high]))
        return (part - self.base.log_masses(self._ends(bins)))[:, 0]
