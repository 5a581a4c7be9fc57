"""The optimality conditions of a g-model, recomputed from the rows and the weights alone.

For any uᵢ and Zᵢ ≻ 0, Fenchel's inequality bounds each row's log-density by a linear function of θ:

    −h(g) + log det G  ≤  h*(uᵢ) − log det Zᵢ − m + tr(Zᵢ G) − uᵢᵀg.

If the mean of the linear parts is cancelled by the multipliers, which is Stein's identity on the
sample, the rest bounds the objective for every θ. The check proposes uᵢ and Zᵢ from one Newton
step, and a second pass over the rows tests the identity and adds up the bound.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cvxgrad.certificate import Certificate, Condition, Rule
from cvxgrad.convex.conic.form import NOTE, Witnessed
from cvxgrad.convex.solver.quadratic import bounded_step, root_step
from cvxgrad.errors import NotCertifiedError
from cvxgrad.gradient.domain import MARGIN
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.problem import Point, Problem
from cvxgrad.gradient.root import is_affordable, row_root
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

# A dual point is corrected until its residual moves the bound by under this share of `tol`.
NEGLIGIBLE, MAX_PROPOSALS = 0.1, 5

TRUE_DENSITY = ", and a true density"
TRUST_NOTE = (
    "The proof rests on your own formulas and bounds on curvature for {}. They were tested at "
    "random points, which is evidence, not proof."
)


@dataclass(frozen=True, eq=False)
class Findings:
    """A certificate, and what was found on the way; `signs` are the multipliers of θ ≥ 0."""

    certificate: Certificate
    mean_logpdf: float
    information: Array
    signs: Array


@np.errstate(over="ignore", invalid="ignore")  # A wild answer gets infinite residuals.
def check(problem: Problem, point: Point, tol: float) -> Findings:
    """Judge `point`. The dual bound is infinite unless the dual point proves to be feasible."""
    theta, penalty, nonnegative = point.theta, problem.penalty, problem.domain.nonnegative
    witnessed = Witnessed(theta, problem.forms, point.witnesses)
    value, gradient, information = problem.means(theta)
    primal = value - penalty.value(theta) - witnessed.cost
    tilt = witnessed.tilt
    excess = gradient - penalty.gradient(theta) - tilt
    curvature = information + np.diag(penalty.diagonal)
    units = np.sqrt(np.maximum(curvature.diagonal(), 1.0))

    stationarity = STATIONARITY.measured(math.inf, "a row where G is not positive definite")
    stein, dual = STEIN.measured(math.inf), math.inf
    if math.isfinite(value):
        # A non-negative weight may be pushed down, but only if it is at 0.
        room = np.where(nonnegative & (excess < 0), np.minimum(theta, 1 / units), 1 / units)
        stationarity = _worst(STATIONARITY, problem, excess * room)
        dual, left = _refined_bound(problem, theta, curvature, excess, tilt, tol)
        dual += witnessed.offset
        left = left / units
        stein = _worst(STEIN, problem, np.where(nonnegative, np.maximum(left, 0.0), left))

    convexity, weights = _feasibility(problem, theta)
    multipliers, slackness = _domain_multipliers(problem, point)
    user = () if problem.user is None else problem.user.conditions(theta, point.witnesses[-1])
    if math.isnan(dual) or max(c.residual for c in (stein, multipliers, *user[1:3])) > tol:
        dual = math.inf
    potential, floor = problem.potential, problem.domain.floor or MARGIN
    trusted = [s.name for s in potential.slots + potential.held if s.term.holds_users_code()]
    certificate = Certificate(
        (convexity, weights, stationarity, multipliers, slackness, stein, *user),
        float(primal),
        float(dual),
        tol,
        Certificate.claim + TRUE_DENSITY * (convexity.residual < min(floor, MARGIN)),
        (NOTE,) * bool(user) + (TRUST_NOTE.format(listing(trusted)),) * bool(trusted),
    )
    signs = np.maximum(-excess, 0.0) * (nonnegative & (theta <= 0))
    return Findings(certificate, value, information, signs)


def _refined_bound(
    problem: Problem, theta: Array, curvature: Array, excess: Array, tilt: Array, tol: float
) -> tuple[float, Array]:
    """The dual bound, and what is left of Stein's identity there.

    A nearly singular curvature gives an inexact step, and large weights magnify what that leaves.
    The step is then corrected by its residual. Fenchel's bound holds whatever the step is.
    """
    step, left, root = np.zeros(len(theta)), excess, None
    for proposal in range(MAX_PROPOSALS):
        if proposal == 1 and is_affordable(problem):
            root = row_root(problem, theta)
        solve = partial(bounded_step, curvature) if root is None else partial(root_step, root)
        with suppress(NotCertifiedError):  # Rounding can leave the curvature far from definite.
            step = step + solve(left, theta + step, problem.domain.nonnegative)
        dual, linear = _dual_bound(problem, theta, step)
        left = linear - tilt
        if not math.isfinite(dual) or abs(left @ (theta + step)) <= NEGLIGIBLE * tol:
            break
    return dual, left


def _dual_bound(problem: Problem, theta: Array, step: Array) -> tuple[float, Array]:
    """c and v such that the mean log-density, less the smooth penalty, is below c + vᵀθ always."""
    sums = partial(_dual_sums, problem.likelihood, theta, step)
    constant, linear = problem.sample.mean(sums, problem.potential.block_rows)
    penalty, anchor = problem.penalty, theta + step
    return constant + penalty.diagonal @ anchor**2 / 2, linear - penalty.gradient(anchor)


def _dual_sums(
    likelihood: Likelihood, theta: Array, step: Array, block: Array, weights: Array
) -> tuple[float, Array]:
    """The constant and the linear part of Fenchel's bound, at ∇h and G⁻¹ moved by `step`."""
    basis, reference = likelihood.potential.basis(block), likelihood.reference
    g = basis.gradient(theta)
    A = stacked.gram(stacked.inverse_factor(stacked.cholesky(basis.hessian(theta))))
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


def _worst(rule: Rule, problem: Problem, residuals: Array) -> Condition:
    return rule.at_worst(np.abs(residuals), problem.potential.describe)
