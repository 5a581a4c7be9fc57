"""The certificate and the CVXPY programs, shown right answers and wrong ones."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxgrad as cg


def failed(certificate):
    return {condition.name for condition in certificate.failures}


@pytest.fixture(scope="module")
def cases(sei, triplet, eight_points):
    """Models with rows and fits: inside the domain, on its boundary, and with all the options."""
    stated = sei.subject_to(lambda p: [p["quadratic"][0, 1] == 0, p["quadratic"][2, 2] <= 1])
    atoms = cg.Ridge(np.vstack([np.eye(3), -np.eye(3)]), offsets=1)
    held = cg.GModel(cg.Quadratic().at(0.5 * np.eye(3)) + cg.Linear() + atoms)
    models = {
        "inside": (sei, triplet[:20]),
        "boundary": (sei, eight_points),
        "user": (stated.penalized(lambda p: 0.05 * cp.abs(p["three_way"])), triplet[:20]),
        "held": (held.penalized(cg.RidgePenalty(0.01, "ridge")), triplet[:20]),
    }
    return {name: (model, rows, model.fit(rows)) for name, (model, rows) in models.items()}


CASES = ["inside", "boundary", "user", "held"]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("side", ["primal", "dual"])
def test_either_program_gives_the_native_fit(cases, name, side):
    model, rows, fit = cases[name]
    problem = getattr(model, side)(rows)
    assert problem.is_dcp()
    assert problem.solve("CLARABEL") == pytest.approx(fit.objective, abs=1e-6)
    read = model.from_solution(problem, rows, tol=1e-3)
    assert read.certificate.ok
    assert read.distribution.theta == pytest.approx(fit.distribution.theta, abs=1e-3)
    if side == "primal":
        duals = {c.label: c.dual_value for c in problem.constraints}
        for label, multiplier in fit.multipliers.items():
            assert duals[label] == pytest.approx(multiplier, abs=1e-3)


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
@pytest.mark.parametrize("name", ["boundary", "user"])
def test_a_conic_solvers_answer_is_polished(cases, name, solver):
    model, rows, fit = cases[name]
    polished = model.fit(rows, solver=solver)
    assert polished.distribution.theta == pytest.approx(fit.distribution.theta, abs=1e-7)
    assert polished.solver_stats.solver == solver
    assert polished.solver_stats.gap_before_polish is not None


@pytest.mark.parametrize("name", CASES)
def test_the_optimum_passes_and_each_nudge_fails(cases, name):
    model, rows, fit = cases[name]
    layout, theta = fit.distribution.layout, fit.distribution.theta
    assert model.certify(rows, **fit.params).ok
    for nudge in 1e-4 * np.vstack([np.eye(len(theta)), -np.eye(len(theta))]):
        assert not model.certify(rows, **layout.unpack(theta + nudge)).ok


@given(st.sampled_from(CASES), st.integers(0, 10**6), st.floats(-4, -0.5))
def test_the_dual_bound_is_true_at_any_answer(cases, name, seed, size):
    model, rows, fit = cases[name]
    theta = fit.distribution.theta
    theta = theta + 10**size * np.random.default_rng(seed).standard_normal(len(theta))
    certificate = model.certify(rows, **fit.distribution.layout.unpack(theta))
    assert certificate.dual >= fit.objective - 1e-9


def test_the_gap_is_sharp_near_the_optimum(cases):
    model, rows, fit = cases["inside"]
    certificate = model.certify(rows, **{**fit.params, "three_way": fit.params["three_way"] + 0.01})
    assert certificate.gap == pytest.approx(fit.objective - certificate.primal, rel=0.01)


def test_a_potential_that_is_convex_only_at_the_data_fails(sei, eight_points):
    certificate = sei.certify(eight_points, quadratic=1.2 * np.eye(3), three_way=0.6)
    assert certificate.primal > sei.fit(eight_points).objective
    assert "convexity" in failed(certificate)


def test_an_answer_with_no_likelihood_fails_without_a_warning(sei, triplet):
    certificate = sei.certify(triplet, quadratic=-np.eye(3), three_way=0)
    assert (certificate.primal, certificate.gap) == (-np.inf, np.inf)


def test_a_runaway_answer_to_an_unbounded_problem_fails(triplet):
    """The gradient is as small as one likes along the way to infinity."""
    axes = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    for size in (1e4, 1e8):
        K = axes @ np.diag([2**-0.5, size]) @ axes
        assert not cg.GModel(cg.Quadratic()).certify(triplet[:, [0, 0]], quadratic=K).ok


def test_a_broken_user_constraint_is_named(cases):
    model, rows, _ = cases["user"]
    assert "user feasibility" in failed(model.certify(rows, **cases["inside"][2].params))


def test_an_unfinished_fit_raises_with_the_attempt(sei, triplet):
    with pytest.raises(cg.NotCertifiedError, match="stationarity") as error:
        sei.fit(triplet, solver_options={"max_iter": 1})
    assert error.value.fit.objective < sei.fit(triplet).objective


def test_explain_shows_the_rules_that_are_checked(cases):
    for model, _, fit in cases.values():
        explanation = model.explain()
        shown = [(rule.name, rule.formula) for rule in explanation.conditions]
        checked = [(row.name, row.formula) for row in fit.certificate.conditions]
        assert shown == checked
        assert explanation.latex().count("{") == explanation.latex().count("}")


def test_a_program_for_too_many_rows_is_refused(sei):
    with pytest.raises(cg.InputError, match="at most 20000 rows"):
        sei.primal(np.random.default_rng(0).standard_normal((20_001, 3)))


@pytest.mark.parametrize("factor", [0.99, 1.01])
def test_correcting_the_dual_point_passes_no_wrong_answer(factor):
    a, b = np.random.default_rng(0).standard_normal((2, 40))
    rows = np.column_stack([a, a + 3e-6 * b])
    model = cg.GModel(cg.Quadratic() + cg.Ridge(np.eye(2)[[0, 1, 1]], "linear"), cg.Hyperbolic())
    fit = model.fit(rows)
    wrong = model.certify(rows, **{**fit.params, "quadratic": factor * fit.params["quadratic"]})
    assert "duality gap" in failed(wrong)
    assert wrong.dual >= fit.objective - 1e-6
