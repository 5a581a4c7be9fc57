"""The optimality conditions of an MTP2 table, recomputed from the data and the answer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, log_softmax

from cvxgrad.certificate import Certificate
from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.convex.own_terms import OwnTerms
from cvxgrad.discrete.table.diamonds import Diamonds
from cvxgrad.discrete.table.lattice import Lattice
from cvxgrad.explanation import formula
from cvxgrad.util.aliases import Array

MASS = formula("total mass", "Σ p = 1 on the lattice")
DIAMONDS = formula("primal feasibility", "Aθ ≥ 0")
MASSES = formula("dual feasibility", "λ ≥ 0")
BALANCE = formula("stationarity", "p = t + Aᵀλ")
DIAMOND_SLACKNESS = formula("slackness", "λᵀAθ = 0")
TABLE_RULES = (MASS, DIAMONDS, MASSES, BALANCE, DIAMOND_SLACKNESS)

# A cell of a dual point that is negative by no more than this is empty but for rounding.
EMPTY_CELL = 1e-11

# How often the masses are cut before the gap counts as infinite.
CUTS = 100


@dataclass(frozen=True)
class TablePoint:
    """Log-probabilities θ on the lattice, a multiplier λ for each diamond, and a user's witnesses.

    `stray` is how far a table given to `certify` was from having all of a mass of 1 on the lattice.
    """

    theta: Array
    masses: Array
    witnesses: tuple[Witness, ...] = ()
    stray: float = 0.0


def check_table(
    lattice: Lattice,
    shares: Array,
    point: TablePoint,
    label: Callable[[Array], str],
    forms: Sequence[ConicForm],
    tol: float,
) -> Certificate:
    """Check that moving the masses λ across the diamonds turns the sample into the fitted table."""
    diamonds, theta = lattice.diamonds, log_softmax(point.theta)
    extra = OwnTerms.at(theta, forms, point.witnesses)
    log_odds = diamonds.log_odds(theta)
    tilted, masses = shares - extra.tilt, np.maximum(point.masses, 0)
    moved = tilted + diamonds.transfer(masses)

    def diamond(k: int) -> str:
        return " and ".join(label(lattice.cells[x]) for x in diamonds.corners[:2, k])

    conditions = (
        MASS.measured(point.stray),
        DIAMONDS.at_worst(-log_odds, diamond),
        MASSES.at_worst(-point.masses, diamond),
        BALANCE.at_worst(np.abs(moved - np.exp(theta)), lambda x: label(lattice.cells[x])),
        DIAMOND_SLACKNESS.measured(abs(float(point.masses @ log_odds))),
    )
    bound = -_affordable_entropy(diamonds, tilted, masses)
    claim = "this is the maximum on the sample's lattice" if forms else Certificate.claim
    return extra.added_to(Certificate(conditions, float(shares @ theta), bound, tol, claim))


def _affordable_entropy(diamonds: Diamonds, shares: Array, masses: Array) -> float:
    """The entropy of t + Aᵀλ, with λ cut until no cell gives more than it has; or −inf."""
    givers = diamonds.corners[:2]
    for _ in range(CUTS):
        moved = shares + diamonds.transfer(masses)
        if moved.min() >= -EMPTY_CELL:
            return float(entr(np.maximum(moved, 0)).sum())
        given = np.bincount(givers.ravel(), np.tile(masses, 2), diamonds.size)
        excess = np.divide(-moved, given, out=np.zeros(diamonds.size), where=given > 0)
        masses = masses * (1 - excess[givers].max(axis=0).clip(0, 1))
    return -math.inf
