"""Cone programs, solved to as many digits as Clarabel or the dense method can give."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from cvxgrad.convex.conic.cones import Cone
from cvxgrad.convex.solver import interior
from cvxgrad.convex.solver.choice import without_panics
from cvxgrad.convex.solver.problem import ConeProgram, Solution
from cvxgrad.convex.solver.quadratic import Factored, Quadratic
from cvxgrad.errors import NotCertifiedError
from cvxgrad.util.foreign import require_moderate

# Clarabel stops where it can get no further, and the check then judges its answer.
ACCURACY = 1e-13

# A smaller relative gap is the rounding of the objective.
SPENT = 1e-15

# An answer with larger residuals could fail a certificate, and is worth another try.
GOOD_ENOUGH = 1e-9

# From this many parameters on, the dense method is the quicker.
LARGE = 100

# A feasible answer with a smaller error outweighs Clarabel's claim that there is none.
CREDIBLE = 1e-5


def solve(program: ConeProgram) -> Solution:
    """The first good answer of the methods that take the program, or else the best."""
    methods: list[Callable[[ConeProgram], Solution]] = [_clarabel]
    if interior.takes(program):
        first = program.size >= LARGE or isinstance(program.local, Factored)
        methods.insert(0 if first else 1, interior.solve)
    found = []
    for method in methods:
        found.append(method(program))
        if found[-1].error < GOOD_ENOUGH:
            break
    best = min(found, key=lambda each: each.error)
    outside = program.violation(best.x)
    if best.error < CREDIBLE and outside < GOOD_ENOUGH:
        return best
    if outside > CREDIBLE:  # A badly scaled objective can hide that there is no feasible point.
        nearest = Quadratic(0.0, np.zeros(program.size), np.eye(program.size))
        found.append(_clarabel(replace(program, local=nearest, P=0 * program.P, q=0 * program.q)))
    return next((each for each in found if "Infeasible" in each.status), best)


def _clarabel(program: ConeProgram) -> Solution:
    H = sparse.csc_array(program.local.curvature)
    H.resize(program.P.shape)
    P = sparse.triu(H + program.P, format="csc")
    q, A, b = program.q - program.padded(program.local.gradient), program.A.tocsc(), program.b
    try:
        require_moderate(P.data, q, A.data, b)
        cones = list(map(_clarabel_cone, program.cones))
        solver = clarabel.DefaultSolver(P, q, A, b, cones, _settings())
        solver.set_termination_callback(_is_spent)
        with without_panics():
            solution = solver.solve()
    except NotCertifiedError:
        return program.unsolved
    x, y = np.array(solution.x), np.array(solution.z)
    status = str(solution.status).replace("CallbackTerminated", "AlmostSolved")
    return Solution(status, x, y, program.error(x, y))


def _is_spent(info: Any) -> bool:
    """Whether the gap is down to rounding. Going on, Clarabel may leave its cones and panic."""
    return bool(info.iterations and info.gap_rel < SPENT and info.res_primal < ACCURACY)


def _settings() -> Any:
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = ACCURACY
    settings.chordal_decomposition_enable = False  # It would only estimate the multipliers.
    settings.max_step_fraction = 0.9  # Shorter steps stay central, and end with more digits.
    settings.max_threads = 1  # By default it takes every core, in a worker process too.
    return settings


def _clarabel_cone(cone: Cone) -> Any:
    match cone.kind:
        case "zero":
            return clarabel.ZeroConeT(cone.size)
        case "nonnegative":
            return clarabel.NonnegativeConeT(cone.size)
        case "second_order":
            return clarabel.SecondOrderConeT(cone.size)
        case "psd":
            return clarabel.PSDTriangleConeT(math.isqrt(2 * cone.size))
        case "exponential":
            return clarabel.ExponentialConeT()
    if cone.size == 3:
        return clarabel.PowerConeT(cone.exponents[0])
    return clarabel.GenPowerConeT(list(cone.exponents), 1)
