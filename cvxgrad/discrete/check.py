"""The optimality conditions of the discrete models, recomputed from the data and the parameters."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr, log_softmax

from cvxgrad.aliases import Array, Name
from cvxgrad.certificate import Certificate, Rule
from cvxgrad.conic.form import ConicForm, Witness, Witnessed
from cvxgrad.discrete.ising.likelihood import Expansion, Likelihood
from cvxgrad.discrete.ising.pseudo import PseudoLikelihood
from cvxgrad.discrete.table.diamonds import Diamonds
from cvxgrad.discrete.table.lattice import Lattice
from cvxgrad.display import listing


class IsingRules(NamedTuple):
    signs: Rule
    means: Rule
    moments: Rule
    slackness: Rule


def ising_rules(ferromagnetic: bool, signed: bool, graph: bool) -> IsingRules:
    """The conditions, in the simplest words that are true of such a model."""
    if not ferromagnetic:
        J, M = ("J free", r"J \text{ free}"), ("Mᵢⱼ = Tᵢⱼ", "M_{ij} = T_{ij}")
    elif signed:
        J = "σᵢσⱼJᵢⱼ ≥ 0", r"\sigma_i \sigma_j J_{ij} \ge 0"
        M = "σᵢσⱼ(Mᵢⱼ − Tᵢⱼ) ≥ 0", r"\sigma_i \sigma_j (M_{ij} - T_{ij}) \ge 0"
    else:
        J, M = ("Jᵢⱼ ≥ 0", r"J_{ij} \ge 0"), ("Mᵢⱼ ≥ Tᵢⱼ", r"M_{ij} \ge T_{ij}")
    if graph:
        J = f"{J[0]} on the graph, 0 off it", J[1] + r" \text{ on the graph, 0 off it}"
        M = f"{M[0]} on the graph", M[1] + r" \text{ on the graph}"
    return IsingRules(
        Rule("primal feasibility", *J),
        Rule("means", "μᵢ = mᵢ", r"\mu_i = m_i"),
        Rule("dual feasibility", *M),
        Rule("slackness", "Jᵢⱼ(Mᵢⱼ − Tᵢⱼ) = 0", r"J_{ij} (M_{ij} - T_{ij}) = 0"),
    )


MASS = Rule("total mass", "Σ p = 1 on the lattice", r"\textstyle\sum_{x \in L} p_x = 1")
DIAMONDS = Rule("primal feasibility", "Aθ ≥ 0", r"A\theta \ge 0")
MASSES = Rule("dual feasibility", "λ ≥ 0", r"\lambda \ge 0")
BALANCE = Rule("stationarity", "p = t + Aᵀλ", r"p = t + A^\top \lambda")
DIAMOND_SLACKNESS = Rule("slackness", "λᵀAθ = 0", r"\lambda^\top A\theta = 0")
TABLE_RULES = (MASS, DIAMONDS, MASSES, BALANCE, DIAMOND_SLACKNESS)

PSEUDO_CLAIM = "this is the maximum of the pseudo-likelihood, not of the likelihood"

# A dual point that misses its constraints by no more than this is feasible but for rounding.
ROUNDING = 1e-11

# How often a dual point is corrected, or its masses cut, before the gap counts as infinite.
CORRECTIONS, CUTS = 6, 100


@dataclass(frozen=True)
class IsingPoint:
    """The field h (p,), the symmetric coupling J (p, p), and the witnesses of a user's forms."""

    field: Array
    coupling: Array
    witnesses: tuple[Witness, ...] = ()


def check_ising(
    likelihood: Likelihood,
    point: IsingPoint,
    rules: IsingRules,
    names: Sequence[Name],
    forms: Sequence[ConicForm],
    tol: float,
) -> Certificate:
    """Compare the model's moments μ and M with the sample's m and T, and bound the gap."""
    couplings, p = likelihood.couplings, likelihood.couplings.p
    theta = couplings.pack(point.field, point.coupling)
    extra = Witnessed(theta, forms, point.witnesses)
    local = likelihood.at(theta)
    excess = extra.tilt - local.gradient
    infeasible = np.where(couplings.nonnegative, -excess, np.abs(excess))
    stray = np.abs(point.coupling - couplings.unpack(couplings.clipped(theta))[1])

    def pair(k: int) -> str:
        return listing(names[i] for i in couplings.items(p + k))

    conditions = (
        rules.signs.at_worst(stray.ravel(), lambda k: listing(names[i] for i in divmod(k, p))),
        rules.means.at_worst(infeasible[:p], lambda i: listing([names[i]])),
        rules.moments.at_worst(infeasible[p:], pair),
        rules.slackness.at_worst(np.abs(theta * excess)[p:], pair),
    )
    held = couplings.nonnegative & (theta <= excess)
    bound = -_feasible_entropy(local, extra.tilt, couplings.nonnegative, ~held)
    claim = PSEUDO_CLAIM if isinstance(likelihood, PseudoLikelihood) else Certificate.claim
    return extra.added_to(Certificate(conditions, local.value, bound, tol, claim))


def _feasible_entropy(local: Expansion, tilt: Array, bounded: Array, free: Array) -> float:
    """The entropy of a dual feasible point near the model's own probabilities, or −inf.

    Moments are linear in the probabilities, so a linearised step matches them on `free`.
    """
    step = np.zeros(len(tilt))
    for _ in range(CORRECTIONS):
        candidate = local.dual_point(step)
        shortfall = candidate.shortfall - tilt
        missed = ~(np.where(bounded, shortfall, np.abs(shortfall)) <= ROUNDING)
        if not missed.any():
            return candidate.entropy
        free = free | missed
        step += local.newton_step(shortfall, free)
    return -math.inf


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
    extra = Witnessed(theta, forms, point.witnesses)
    log_odds = diamonds.log_odds(theta)
    moved = shares - extra.tilt + diamonds.transfer(np.maximum(point.masses, 0))

    def diamond(k: int) -> str:
        return " and ".join(label(lattice.cells[x]) for x in diamonds.corners[:2, k])

    conditions = (
        MASS.measured(point.stray),
        DIAMONDS.at_worst(-log_odds, diamond),
        MASSES.at_worst(-point.masses, diamond),
        BALANCE.at_worst(np.abs(moved - np.exp(theta)), lambda x: label(lattice.cells[x])),
        DIAMOND_SLACKNESS.measured(abs(float(point.masses @ log_odds))),
    )
    bound = -_affordable_entropy(diamonds, shares - extra.tilt, np.maximum(point.masses, 0))
    claim = "this is the maximum on the sample's lattice" if forms else Certificate.claim
    return extra.added_to(Certificate(conditions, float(shares @ theta), bound, tol, claim))


def _affordable_entropy(diamonds: Diamonds, shares: Array, masses: Array) -> float:
    """The entropy of t + Aᵀλ, with λ cut until no cell gives more than it has; or −inf."""
    givers = diamonds.corners[:2]
    for _ in range(CUTS):
        moved = shares + diamonds.transfer(masses)
        if moved.min() >= -ROUNDING:
            return float(entr(np.maximum(moved, 0)).sum())
        given = np.bincount(givers.ravel(), np.tile(masses, 2), diamonds.size)
        excess = np.divide(-moved, given, out=np.zeros(diamonds.size), where=given > 0)
        masses = masses * (1 - excess[givers].max(axis=0).clip(0, 1))
    return -math.inf
