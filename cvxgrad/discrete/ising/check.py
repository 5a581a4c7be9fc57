"""The optimality conditions of an Ising model, recomputed from the data and the parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cvxgrad.certificate import Certificate, Rule
from cvxgrad.convex.conic.form import ConicForm, Witness, Witnessed
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.likelihood import Expansion, Likelihood
from cvxgrad.discrete.ising.pseudo import PseudoLikelihood
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name


class IsingRules(NamedTuple):
    signs: Rule
    means: Rule
    moments: Rule
    slackness: Rule


def ising_rules(ferromagnetic: bool, signed: bool, graph: bool, penalized: bool) -> IsingRules:
    """The conditions, in the simplest words that are true of such a model."""
    bound, bound_latex = ("−α", r"-\alpha") if penalized else ("0", "0")
    if not ferromagnetic:
        J, M = ("J free", r"J \text{ free}"), ("Mᵢⱼ = Tᵢⱼ", "M_{ij} = T_{ij}")
        if penalized:
            M = "|Mᵢⱼ − Tᵢⱼ| ≤ α", r"|M_{ij} - T_{ij}| \le \alpha"
    elif signed:
        J = "σᵢσⱼJᵢⱼ ≥ 0", r"\sigma_i \sigma_j J_{ij} \ge 0"
        M = f"σᵢσⱼ(Mᵢⱼ − Tᵢⱼ) ≥ {bound}", r"\sigma_i \sigma_j (M_{ij} - T_{ij}) \ge " + bound_latex
    else:
        J, M = ("Jᵢⱼ ≥ 0", r"J_{ij} \ge 0"), ("Mᵢⱼ ≥ Tᵢⱼ", r"M_{ij} \ge T_{ij}")
        if penalized:
            M = "Mᵢⱼ ≥ Tᵢⱼ − α", r"M_{ij} \ge T_{ij} - \alpha"
    if graph:
        J = f"{J[0]} on the graph, 0 off it", J[1] + r" \text{ on the graph, 0 off it}"
        M = f"{M[0]} on the graph", M[1] + r" \text{ on the graph}"
    size, size_latex = ("|Jᵢⱼ|", " |J_{ij}|") if penalized else ("", "")
    return IsingRules(
        Rule("primal feasibility", *J),
        Rule("means", "μᵢ = mᵢ", r"\mu_i = m_i"),
        Rule("dual feasibility", *M),
        Rule(
            "slackness",
            f"Jᵢⱼ(Mᵢⱼ − Tᵢⱼ) = {bound}{size}",
            "J_{ij} (M_{ij} - T_{ij}) = " + bound_latex + size_latex,
        ),
    )


PSEUDO_CLAIM = "this is the maximum of the pseudo-likelihood, not of the likelihood"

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
    extra = Witnessed(theta, forms, point.witnesses)
    local = likelihood.at(theta)
    slope = local.gradient - extra.tilt
    rates = couplings.alpha * (np.arange(couplings.size) >= p)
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
    bound = _dual_bound(local, couplings, theta, extra.tilt, rates)
    claim = PSEUDO_CLAIM if isinstance(likelihood, PseudoLikelihood) else Certificate.claim
    return extra.added_to(Certificate(conditions, primal, bound, tol, claim))


def _dual_bound(
    local: Expansion, couplings: Couplings, theta: Array, tilt: Array, rates: Array
) -> float:
    """Minus the entropy of a dual feasible point near the model's own probabilities, or ∞.

    Moments are linear in the probabilities, so a linearised step puts those of the `free`
    coordinates at their bounds. What rounding leaves of their error is charged at θ.
    """
    pull = theta + local.gradient - tilt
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
            return float(errors @ np.abs(theta)) - candidate.entropy
        target = np.where(missed, rates * np.sign(shortfall), target)
        free = free | missed
        step += local.newton_step(shortfall - target, free)
    return math.inf
