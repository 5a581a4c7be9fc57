"""The one test that each term passes: derivatives, convexity, total mass, and both solvers."""

import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.gradient.terms.profiles import PROFILES

FAN = np.array([[1.0, 0], [0.6, 0.8], [-0.8, 0.6]])
BENT = cg.Quadratic().at(np.eye(2)) + cg.Ridge(FAN, "sin").at([0.2, -0.2, 0.1])

# name → a term, its number of columns, and a parameter for it.
CASES = {
    "quadratic": (cg.Quadratic(), 2, [[0.5, 0.2], [0.2, 0.3]]),
    "linear": (cg.Linear(), 2, [0.5, -0.3]),
    "softplus": (cg.Ridge(FAN, offsets=[0, 1, -1]), 2, [0.5, 1, 0.3]),
    "tanh": (cg.Ridge(FAN, "tanh"), 2, [0.3, -0.3, 0.2]),
    "free softplus": (cg.Ridge(FAN, domain="free"), 2, [1, -0.5, 0.3]),
    "simplex": (cg.Ridge(FAN, "logcosh", domain="simplex"), 2, [0.5, 0.2, 0.3]),
    "psd": (cg.Quadratic(domain="psd"), 2, [[0.5, 0.2], [0.2, 0.3]]),
    "three-way": (cg.ThreeWay(), 3, 0.3),
    "three-way of sines": (cg.ThreeWay("sin"), 3, -0.2),
    "curtain": (cg.Curtain(t=0.5), 2, 0.5),
    "fixed": (cg.Fixed(BENT), 2, 0.5),
    "spline": (cg.Spline(places=[[-1, 0, 0.5], [-1, 1]]), 2, [0.1, 1, 0, 0.8, 0.2]),
    "heavy radial": (cg.Radial(scales=[0.7, 2]), 2, [1, 0.3]),
    "light radial": (cg.Radial(1.5, power=4, centers=[[0.5, 0], [0, -1]]), 2, [0.2, 0.1]),
    "soft maximum": (cg.LogSumExp(), 2, 1.5),
    "two soft maxima": (cg.LogSumExp([FAN, -FAN], [0, 0.5, 1]), 2, [1, 0.5]),
}
every_term = pytest.mark.parametrize(("term", "m", "value"), CASES.values(), ids=CASES)


def model_of(term, m):
    return cg.GModel(cg.Quadratic(name="base").at(np.eye(m)) + term)


def law_of(term, m, value):
    return model_of(term, m).distribution(m, **{term.label: value})


def test_no_term_is_left_out():
    public = {getattr(cg, name) for name in cg.__all__}
    terms = {each for each in public if isinstance(each, type) and issubclass(each, cg.Term)}
    assert terms - {cg.Term, cg.RidgeTerm} == {type(case[0]) for case in CASES.values()}


@every_term
def test_derivatives_and_bounds(term, m, value):
    assert len(cg.check_term(term, m).conditions) == 5


@pytest.mark.parametrize("term", [*(cg.Ridge(FAN, name) for name in PROFILES), cg.Curtain(0.001)])
def test_every_ridge_function_and_a_sharp_curtain(term):
    assert len(cg.check_term(term).conditions) == 5


@every_term
def test_the_map_is_monotone_and_the_sampler_inverts_it(term, m, value):
    law = law_of(term, m, value)
    a, b = 3 * np.random.default_rng(0).standard_normal((2, 500, m))
    assert np.all(np.vecdot(law.transform(a) - law.transform(b), a - b) > 0)
    np.testing.assert_allclose(law.transform(law.inverse_transform(a)), a, atol=1e-9)


@every_term
def test_total_mass_is_one(term, m, value):
    # The curtain's density jumps and the spline's has corners, so their sums converge slowly.
    step, error = (
        (0.25, 1e-6) if m == 3 else (0.05, 1e-3 if term.label in ("curtain", "spline") else 1e-6)
    )
    axes = [np.arange(-7.5, 7.5, step) + step * (j + 1) / (m + 2) for j in range(m)]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, m)
    mass = np.exp(law_of(term, m, value).logpdf(grid)).sum() * step**m
    assert mass == pytest.approx(1, abs=error)


@every_term
def test_the_native_fit_is_the_optimum_of_both_programs(term, m, value):
    rows, model = law_of(term, m, value).sample(15, rng=1), model_of(term, m)
    fit = model.fit(rows)
    for program in (model.primal, model.dual):
        assert program(rows).solve("CLARABEL") == pytest.approx(fit.objective, abs=1e-6)
