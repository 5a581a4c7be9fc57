"""The optimality conditions of an Ising model, recomputed from the data and the parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from cvxgrad.certificate import Certificate, Rule
from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.convex.own_terms import OwnTerms
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.likelihood import Expansion, Likelihood
from cvxgrad.explanation import formula
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name


class IsingRules(NamedTuple):
    signs: Rule
    means: Rule
    moments: Rule
    slackness: Rule


@cache
def ising_rules(ferromagnetic: bool, signed: bool, graph: bool, penalized: bool) -> IsingRules:
    """The conditions, in the simplest words that are true of such a model."""
    bound, size = ("−α", "|Jᵢⱼ|") if penalized else ("0", "")
    if not ferromagnetic:
        J, M = "J free", "|Mᵢⱼ − Tᵢⱼ| ≤ α" if penalized else "Mᵢⱼ = Tᵢⱼ"
    elif signed:
        J, M = "σᵢσⱼJᵢⱼ ≥ 0", f"σᵢσⱼ(Mᵢⱼ − Tᵢⱼ) ≥ {bound}"
    else:
        J, M = "Jᵢⱼ ≥ 0", "Mᵢⱼ ≥ Tᵢⱼ − α" if penalized else "Mᵢⱼ ≥ Tᵢⱼ"
    if graph:
        J, M = f"{J} on the graph, 0 off it", f"{M} on the graph"
    return IsingRules(
        formula("primal feasibility", J),
        formula("means", "μᵢ = mᵢ"),
        formula("dual feasibility", M),
        formula("slackness", f"Jᵢⱼ(Mᵢⱼ − Tᵢⱼ) = {bound}{size}"),
    )


# A dual point that misses its constraints by no more than this is feasible but for rounding.
MOMENT_ERROR = 1e-11

# The likelihood can be flat far beyond θ, where even a tiny reward from a user's terms adds up.
# So where they reward a move away from zero, the moments must match to the rounding of a sum.
REWARD_ERROR = 1e-14

# How often a dual point is corrected before the gap counts as infinite.
CORRECTIONS = 6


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
    extra = OwnTerms.at(theta, forms, point.witnesses)
    local = likelihood.at(theta)
    slope, rates = local.gradient - extra.tilt, couplings.rates
    infeasible = couplings.allowed_part(slope) - rates
    stray = np.abs(point.coupling - couplings.unpack(couplings.clipped(theta))[1])

    def pair(k: int) -> str:
        return listing(names[i] for i in couplings.items(p + k))

    conditions = (
        rules.signs.at_worst(stray.ravel(), lambda k: listing(names[i] for i in divmod(k, p))),
        rules.means.at_worst(infeasible[:p], lambda i: listing([names[i]])),
        rules.moments.at_worst(infeasible[p:], pair),
        rules.slackness.at_worst(np.abs(theta * slope - rates * np.abs(theta))[p:], pair),
    )
    primal = local.value - couplings.penalty(theta)
    bound = _dual_bound(local, couplings, theta, extra.tilt)
    return extra.added_to(Certificate(conditions, primal, bound, tol, likelihood.claim))


def _dual_bound(local: Expansion, couplings: Couplings, theta: Array, tilt: Array) -> float:
    """Minus the entropy of a dual feasible point near the model's own probabilities, or ∞.

    Moments are linear in the probabilities, so a linearised step puts those of the `free`
    coordinates at their bounds. What rounding leaves of their error is charged at θ.
    """
    pull, rates = theta + local.gradient - tilt, couplings.rates
    free, target = couplings.allowed_part(pull) > rates, rates * np.sign(pull)
    free[: couplings.p] = True
    step, rewards = np.zeros(len(tilt)), -tilt * np.sign(theta)
    for _ in range(CORRECTIONS):
        candidate = local.dual_point(step)
        shortfall = candidate.shortfall - tilt
        errors = np.maximum(couplings.allowed_part(shortfall) - rates, 0)
        missed = ~(errors <= MOMENT_ERROR)
        unmatched = np.minimum(errors * (shortfall * theta > 0), rewards)
        if not missed.any() and unmatched.max() <= REWARD_ERROR:
            return float(errors @ np.abs(theta) + candidate.value)
        target = np.where(missed, rates * np.sign(shortfall), target)
        free = free | missed
        step += local.newton_step(shortfall - target, free)
    return math.inf
