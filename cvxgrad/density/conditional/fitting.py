"""Fitting the law of one column, a stage at a time.

Each stage starts from the last one's predictions for rows that it had not seen. So none takes
another's overfitting for precision.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import expit

from cvxgrad.density.budget import Budget
from cvxgrad.density.conditional.boosting import Forest, boost
from cvxgrad.density.conditional.features import LARGEST_SCORE, Features, Form
from cvxgrad.density.conditional.law import Conditional, Logistic, bin_logits, bins_of, linked
from cvxgrad.density.conditional.margin import FAR, Cells, Margin
from cvxgrad.density.conditional.regression import intercepts, interval_regression, log_mass, ridge
from cvxgrad.density.layers import Proof
from cvxgrad.density.people import Sample
from cvxgrad.density.support import FEWEST_PEOPLE
from cvxgrad.util.aliases import Array

# The ridge penalties that validation chooses among, in rows: for straight terms, for curved ones.
PENALTIES = tuple(product((0.3, 10.0, 100.0), (0.1, 3.0, 100.0, 1e4)))
# The penalty, per row, of an intercept and of the regressions that look for exact relations.
SLIGHT = 1e-9
# Such a regression is kept if it leaves less than this share of the variance.
NEARLY_EXACT = 0.2
# A column is cut at up to this many quantiles, and around up to this many atoms. Each tail gets a
# bin of its own, with this many people.
MAX_QUANTILES, MAX_ATOMS, TAIL_PEOPLE = 16, 64, 10
# The information in a logistic residual about its location and its log-scale.
INFORMATION = np.array([1 / 3, 1.43])
# The share of a tree's step that is taken, and the longest such step in location or log-scale.
RATE, LONGEST_STEP = 0.25, 3.0
# The rows that an empty bin must have been expected to hold, for a tree to rule it out.
RULED_OUT = 2.0


def fit_conditional(
    margin: Margin, x: Array, features: Features, sample: Sample, budget: Budget
) -> tuple[Conditional, list[Proof]]:
    """The law of the column `x` given the `features`, and the proofs of its convex fits."""
    cells = margin.cells(x)
    seen, inputs = sample.only(~cells.missing), features.inputs
    quantiles = int(np.clip(np.sqrt(margin.people) / 4, 1, MAX_QUANTILES))
    cuts = margin.cuts(quantiles, MAX_ATOMS, TAIL_PEOPLE / margin.people)
    edges = np.concatenate([[-FAR], cuts, [FAR]])

    coefficients: tuple[Array | None, ...] = (None,)
    proofs: list[Proof] = []
    design, link, shape = features.design([]), np.array([1.0, 0.0]), Forest.joined([], 2)
    # Two labels are as good as ordered, and their one probability has no shape.
    values = np.inf if len(margin.knots) else len(margin.atoms)
    is_ordered = values == 2 or (margin.ordered and values > 2)
    regress = is_ordered and features.scores and margin.people >= 2 * FEWEST_PEOPLE
    if regress:
        coefficients, design, proofs = _regressions(margin, x, cells, features, seen)
        # One cut says nothing about the slope. Measured from there, it leaves the slope at 1.
        rows, origin = ~cells.missing, cuts[0] if values == 2 else 0.0
        link, certificate = interval_regression(
            cells.low[rows] - origin, cells.high[rows] - origin, design[rows], seen.weights[rows]
        )
        link[1] += link[0] * origin
        proofs.append(Proof("interval regression", None, {"link": link}, len(link), certificate))
    base = linked(link, design)
    if regress and values > 2:
        shape, outputs = boost(LocationAndScale(base, cells), inputs, seen, budget)
        base = base.moved(outputs)

    logits, bins = bin_logits(margin, base, edges), bins_of(cells, edges)
    offsets, _ = intercepts(logits, bins, sample.weights)
    tilt, unseen = boost(Multinomial(logits + offsets, bins), inputs, sample, budget)
    offsets, certificate = intercepts(logits + unseen, bins, sample.weights)
    proofs.append(Proof("frequencies", None, {"offsets": offsets}, len(offsets), certificate))
    return Conditional(coefficients, link, shape, cuts, offsets, tilt), proofs


def _regressions(
    margin: Margin, x: Array, cells: Cells, features: Features, sample: Sample
) -> tuple[tuple[Array | None, ...], Array, list[Proof]]:
    """The coefficients, the design of held-out predictions, and the proofs."""
    total, curved = sample.weights.sum(), np.array(features.curved)
    choices = [np.append(SLIGHT, np.where(curved, b, a) / total) for a, b in PENALTIES]
    z = np.clip(cells.middle, -LARGEST_SCORE, LARGEST_SCORE)
    beta, unseen, certificate = ridge(features.design(features.scores), z, sample, choices)
    coefficients: list[Array | None] = [beta]
    predictions = [unseen]
    proofs = [Proof("regression", None, {"scores": beta}, len(beta), certificate)]
    X = features.design(features.values)
    # With few people for each coefficient, a nearly unpenalised regression would memorise them.
    enough = margin.ordered and features.values and sample.heads.sum() >= FEWEST_PEOPLE * X.shape[1]
    for form in Form.all(margin) if enough else ():
        y, name = form.of(x), "logarithms" if form.logged else "values"
        sample = replace(sample, weights=sample.weights * (x > 0)) if form.logged else sample
        beta, unseen, certificate = ridge(X, y, sample, [np.full(X.shape[1], SLIGHT)])
        variance = np.cov(y, aweights=sample.weights, bias=True)
        error = np.average((y - unseen) ** 2, weights=sample.weights)
        useful = error < NEARLY_EXACT * variance and certificate.ok
        coefficients.append(beta if useful else None)
        if useful:
            predictions.append(form.scores(unseen))
            proofs.append(
                Proof(f"regression of {name}", None, {name: beta}, len(beta), certificate)
            )
    return tuple(coefficients), features.design(predictions), proofs


class LocationAndScale:
    """The likelihood of the cells, as a function of the outputs that `Logistic.moved` takes."""

    outputs = 2

    def __init__(self, base: Logistic, cells: Cells) -> None:
        self.ends = base.slope.T * np.array([cells.low, cells.high]) - base.shift.T
        self.widths = base.slope[:, 0] * (cells.high - cells.low)

    def derivatives(self, outputs: Array) -> tuple[Array, Array, Array]:
        stretch = np.exp(outputs[:, 1], dtype=float)
        A, B = (self.ends - outputs[:, 0]) * stretch
        W = np.clip(self.widths * stretch, 1e-300, 50)
        below, above = expit(A), expit(-B)
        pull = B * above - A * below + W / np.expm1(W)
        gradient = np.column_stack([stretch * (below - above), pull])
        # A cell that is all but certain says little, whichever way the law moves.
        doubt = np.minimum(3 * (below + above), 1)
        curvature = INFORMATION * np.column_stack([stretch**2 * doubt, doubt])
        return log_mass(A, B, W), gradient, curvature

    def step(self, G: Array, H: Array) -> Array:
        return RATE * np.clip(G / (H + 1), -LONGEST_STEP, LONGEST_STEP)


class Multinomial:
    """The likelihood of the `bins`, as a function of what is added to their `logits`."""

    def __init__(self, logits: Array, bins: Array) -> None:
        self.logits = np.maximum(logits - logits.max(axis=1, keepdims=True), -30, dtype=np.float32)
        self.own, self.outputs = (np.arange(len(bins)), bins), logits.shape[1]

    def derivatives(self, outputs: Array) -> tuple[Array, Array, Array]:
        chances = np.exp(self.logits + outputs)
        chances /= (chances @ np.ones(self.outputs, np.float32))[:, None]
        gradient = -chances
        gradient[self.own] += 1
        return np.log(chances[self.own] + 1e-9), gradient, chances

    def step(self, G: Array, H: Array) -> Array:
        """Towards log(observed / expected), with one more row in both.

        A bin that is empty where several rows were expected may well be impossible there, so its
        step is taken in full.
        """
        observed = np.maximum(G + H, 0)
        ruled_out = (observed < 1e-3) & (H >= RULED_OUT)
        return np.where(ruled_out, 1, RATE) * np.log((observed + 1) / (H + 1))
