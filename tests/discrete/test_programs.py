"""Every convex model's primal, dual, native solver and check agree with each other."""

import cvxpy as cp
import numpy as np
import pytest

import cvxgrad as cg

PLAIN = {
    "ferromagnetic": cg.Ising(),
    "free": cg.Ising(ferromagnetic=False),
    "signed graph": cg.Ising(graph=[(0, 1), (1, 4), (2, 4), (2, 3)], signs=[1, 1, -1, 1, -1]),
    "no edges": cg.Ising(graph=[]),
    "pseudo": cg.Ising(method="pseudo"),
    "signed pseudo": cg.Ising(method="pseudo", signs={4: -1}),
    "lasso": cg.Ising(ferromagnetic=False, alpha=0.12),
    "pseudo lasso": cg.Ising(ferromagnetic=False, method="pseudo", alpha=0.3),
    "signed lasso": cg.Ising(signs={4: -1}, alpha=0.15),
    "table": cg.DiscreteMTP2(),
}


def last(p):
    return p[list(p)[-1]]


def extended(model):
    penalized = model.penalized(lambda p: 0.002 * cp.sum(cp.abs(last(p))))
    return penalized.subject_to(lambda p: [(cp.abs(last(p)) <= 0.2).set_label("cap")])


MODELS = PLAIN | {
    f"extended {name}": extended(PLAIN[name])
    for name in ("signed graph", "pseudo", "lasso", "table")
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@every_model
def test_both_programs_reach_the_native_fit(items, model):
    fit = model.fit(items)
    for problem in model.primal(items), model.dual(items):
        assert problem.solve(solver="CLARABEL") == pytest.approx(fit.objective, abs=1e-6)
        theirs = model.from_solution(problem, items)
        assert last(theirs.params) == pytest.approx(last(fit.params), abs=2e-3)
        assert theirs.certificate.gap < 1e-5


@every_model
def test_a_rough_solver_is_polished(items, model):
    fit, native = model.fit(items, solver="SCS"), model.fit(items)
    assert last(fit.params) == pytest.approx(last(native.params), abs=1e-6)
    assert (fit.solver_stats.solver, fit.df) == ("SCS", native.df)


@every_model
def test_the_check_takes_the_optimum_and_nothing_near_it(items, model):
    fit = model.fit(items)
    assert model.certify(items, **fit.params)
    for name, value in fit.params.items():
        wrong = model.certify(items, **{**fit.params, name: 0.99 * value + 1e-4})
        assert not wrong
        assert not wrong.dual < fit.objective - 1e-7


@every_model
def test_explain_lists_what_the_certificate_measures(items, model):
    measured = [(each.name, each.formula) for each in model.fit(items).certificate.conditions]
    assert [(rule.name, rule.formula) for rule in model.explain().conditions] == measured


def failures(certificate):
    return {condition.name: condition.where for condition in certificate.failures}


def test_the_optimum_of_another_ising_model_fails_in_the_right_place(items):
    free, chain = cg.Ising(ferromagnetic=False).fit(items), cg.Ising(graph=[(0, 1)]).fit(items)
    assert "4" in failures(cg.Ising().certify(items, **free.params))["primal feasibility"]
    assert "primal feasibility" in failures(
        chain.model.certify(items, **cg.Ising().fit(items).params)
    )
    assert set(failures(cg.Ising().certify(items, **chain.params))) == {
        "dual feasibility",
        "duality gap",
    }


def test_a_table_is_certified_from_its_probabilities(items):
    model = cg.DiscreteMTP2()
    best, sample = model.fit(items).probabilities, cg.Counts.from_rows(items).table / len(items)
    assert model.certify(items, probabilities=best)
    assert "total mass" in failures(model.certify(items, probabilities=2 * best))
    assert "primal feasibility" in failures(model.certify(items, probabilities=sample))
    ising = cg.Ising().fit(items)
    gap = model.certify(items, probabilities=ising.probabilities).gap
    assert gap == pytest.approx(model.fit(items).objective - ising.objective)


def test_a_users_multiplier_is_the_price_of_the_constraint(items):
    def capped(cap):
        return cg.Ising().subject_to(lambda p: [p["coupling"][0, 1] <= cap]).fit(items)

    slope = (capped(0.0501).objective - capped(0.0499).objective) / 0.0002
    assert capped(0.05).multipliers["constraint_0"] == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize("model", [cg.Ising(), cg.DiscreteMTP2()])
def test_a_solver_cut_short_raises(items, model):
    with pytest.raises(cg.NotCertifiedError):
        model.fit(items, solver_options={"max_iter": 1})


def test_a_warm_start_saves_steps(items):
    fit = cg.Ising().fit(items)
    assert cg.Ising().fit(items, start=fit).solver_stats.iterations == 1


def test_a_program_of_other_data_is_refused(items):
    problem = cg.Ising().primal(items[:, :3])
    problem.solve(solver="CLARABEL")
    with pytest.raises(cg.InputError, match="not this model's"):
        cg.Ising().from_solution(problem, items)


def test_a_single_item():
    for model in cg.Ising(), cg.Ising(method="pseudo"), cg.DiscreteMTP2():
        entropy = (np.log(1 / 4) + 3 * np.log(3 / 4)) / 4
        assert model.fit([[0], [1], [1], [1]], solver="CLARABEL").objective == pytest.approx(
            entropy
        )


@pytest.mark.parametrize("model", [cg.Ising(), cg.Ising(alpha=0.01), cg.DiscreteMTP2()])
def test_a_users_variable_is_among_the_parameters(items, model):
    top = cp.Variable(name="top")
    model = model.subject_to(lambda p: [last(p) <= top]).penalized(lambda p: 0.01 * top)
    fit = model.fit(items)
    own = fit.params["log_ratios" if "log_ratios" in fit.params else "coupling"]
    assert fit.params["top"] == pytest.approx(own.max(), abs=1e-6)
    assert model.certify(items, **fit.params) and "top" in str(fit.model.explain())


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("atom", [cp.square, cp.abs, cp.sum_squares, cp.exp])
@pytest.mark.parametrize("model", [cg.Ising(), cg.DiscreteMTP2()])
def test_a_constraint_holds_as_written_in_any_units(items, model, atom, unit):
    free = last(model.fit(items).params)
    at = np.unravel_index(free.argmax(), free.shape)
    half = free[at] / 2

    def written(x):
        return unit * atom(x) if atom is cp.exp else atom(unit * x)

    fit = model.subject_to(lambda p: [written(last(p)[at]) <= written(half).value]).fit(items)
    assert last(fit.params)[at] == pytest.approx(half, rel=1e-6)
