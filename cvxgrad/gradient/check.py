"""The optimality conditions of a g-model, recomputed from the rows and the weights alone.

For any uᵢ and Zᵢ ≻ 0, Fenchel's inequality bounds each row's log-density by a linear function of θ:

    −h(g) + log det G  ≤  h*(uᵢ) − log det Zᵢ − m + tr(Zᵢ G) − uᵢᵀg.

If the mean of the linear parts is cancelled by the multipliers, which is Stein's identity on the
sample, the rest bounds the objective for every θ. The check proposes uᵢ and Zᵢ from one Newton
step, and a second pass over the rows tests the identity and adds up the bound.

A small residual proves nothing where the curvature is as small. So it is measured by Newton's
decrement, and there is no bound at all if the terms are too nearly dependent for that.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from cvxgrad.certificate import Certificate, Condition, Rule
from cvxgrad.convex.own_terms import OwnTerms
from cvxgrad.explanation import formula
from cvxgrad.gradient.correction import Correction
from cvxgrad.gradient.domain import MARGIN
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.evaluation.basis import Basis
from cvxgrad.gradient.overlap import nearly_dependent
from cvxgrad.gradient.problem import Point, Problem
from cvxgrad.gradient.references.base import Reference
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

CONVEXITY = formula("convexity", "M(θ) ⪰ floor · I")
WEIGHTS = Rule("weights", "θ in its terms' domains", r"\theta \in \Theta")
STATIONARITY = formula("stationarity", "∇ mean log p + multipliers = 0")
MULTIPLIERS = formula("dual feasibility", "Λ ⪰ 0")
SLACKNESS = formula("slackness", "tr(Λ (M(θ) − floor · I)) = 0")
STEIN = formula("Stein's identity", "mean[tr(Z Gₐ) − uᵀgₐ] + multipliers = 0")
RULES = (CONVEXITY, WEIGHTS, STATIONARITY, MULTIPLIERS, SLACKNESS, STEIN)

# Nothing curves along an overlap, so any slope there may gain much. Rounding leaves about 1e-13.
LEVEL_OVERLAP = 1e-11

TRUE_DENSITY = ", and a true density"
DEPENDENT = "which other terms cancel to more digits than double precision can resolve"
TRUST_NOTE = (
    "The proof rests on your own formulas and bounds on curvature for {}. They were tested at "
    "random points, which is evidence, not proof."
)


@np.errstate(over="ignore", invalid="ignore")  # A wild answer gets infinite residuals.
def check(problem: Problem, point: Point, tol: float) -> Certificate:
    """Judge `point`. The dual bound is infinite unless the dual point proves to be feasible."""
    theta, nonnegative = point.theta, problem.domain.nonnegative
    primal, gradient, curvature = problem.objective(theta)
    excess = gradient - problem.tilt(point.witnesses)

    if math.isfinite(primal) and np.isfinite(curvature).all():
        # A non-negative weight may be pushed down, but only if it is at 0.
        room = 1 / np.sqrt(np.maximum(curvature.diagonal(), 1.0))
        room = np.where(nonnegative & (excess < 0), np.minimum(theta, room), room)
        stationarity = STATIONARITY.at_worst(np.abs(excess * room), problem.potential.describe)
        correction = Correction(curvature, excess, problem, point)
        own = OwnTerms.at(theta, problem.forms, correction.moved.witnesses)
        dual, stein = _dual_bound(problem, correction, own.tilt)
    else:
        stationarity = STATIONARITY.measured(math.inf, "a row where G is not positive definite")
        own = OwnTerms.at(theta, problem.forms, point.witnesses)
        dual, stein = math.inf, STEIN.measured(math.inf)

    flattest, broken = problem.domain.violations(theta)
    convexity, weights = CONVEXITY.measured(*flattest), WEIGHTS.measured(*broken)
    multipliers, slackness = _domain_multipliers(problem, point)
    if math.isnan(dual) or max(stein.residual, multipliers.residual) > tol:
        dual = math.inf
    potential, floor = problem.potential, problem.domain.floor or MARGIN
    trusted = [s.name for s in potential.slots + potential.held if s.term.holds_users_code()]
    found = Certificate(
        (convexity, weights, stationarity, multipliers, slackness, stein),
        float(primal),
        float(dual),
        tol,
        Certificate.claim + TRUE_DENSITY * (convexity.residual < min(floor, MARGIN)),
        (TRUST_NOTE.format(listing(trusted)),) * bool(trusted),
    )
    return own.added_to(found)


def _dual_bound(problem: Problem, correction: Correction, tilt: Array) -> tuple[float, Condition]:
    """The dual objective at the corrected point, and how far Stein's identity is off there."""
    penalty, moved, describe = problem.penalty, correction.moved, problem.potential.describe
    if (weight := nearly_dependent(problem, moved.theta, correction)) is not None:
        return math.inf, STEIN.measured(math.inf, f"{describe(weight)}, {DEPENDENT}")
    sums = partial(_dual_sums, problem.likelihood.reference, moved.theta, correction.step)
    constant, linear = problem.mean(sums)
    end = moved.theta + correction.step
    left = linear - penalty.gradient(end) - tilt
    if (form := problem.domain.form) is not None:
        left -= form.tilt(moved.witnesses[0])
        constant += form.offset(moved.witnesses[0])

    # Cancelling what is left would move the bound by leftᵀθ, and each entry by at most `reach`.
    # Where terms overlap it cannot be cancelled: it is a penalty's slope, and may only be charged.
    overlapping = np.isin(np.arange(len(left)), correction.factor.dependent)
    charges = np.where(overlapping, np.abs(left * end), left * end)
    dual = constant + penalty.diagonal @ end**2 / 2 + charges.sum()
    decrement = correction.decrement(left)
    reach = decrement * np.sqrt(correction.matrix.diagonal()[: len(left)])
    feasible = correction.inside and (left + reach <= 0)[correction.held].all()
    residuals = np.where(correction.held, 0.0, np.abs(left) / correction.factor.units[: len(left)])
    feasible = feasible and (residuals[overlapping] <= LEVEL_OVERLAP).all()
    worst = STEIN.at_worst(residuals, describe)
    stein = STEIN.measured(max(decrement, worst.residual), worst.where)
    return (dual if feasible else math.inf), stein


def _dual_sums(
    reference: Reference, theta: Array, step: Array, basis: Basis, weights: Array
) -> tuple[float, Array]:
    """The constant and the linear part of Fenchel's bound, at ∇h and G⁻¹ moved by `step`."""
    g = basis.gradient(theta)
    A = stacked.inverse(basis.hessian(theta))
    u = reference.slope(g) + reference.curvature(g).times(basis.gradient(step, held=False))
    Z = A - stacked.sandwich(A, basis.hessian(step, held=False))
    bound = reference.conjugate(u) - stacked.log_det(stacked.cholesky(Z)) - basis.m
    if basis.offset is not None:
        bound += np.einsum("jkn,jkn->n", Z, basis.offset[1]) - (u * basis.offset[0]).sum(axis=0)
    return float(weights @ bound), basis.pull(u, Z, weights)


def _domain_multipliers(problem: Problem, point: Point) -> tuple[Condition, Condition]:
    form, theta = problem.domain.form, point.theta
    if form is None or form.lift is None or not point.witnesses[0].multipliers.any():
        return MULTIPLIERS.measured(0.0), SLACKNESS.measured(0.0)
    witness = replace(point.witnesses[0], auxiliaries=form.lift(theta))
    outside, slackness = form.residuals(theta, witness)
    return MULTIPLIERS.measured(outside), SLACKNESS.measured(slackness)
