"""The shared Newton method and the check of a user's terms, against CVXPY on a log barrier."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxgrad as cg
from cvxgrad.certificate import Certificate
from cvxgrad.convex.conic.form import Witness, degrees_of_freedom
from cvxgrad.convex.conic.program import dual_terms
from cvxgrad.convex.extension import Extension, Parameters
from cvxgrad.convex.own_terms import OwnTerms
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.newton import MAX_STALLS, maximize, witnesses_at
from cvxgrad.convex.solver.quadratic import Quadratic, bounded_step, least_squares_step

# f(θ) = Σ log(1 + θ) − RATES·θ, whose conjugate is known in closed form.
RATES = np.array([0.5, 1.1, 2.0, 0.8])
START = np.zeros(4)


def expand(theta):
    if (theta <= -1).any():
        return Quadratic(-np.inf, theta, theta)
    value = np.log1p(theta).sum() - RATES @ theta
    return Quadratic(value, 1 / (1 + theta) - RATES, np.diag((1 + theta) ** -2.0))


def view(theta):
    return Parameters({"x": theta}, "abcd")


def matrix(x):
    return cp.bmat([[x[0], x[1], 0.2], [x[1], x[2] + 0.3, x[3]], [0.2, x[3], 1]])


CASES = {
    "equality": (lambda x: [x[0] == x[1] + 2], None, 3),
    "idle": (lambda x: [x <= 5], None, 4),
    "bounds": (lambda x: [x >= 0], None, 2),
    "lasso": (None, lambda x: 0.25 * cp.norm1(x) + 3, 2),
    "ridge": (None, lambda x: cp.sum_squares(x - 1), 4),
    "group": (None, lambda x: 0.6 * cp.norm2(x[[1, 3]]) + 0.1 * cp.norm2(x[[0, 2]]), 2),
    "ball": (lambda x: cp.norm2(x) <= 0.3, None, 3),
    "psd": (lambda x: [matrix(x) >> 0], None, 3),
    "exponential": (lambda x: [cp.log_sum_exp(x) <= 1], lambda x: cp.exp(x[0]), 3),
    "power": (lambda x: [cp.PowCone3D(x[0], x[3], x[1] + 1.5, 0.3)], None, 3),
    "wide power": (
        lambda x: [cp.PowConeND(x[:3] + 1, x[3] + 2, np.array([0.2, 0.3, 0.5]))],
        None,
        3,
    ),
    "huber": (lambda x: [cp.sum(x) == 1], lambda x: cp.sum(cp.huber(x, 0.1)), 3),
}


def extension(case):
    constraints, penalty, _ = CASES[case]
    return Extension(
        (lambda p: constraints(p["x"]),) if constraints else (),
        (lambda p: penalty(p["x"]),) if penalty else (),
    )


def certificate(own):
    """That of f − r, from the conjugate of f at the tilt."""
    rates = RATES + own.tilt
    bound = np.sum(rates - 1 - np.log(rates)) if (rates > 0).all() else np.inf
    return own.added_to(Certificate((), expand(own.theta).value, bound))


@pytest.mark.parametrize("case", CASES)
def test_every_cone_agrees_with_cvxpy_and_closes_the_gap(case):
    x = cp.Variable(4)
    constraints, penalty = extension(case).express(view(x))
    truth = cp.Problem(cp.Maximize(cp.sum(cp.log1p(x)) - RATES @ x - penalty), constraints)
    truth.solve("CLARABEL")

    form = extension(case).compile(4, view)
    ascent = maximize(expand, START, Settings(), forms=[form])
    theta, (witness,) = ascent.theta, ascent.witnesses
    own = OwnTerms.at(theta, [form], [witness])
    found = certificate(own)
    primal = found.primal
    assert primal == pytest.approx(truth.value, abs=1e-7)
    assert found.dual == pytest.approx(primal, abs=1e-8)
    assert expand(theta).gradient == pytest.approx(own.tilt, abs=1e-8)
    assert max(c.residual for c in found.conditions) < 1e-8
    assert degrees_of_freedom(theta, [form], [witness]) == CASES[case][2]

    tilt, offset, cone = dual_terms(form)
    dual = cp.Problem(cp.Minimize(cp.sum(RATES + tilt - 1 - cp.log(RATES + tilt)) + offset), cone)
    assert dual.solve("CLARABEL") == pytest.approx(primal, abs=1e-6)


def test_the_lasso_has_the_closed_form_with_exact_zeros():
    form = extension("lasso").compile(4, view)
    theta = maximize(expand, START, Settings(), forms=[form]).theta
    assert theta == pytest.approx([1 / 0.75 - 1, 0, 1 / 1.75 - 1, 0], abs=1e-9)
    assert theta[1] == theta[3] == 0


def test_named_multipliers_have_the_closed_form():
    form = extension("bounds").compile(4, view)
    ascent = maximize(expand, START, Settings(), forms=[form])
    named = OwnTerms.at(ascent.theta, [form], ascent.witnesses).labelled
    assert named["constraint_0"] == pytest.approx(np.maximum(RATES - 1, 0), abs=1e-7)


def test_a_stranger_is_charged_the_penalty_at_its_own_point():
    form, theta = extension("lasso").compile(4, view), np.array([0.3, -0.2, 0.1, 0.5])
    own = OwnTerms.at(theta, [form], witnesses_at(theta, expand(theta), [form]))
    assert own.cost == pytest.approx(0.25 * 1.1 + 3)


def test_a_stranger_is_given_the_best_values_of_the_users_variables():
    top, theta = cp.Variable(name="top"), np.array([0.3, -0.2, 0.1, 0.5])
    form = Extension((lambda p: p["x"] <= top,), (lambda p: top,)).compile(4, view)
    own = OwnTerms.at(theta, [form], witnesses_at(theta, expand(theta), [form]))
    assert own.variables["top"] == pytest.approx(0.5)


@pytest.mark.parametrize("case", ["bounds", "ball", "psd", "exponential", "power"])
def test_the_check_rejects_wrong_points_and_multipliers(case):
    form = extension(case).compile(4, view)
    ascent = maximize(expand, START, Settings(), forms=[form])
    (witness,) = ascent.witnesses
    unconstrained = 1 / RATES - 1
    assert certificate(OwnTerms.at(unconstrained, [form], [witness])).conditions[0].residual > 1e-3
    best = certificate(OwnTerms.at(ascent.theta, [form], [witness])).primal
    for factor in (-1, 0, 0.5, 1.1):
        wrong = replace(witness, multipliers=factor * witness.multipliers)
        found = certificate(OwnTerms.at(ascent.theta, [form], [wrong]))
        assert not found and found.dual > best


def test_multipliers_that_leave_a_variable_unbalanced_prove_no_bound():
    form = Extension((), (lambda p: 1e-9 * (cp.Variable(name="u") + p["x"][0]),)).compile(4, view)
    witness = Witness(np.zeros(1), np.zeros(0), np.zeros(5))
    assert certificate(OwnTerms.at(START, [form], [witness])).dual == np.inf


def test_signs_are_exact_with_and_without_a_form():
    for forms in [], [extension("ridge").compile(4, lambda x: view(x + 1))]:
        theta = maximize(expand, START, Settings(), nonnegative=np.ones(4, bool), forms=forms).theta
        assert (theta > 0).tolist() == [True, False, False, True]
        assert theta[1] == theta[2] == 0


def test_contradictory_constraints_are_named():
    form = Extension((lambda p: [p["x"][0] >= 1, p["x"][0] <= 0],)).compile(4, view)
    with pytest.raises(cg.InputError, match="No parameters satisfy"):
        maximize(expand, START, Settings(), forms=[form])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (Extension((), (lambda p: cp.sqrt(p["x"][0]),)), r"penalty .*x.* is not convex"),
        (Extension((lambda p: [cp.square(p["x"][0]) >= 1],)), r"constraint .*x.* is not convex"),
        (Extension((lambda p: [p["x"][0] == cp.Variable(integer=True)],)), "continuous"),
        (Extension((), (lambda p: cp.abs(p["x"]),)), "cp.sum"),
        (Extension((), (lambda p: p["y"],)), "This model has 'x'"),
        (Extension((lambda p: [p["x"][p.index("e")] == 0],)), "no column 'e'"),
        (Extension((lambda p: [True],)), "CVXPY constraints"),
    ],
)
def test_bad_statements_are_named(bad, message):
    with pytest.raises(cg.InputError, match=message):
        bad.express(view(cp.Variable(4, name="x")))


@given(
    st.integers(0, 10_000), st.integers(1, 12), st.sampled_from([bounded_step, least_squares_step])
)
def test_bounded_steps_meet_the_optimality_conditions(seed, size, method):
    rng = np.random.default_rng(seed)
    B = rng.normal(size=(size + 2, size)) + rng.normal(size=(size + 2, 1))
    H, g, mask = B.T @ B, rng.normal(size=size), rng.random(size) < 0.7
    mask[0] = True
    x = np.maximum(rng.normal(size=size), 0)
    end = x + method(H, g, x, mask)
    slope = H @ (end - x) - g
    held = mask & (end == 0)
    assert (end[mask] >= 0).all()
    assert (slope[held] > -1e-9).all()
    assert slope[~held] == pytest.approx(0, abs=1e-9)


def test_steps_that_stop_improving_are_cut_off():
    """A curvature that is far too large makes each step gain as little as the last."""

    def sluggish(theta):
        return Quadratic(1e-3 * theta.sum(), np.full(4, 1e-3), np.eye(4))

    ascent = maximize(sluggish, START, Settings())
    assert not ascent.converged
    assert len(ascent.values) == MAX_STALLS + 1


def test_slow_steps_far_from_the_optimum_are_not_cut_off():
    """From 2⁻⁴⁰, Newton's method on log θ − θ only doubles θ, with a decrement of about 1."""

    def steep(theta):
        return Quadratic(np.log(theta[0]) - theta[0], 1 / theta - 1, np.diag(theta**-2.0))

    ascent = maximize(steep, np.array([2.0**-40]), Settings())
    assert ascent.converged
    assert ascent.theta == pytest.approx([1], abs=1e-9)


def test_steps_of_the_callers_own_reach_the_closed_form():
    def clipped_step(theta, local):
        return np.maximum(0.9 * local.gradient * (1 + theta) ** 2, -theta)

    ascent = maximize(expand, np.ones(4), Settings(), direction=clipped_step)
    assert ascent.converged
    assert ascent.theta == pytest.approx(np.maximum(1 / RATES - 1, 0), abs=1e-5)
