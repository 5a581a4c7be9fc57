"""The likelihood-ratio test of MTP2 against all tables, by parametric bootstrap."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from cvxgrad.data.counts import Counts
from cvxgrad.discrete.inputs import shares_of
from cvxgrad.discrete.models import DiscreteMTP2
from cvxgrad.discrete.table.instance import sample_lattice
from cvxgrad.discrete.table.solver import interior
from cvxgrad.errors import InputError
from cvxgrad.graphs.signs import describe_signs, tree_signs
from cvxgrad.inference.procedure import Repeats
from cvxgrad.inference.ratio_test import RatioTest, clear_margin, simulated_test
from cvxgrad.inference.redraw import MAX_ROWS
from cvxgrad.util.aliases import Array

# Charged on a diamond's log odds ratio, this is more than any mass that could hold it open.
CLOSING_PENALTY = 1.0

# Below this many rows for each cell, few inequalities can be told from equalities.
SPARSE = 5

SPARSE_NOTE = (
    "The table is sparse, so the test has little power. Test margins of fewer items too: each "
    "must be MTP2 if the whole is."
)


def mtp2_test(counts: Counts, signed: bool, repeats: Repeats) -> RatioTest:
    """The deviance of the best MTP2 table, against its law under the hypothesis.

    With `signed`, the data and each draw first have the items reversed that make the Chow-Liu
    tree of their correlations positive. Raises InputError unless the counts are whole
    numbers, or come from rows with survey weights.
    """
    if (counts.counts.dtype.kind == "f" and not counts.survey) or not 2 <= counts.n <= MAX_ROWS:
        raise InputError(
            "A test needs whole counts, whose total is the size of the sample: at least 2, and "
            "at most 2^62. To check a table of probabilities, use check_mtp2."
        )
    notes = list(counts.notices)
    if signed:
        signs, counts = _oriented(counts)
        notes.append(describe_signs(counts.names, signs))
    fit = DiscreteMTP2().fit(counts)
    if counts.n < SPARSE * len(fit.cells):
        notes.append(SPARSE_NOTE)
    null = _null_table(counts, np.exp(fit.log_probabilities))
    simulate = partial(_simulate, null, _unit_weights(null, counts), counts.n, signed)
    return simulated_test("signed " * signed + "MTP2", fit.deviance, simulate, repeats, notes)


def _oriented(counts: Counts) -> tuple[Array, Counts]:
    shares = shares_of(counts)
    centred = counts.patterns - shares @ counts.patterns
    covariance = (centred.T * shares) @ centred
    scale = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))
    signs = tree_signs(covariance / np.outer(scale, scale))
    orders = [range(size)[::sign] for size, sign in zip(counts.shape, signs, strict=True)]
    return signs, counts.reorder(orders)


def _null_table(counts: Counts, fitted: Array) -> Counts:
    """The best MTP2 table in which every inequality is tight unless it is clearly slack."""
    lattice, shares = sample_lattice(counts)
    diamonds = lattice.diamonds
    errors = np.sqrt((1 / (counts.n * fitted[diamonds.corners])).sum(axis=0))
    unclear = diamonds.log_odds(np.log(fitted)) < clear_margin(counts.n) * errors
    theta = interior.maximize(lattice, shares - diamonds.transfer(CLOSING_PENALTY * unclear))[0]
    return Counts(softmax(theta), counts.names, counts.levels, lattice.cells)


def _unit_weights(null: Counts, counts: Counts) -> Array:
    """The survey weight of a person in each cell of `null`. Their weighted mean is 1."""
    found = dict(
        zip(map(tuple, counts.patterns.tolist()), counts.squares / counts.counts, strict=True)
    )
    return np.array([found.get(tuple(cell), 1.0) for cell in null.patterns.tolist()], dtype=float)


def _simulate(
    null: Counts, units: Array, n: float, signed: bool, rng: np.random.Generator
) -> float:
    people = shares_of(null) / units
    drawn = rng.multinomial(min(round(n * people.sum()), MAX_ROWS), people / people.sum()) * units
    counts = replace(null, cells=drawn[drawn > 0], codes=null.patterns[drawn > 0])
    return DiscreteMTP2().fit(_oriented(counts)[1] if signed else counts).deviance
