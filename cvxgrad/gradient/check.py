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
from cvxgrad.convex.conic.form import NOTE, Witnessed
from cvxgrad.gradient.correction import Correction
from cvxgrad.gradient.domain import MARGIN
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.overlap import nearly_dependent
from cvxgrad.gradient.problem import Point, Problem
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

CONVEXITY = Rule("convexity", "M(θ) ⪰ floor · I", r"M(\theta) \succeq \mathrm{floor} \cdot I")
WEIGHTS = Rule("weights", "θ in its terms' domains", r"\theta \in \Theta")
STATIONARITY = Rule(
    "stationarity",
    "∇ mean log p + multipliers = 0",
    r"\nabla_\theta \operatorname{mean}_i \log p(x_i) + \text{multipliers} = 0",
)
MULTIPLIERS = Rule("dual feasibility", "Λ ⪰ 0", r"\Lambda \succeq 0")
SLACKNESS = Rule(
    "slackness",
    "tr(Λ (M(θ) − floor · I)) = 0",
    r"\operatorname{tr}\bigl(\Lambda (M(\theta) - \mathrm{floor} \cdot I)\bigr) = 0",
)
STEIN = Rule(
    "Stein's identity",
    "mean[tr(ZGₐ) − uᵀgₐ] + multipliers = 0",
    r"\operatorname{mean}_i [\operatorname{tr}(Z_i G_a(x_i)) - u_i^\top g_a(x_i)]"
    r" + \text{multipliers} = 0",
)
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
    theta, penalty, nonnegative = point.theta, problem.penalty, problem.domain.nonnegative
    witnessed = Witnessed(theta, problem.forms, point.witnesses)
    value, gradient, information = problem.means(theta)
    primal = value - penalty.value(theta) - witnessed.cost
    excess = gradient - penalty.gradient(theta) - witnessed.tilt
    curvature = information + np.diag(penalty.diagonal)

    stationarity = STATIONARITY.measured(math.inf, "a row where G is not positive definite")
    stein, dual = STEIN.measured(math.inf), math.inf
    if math.isfinite(value) and np.isfinite(curvature).all():
        # A non-negative weight may be pushed down, but only if it is at 0.
        room = 1 / np.sqrt(np.maximum(curvature.diagonal(), 1.0))
        room = np.where(nonnegative & (excess < 0), np.minimum(theta, room), room)
        stationarity = STATIONARITY.at_worst(np.abs(excess * room), problem.potential.describe)
        dual, stein = _dual_bound(problem, Correction(curvature, excess, witnessed, nonnegative))

    convexity, weights = _feasibility(problem, theta)
    multipliers, slackness = _domain_multipliers(problem, point)
    user = () if problem.user is None else problem.user.conditions(theta, point.witnesses[-1])
    if math.isnan(dual) or max(c.residual for c in (stein, multipliers, *user[1:3])) > tol:
        dual = math.inf
    potential, floor = problem.potential, problem.domain.floor or MARGIN
    trusted = [s.name for s in potential.slots + potential.held if s.term.holds_users_code()]
    return Certificate(
        (convexity, weights, stationarity, multipliers, slackness, stein, *user),
        float(primal),
        float(dual),
        tol,
        Certificate.claim + TRUE_DENSITY * (convexity.residual < min(floor, MARGIN)),
        (NOTE,) * bool(user) + (TRUST_NOTE.format(listing(trusted)),) * bool(trusted),
    )


def _dual_bound(problem: Problem, correction: Correction) -> tuple[float, Condition]:
    """The dual objective at the corrected point, and how far Stein's identity is off there."""
    penalty, moved, describe = problem.penalty, correction.moved, problem.potential.describe
    if (weight := nearly_dependent(problem, moved.theta, correction)) is not None:
        return math.inf, STEIN.measured(math.inf, f"{describe(weight)}, {DEPENDENT}")
    sums = partial(_dual_sums, problem.likelihood, moved.theta, correction.step)
    constant, linear = problem.sample.mean(sums, problem.potential.block_rows)
    end = moved.theta + correction.step
    left = linear - penalty.gradient(end) - moved.tilt

    # Cancelling what is left would move the bound by leftᵀθ, and each entry by at most `reach`.
    # Where terms overlap it cannot be cancelled: it is a penalty's slope, and may only be charged.
    overlapping = np.isin(np.arange(len(left)), correction.factor.dependent)
    charges = np.where(overlapping, np.abs(left * end), left * end)
    dual = constant + penalty.diagonal @ end**2 / 2 + moved.offset + charges.sum()
    decrement = correction.decrement(left)
    reach = decrement * np.sqrt(correction.matrix.diagonal()[: len(left)])
    feasible = correction.inside and (left + reach <= 0)[correction.held].all()
    residuals = np.where(correction.held, 0.0, np.abs(left) / correction.factor.units[: len(left)])
    feasible = feasible and (residuals[overlapping] <= LEVEL_OVERLAP).all()
    worst = STEIN.at_worst(residuals, describe)
    stein = STEIN.measured(max(decrement, worst.residual), worst.where)
    return (dual if feasible else math.inf), stein


def _dual_sums(
    likelihood: Likelihood, theta: Array, step: Array, block: Array, weights: Array
) -> tuple[float, Array]:
    """The constant and the linear part of Fenchel's bound, at ∇h and G⁻¹ moved by `step`."""
    basis, reference = likelihood.potential.basis(block), likelihood.reference
    g = basis.gradient(theta)
    A = stacked.inverse(basis.hessian(theta))
    u = reference.slope(g) + reference.curvature(g).times(basis.gradient(step, held=False))
    Z = A - stacked.sandwich(A, basis.hessian(step, held=False))
    bound = reference.conjugate(u) - stacked.log_det(stacked.cholesky(Z)) - basis.m
    if basis.offset is not None:
        bound += np.einsum("jkn,jkn->n", Z, basis.offset[1]) - (u * basis.offset[0]).sum(axis=0)
    return float(weights @ bound), basis.pull(u, Z, weights)


def _feasibility(problem: Problem, theta: Array) -> tuple[Condition, Condition]:
    domain = problem.domain
    convexity, weights = [(0.0, "")], [(0.0, "")]
    for each in domain.inequalities:
        where = "" if each.name == "convexity" else each.name
        (convexity if each.convexity else weights).append((each.violation(theta), where))
    weights += [(abs(a @ theta - b), name) for name, (a, b) in domain.sums.items()]
    negative = np.where(domain.nonnegative, -theta, 0.0)
    if negative.max(initial=0.0) > 0:
        weights.append((negative.max(), problem.potential.describe(int(negative.argmax()))))
    return CONVEXITY.measured(*max(convexity)), WEIGHTS.measured(*max(weights))


def _domain_multipliers(problem: Problem, point: Point) -> tuple[Condition, Condition]:
    form, theta = problem.domain.form, point.theta
    if form is None or form.lift is None or not point.witnesses[0].multipliers.any():
        return MULTIPLIERS.measured(0.0), SLACKNESS.measured(0.0)
    witness = replace(point.witnesses[0], auxiliaries=form.lift(theta))
    _, cone, balance, slackness = (c.residual for c in form.conditions(theta, witness))
    return MULTIPLIERS.measured(max(cone, balance)), SLACKNESS.measured(slackness)
