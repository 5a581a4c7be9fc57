import cvxpy as cp
import numpy as np
import pytest
from scipy import stats

import cvxgrad as cg

LOG_CONCAVE = [cg.Normal(), cg.Logistic(), cg.HyperbolicSecant(), cg.Hyperbolic()]
MARGINS = [stats.norm, stats.logistic, stats.hypsecant, stats.genhyperbolic(1, 1, 0), stats.t(3)]


@pytest.mark.parametrize(
    ("reference", "law"), list(zip([*LOG_CONCAVE, cg.StudentT(3)], MARGINS, strict=True))
)
def test_one_dimension_against_scipy(reference, law):
    y = np.array([[-9, -1, 0.01, 2.5]])
    assert -reference.energy(y) == pytest.approx(law.logpdf(y[0]))
    assert reference.to_normal(y) == pytest.approx(stats.norm.ppf(law.cdf(y)), abs=1e-4)
    assert reference.from_normal(reference.to_normal(y)) == pytest.approx(y)


@pytest.mark.parametrize("reference", [*LOG_CONCAVE, cg.StudentT(3)], ids=repr)
def test_draws_follow_the_density(reference):
    z = reference.to_normal(reference.sample(5000, 3, np.random.default_rng(0)))
    assert stats.kstest((z**2).sum(axis=0), "chi2", args=(3,)).pvalue > 0.01
    assert stats.kstest(z[1], "norm").pvalue > 0.01


@pytest.mark.parametrize("reference", [cg.Hyperbolic(), cg.StudentT(30)], ids=repr)
def test_spherical_mass_in_three_dimensions(reference):
    r = np.linspace(0, 60, 6001)
    density = np.exp(-reference.energy(np.outer([1, 0, 0], r)))
    assert np.trapezoid(4 * np.pi * r**2 * density, r) == pytest.approx(1)


@pytest.mark.parametrize("reference", LOG_CONCAVE, ids=repr)
def test_fenchel_equality_and_the_cvxpy_forms(reference):
    y = 3 * np.random.default_rng(0).standard_normal((3, 20))
    u = reference.slope(y)
    assert reference.energy(y) + reference.conjugate(u) == pytest.approx((u * y).sum(axis=0))
    assert reference.energy_expression(cp.Constant(y)).value == pytest.approx(reference.energy(y))
    conjugate = reference.conjugate_expression(cp.Constant(u)).value
    assert conjugate == pytest.approx(reference.conjugate(u))


@pytest.mark.parametrize("reference", LOG_CONCAVE[1:], ids=repr)
def test_programs_agree_with_the_native_fit(reference, triplet):
    model, rows = cg.GModel(cg.Quadratic() + cg.Linear() + cg.ThreeWay(), reference), triplet[:12]
    fit = model.fit(rows)
    for program in (model.primal, model.dual):
        assert program(rows).solve("CLARABEL") == pytest.approx(fit.objective, abs=1e-6)


def test_logistic_fit_is_scipys_even_with_a_wild_outlier():
    rows = np.append(np.random.default_rng(0).logistic(3, 2, 500), 1e4)
    fit = cg.GModel(cg.Quadratic() + cg.Linear(), cg.Logistic()).fit(rows[:, None])
    theirs = stats.logistic.logpdf(rows, *stats.logistic.fit(rows, loc=3, scale=10)).sum()
    assert fit.loglik == pytest.approx(theirs, abs=1e-6)


def test_student_is_evaluated_but_not_fitted(triplet):
    model = cg.GModel(cg.Quadratic(), cg.StudentT(5))
    K = np.array([[2.0, 0.5, 0], [0.5, 1, 0], [0, 0, 1]])
    theirs = stats.multivariate_t(shape=np.linalg.inv(K @ K), df=5)
    assert model.distribution(quadratic=K).logpdf(triplet) == pytest.approx(theirs.logpdf(triplet))
    with pytest.raises(cg.InputError, match="not log-concave"):
        model.fit(triplet)
