"""The CVXPY programs agree with the native solver, with and without a user's statements."""

import cvxpy as cp
import numpy as np
import pytest

import cvxgrad as cg

PATH = [("mechanics", "vectors"), ("vectors", "algebra"), ("algebra", "statistics")]
MODELS = [
    cg.MTP2(),
    cg.MTP2(alpha=0.1, graph=PATH, signs=[1, 1, -1, 1, -1]),
    cg.GraphicalModel(PATH),
    cg.GraphicalLasso(30.0, standardize=False),
    cg.BoundedGaussian(-0.3, 0.01),
]


def extend(model):
    def constraints(p):
        i, j = p.index("mechanics"), p.index("vectors")
        return [p["precision"][i, j] == 0, p["precision"][2, 2] <= 0.01]

    return model.subject_to(constraints).penalized(lambda p: 100 * cp.sum_squares(p["precision"]))


@pytest.mark.parametrize("model", MODELS + [extend(model) for model in MODELS])
def test_primal_dual_and_native_agree(grades, model):
    fit = model.fit(grades)
    for problem in (model.primal(grades), model.dual(grades)):
        assert problem.is_dcp()
        assert problem.solve(solver="CLARABEL") == pytest.approx(fit.objective, abs=1e-5)
        rough = model.from_solution(problem, grades)
        np.testing.assert_allclose(rough.partial_correlations, fit.partial_correlations, atol=2e-3)
    assert model.certify(grades, precision=fit.precision)
    assert not model.certify(grades, precision=fit.precision * 1.0001)


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
def test_a_solvers_answer_is_polished_to_exact_zeros(solver):
    carcass = cg.datasets.carcass()
    native, fit = cg.MTP2().fit(carcass), cg.MTP2().fit(carcass, solver=solver)
    assert fit.edges == native.edges and fit.solver_stats.solver == solver
    assert fit.certificate.gap <= max(fit.solver_stats.gap_before_polish, 1e-12)
    assert cg.MTP2().dual(carcass).solve(solver=solver) == pytest.approx(fit.objective, abs=1e-3)


def test_each_sides_multipliers_are_the_others_solution():
    carcass, off = cg.datasets.carcass(), ~np.eye(6, dtype=bool)
    fit, primal, dual = cg.MTP2().fit(carcass), cg.MTP2().primal(carcass), cg.MTP2().dual(carcass)
    primal.solve(solver="CLARABEL")
    dual.solve(solver="CLARABEL")
    multipliers = {c.label: c.dual_value for c in primal.constraints + dual.constraints}
    K = fit.params["scaled_precision"]
    np.testing.assert_allclose(
        multipliers["nonpositive"], fit.multipliers["bounds"][off], atol=1e-3
    )
    np.testing.assert_allclose(multipliers["lower"], -K[off], atol=1e-2)
    np.testing.assert_allclose(multipliers["variances"], K.diagonal(), atol=1e-2)


def test_statements_can_rebuild_a_ready_made_model(grades):
    off = ~np.eye(5, dtype=bool)
    by_hand = cg.MTP2().penalized(lambda p: 0.3 * cp.sum(cp.abs(p["scaled_precision"][off])))
    ours, theirs = by_hand.fit(grades), cg.MTP2(alpha=0.3).fit(grades)
    np.testing.assert_allclose(ours.precision, theirs.precision, rtol=1e-5)
    assert ours.df == theirs.df


def test_a_constraints_multiplier_is_cvxpys(grades):
    model = cg.MTP2().subject_to(lambda p: [(p["scaled_precision"][2, 2] <= 2).set_label("cap")])
    problem = model.primal(grades)
    problem.solve(solver="CLARABEL")
    expected = problem.constraints[-1].dual_value
    assert model.fit(grades).multipliers["cap"] == pytest.approx(expected, abs=1e-4)
    assert not model.certify(grades, precision=cg.MTP2().fit(grades).precision)


def test_statements_decide_whether_there_is_a_maximum(one_factor):
    twins = one_factor(20, 3)[:, [0, 1, 2, 2]]
    ridge = cg.MTP2().penalized(lambda p: 0.01 * cp.sum_squares(p["scaled_precision"]))
    assert ridge.fit(twins).certificate.ok
    with pytest.raises(cg.NoMLEError, match="2 and 3"):
        cg.MTP2().subject_to(lambda p: [p["precision"][0, 1] == 0]).fit(twins)
    with pytest.raises(cg.NoMLEError):
        cg.MTP2().penalized(lambda p: -2 * cp.trace(p["scaled_precision"])).fit(twins[:, :3])


@pytest.mark.parametrize(
    "impossible",
    [lambda p: [p["precision"][0, 1] >= 1], lambda p: [p["scaled_precision"][0, 0] <= -1]],
)
def test_impossible_constraints(grades, impossible):
    with pytest.raises(cg.InputError, match="all the constraints"):
        cg.MTP2().subject_to(impossible).fit(grades)


def test_a_problem_for_other_data_is_refused(grades):
    problem = cg.MTP2().primal(cg.datasets.carcass())
    problem.solve(solver="SCS")
    with pytest.raises(cg.InputError, match="not the model's"):
        cg.MTP2().from_solution(problem, grades)


def test_an_indefinite_answer_of_a_solver_is_polished(grades):
    model = cg.MTP2()
    fits = [model.fit(grades, solver="SCS", solver_options={"max_iters": k}) for k in range(2, 7)]
    assert all(fit.edges == model.fit(grades).edges for fit in fits)
    assert np.inf in [fit.solver_stats.gap_before_polish for fit in fits]


def test_an_interrupt_that_scs_catches_is_raised_again(grades, monkeypatch):
    import scs

    monkeypatch.setattr(
        scs, "solve", lambda *_, **__: {"info": {"status_val": scs.SIGINT, "status": "interrupted"}}
    )
    with pytest.raises(KeyboardInterrupt):
        cg.MTP2().fit(grades, solver="SCS")
