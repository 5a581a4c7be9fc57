"""Fits are true densities for each ridge function and each domain, and bad terms are refused."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxgrad as cg

BUMP = cg.Profile(
    lambda t: (-t * np.exp(-t * t / 2), (t * t - 1) * np.exp(-t * t / 2)),
    lower=-1.0,
    upper=2 * np.exp(-1.5),
    value=lambda t: np.exp(-t * t / 2),
)
VECTORS, OFFSETS = [[1.0, 0.0], [0.6, 0.8], [-0.6, 0.8]], [0.5, 0.0, -1.0]
FUNCTIONS = ["softplus", "logcosh", "hyperbola", "square", "arctan", "tanh", "sin", "cos"]


class Quartic(cg.Term):
    """A user's term: Σ xⱼ⁴/4."""

    domain = "nonnegative"

    def potential(self, x):
        return np.sum(x**4, axis=0) / 4

    def gradient(self, x):
        return x**3

    def hessian(self, x):
        return np.eye(len(x))[:, :, None] * 3 * x**2

    def curvature(self, m):
        return 0, np.inf


TERMS = {
    **{name: cg.Ridge(VECTORS, name, OFFSETS) for name in FUNCTIONS},
    "free softplus": cg.Ridge(VECTORS, "softplus", OFFSETS, domain="free"),
    "simplex": cg.Ridge(VECTORS, "logcosh", OFFSETS, domain="simplex"),
    "own function": cg.Ridge(VECTORS, BUMP, OFFSETS),
    "psd": cg.Quadratic(name="extra", domain="psd"),
    "fixed": cg.Fixed([cg.Curtain(0.5).at(1), cg.Ridge(VECTORS).at([1, 2, 0])]),
    "spline": cg.Spline(4),
    "own term": Quartic(),
}


@pytest.fixture(scope="module")
def banana():
    u, v = np.random.default_rng(0).standard_normal((2, 150))
    return np.column_stack([u, 0.4 * u**2 + 0.7 * v])


def mass(law, reach, points, m):
    """The integral by the trapezoid rule in asinh x, which is fine in the middle and goes far."""
    t = np.linspace(-np.arcsinh(reach), np.arcsinh(reach), points) + 1e-3
    grid = np.stack(np.meshgrid(*[t] * m), axis=-1).reshape(-1, m)
    return np.exp(law.logpdf(np.sinh(grid))) @ np.cosh(grid).prod(axis=1) * (t[1] - t[0]) ** m


@pytest.mark.parametrize("name", TERMS)
def test_a_fit_is_a_true_density(name, banana):
    fit = cg.GModel(cg.Quadratic() + cg.Linear() + TERMS[name]).fit(banana)
    rng = np.random.default_rng(1)
    far = rng.standard_normal((3000, 2)) * 10 ** rng.uniform(-1, 3, (3000, 1))
    assert np.linalg.eigvalsh(fit.distribution.jacobian(far) * fit.scale).min() > 0
    assert np.isfinite(fit.logpdf(far)).all()
    assert mass(fit, 2000, 500, 2) == pytest.approx(1, abs=2e-3)
    assert fit.loglik == pytest.approx(fit.logpdf(banana).sum())


def test_the_three_way_fit_on_the_boundary_has_mass_one(sei, eight_points):
    assert mass(sei.fit(eight_points), 14, 90, 3) == pytest.approx(1, abs=1e-4)


def test_terms_with_a_bounded_gradient_keep_their_tails():
    rows = np.random.default_rng(0).standard_cauchy((200, 1)).clip(-8, 8)
    atoms = cg.Ridge(np.full((9, 1), 3.0), offsets=np.linspace(-4, 4, 9))
    fit = cg.GModel(cg.Quadratic() + cg.Linear() + atoms).fit(cg.Table(rows, missing_values=[]))
    assert fit.params["quadratic"][0, 0] >= 0.01 - 1e-9
    assert mass(fit, 5000, 4000, 1) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(
    ("method", "wrong", "message"),
    [
        ("hessian", lambda self, x: np.eye(2)[:, :, None] * 2 * x**2, "derivative of gradient"),
        ("curvature", lambda self, m: (1, np.inf), "curvature bounds"),
        ("gradient", lambda self, x: x.T**3, "shape"),
    ],
)
def test_a_wrong_term_is_never_certified(method, wrong, message, banana):
    term = type("Wrong", (Quartic,), {method: wrong})()
    with pytest.raises(cg.InputError, match=message):
        cg.GModel(cg.Quadratic() + term).fit(banana)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cg.ThreeWay("softplus"), "odd"),
        (lambda: cg.ThreeWay(np.arctan), "Profile"),
        (lambda: cg.Ridge([[1, np.nan]]), "finite"),
        (lambda: cg.Ridge([[1, 0]], offsets=[1, 2]), "offset"),
        (lambda: cg.Curtain(0), "positive"),
        (lambda: cg.Fixed(cg.Quadratic()), "values"),
        (lambda: cg.Quadratic().on("a", "a"), "different"),
        (lambda: cg.GModel(cg.Quadratic), "Expected terms"),
        (lambda: cg.GModel(cg.Quadratic(), floor=0), "floor"),
    ],
)
def test_bad_terms_are_refused(make, message):
    with pytest.raises(cg.InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (cg.Quadratic() + cg.ThreeWay(), "needs 3 columns"),
        (cg.Quadratic() + cg.Quadratic(), "name="),
        (cg.Quadratic().on(0) + cg.Linear(), "no curved term is on 1"),
        (cg.Quadratic().on("height"), "no column 'height'"),
        (cg.Ridge(VECTORS), "Add Quadratic"),
        (cg.Quadratic() + Quartic(domain="free"), "unbounded"),
        (cg.Quadratic() + cg.Linear(domain="psd"), "symmetric matrix"),
    ],
)
def test_terms_that_do_not_suit_the_data_are_refused(terms, message, banana):
    with pytest.raises(cg.InputError, match=message):
        cg.GModel(terms).fit(banana)


def test_the_certificate_says_which_formulas_it_takes_on_trust(banana):
    (note,) = cg.GModel(cg.Quadratic() + Quartic()).fit(banana).certificate.notes
    assert "'quartic'" in note
    assert not cg.GModel(cg.Quadratic()).fit(banana).certificate.notes


def test_a_flat_potential_is_no_true_density_however_low_the_floor(banana):
    model = cg.GModel(cg.Quadratic() + Quartic(), floor=1e-9)
    assert "density" not in model.certify(banana, quadratic=-1e-8 * np.eye(2), quartic=1).claim


def test_a_right_term_passes():
    assert "passed on 3 columns" in str(cg.check_term(Quartic()))
    assert cg.check_term(cg.Curtain()).m == 2


@pytest.mark.parametrize(
    ("method", "wrong", "message"),
    [
        ("potential", lambda self, x: np.sum(x**4, axis=0) / 3, "derivative of potential"),
        ("hessian", lambda self, x: 1.001 * Quartic.hessian(self, x), "derivative of gradient"),
        ("gradient", lambda self, x: x.T**3, "rows last"),
        ("gradient", lambda self, x: np.exp(x), "not finite"),
        ("curvature", lambda self, m: (0.1, np.inf), "curvature bounds"),
        ("curvature", lambda self, m: (0, 1e4), "curvature bounds"),
        ("bound", lambda self, m: cg.Radial(1, power=2).bound(m), "bound stays below"),
    ],
)
def test_each_fault_is_named(method, wrong, message):
    with pytest.raises(cg.InputError, match=message):
        cg.check_term(type("Faulty", (Quartic,), {method: wrong})())


@given(st.lists(st.integers(0, 20), min_size=2, max_size=60), st.integers(1, 10))
def test_spline_knots_are_distinct_values_of_the_data(values, knots):
    (places,) = cg.Spline(knots).adapt(np.array([values], dtype=float)).places
    assert len(places) == min(knots, len(set(values)))
    assert set(places) <= set(values)
    assert np.all(np.diff(places) >= 1)


def test_the_weights_of_a_spline_are_its_slopes_at_the_knots():
    law = cg.GModel(cg.Spline(places=[[-1, 0, 2]])).distribution(spline=[3, 1, 2])
    slopes = law.jacobian([[-9], [-1], [0], [1], [2], [9]]).ravel()
    np.testing.assert_allclose(slopes, [3, 3, 1, 1.5, 2, 2])
    np.testing.assert_allclose(law.transform([[-1], [0], [2]]).ravel(), [-2, 0, 3])


@pytest.mark.parametrize(
    "make",
    [
        lambda: cg.Spline(0),
        lambda: cg.Spline(places=[[1, 0]]),
        lambda: cg.Radial(scales=-1),
        lambda: cg.Radial(power=0.5),
        lambda: cg.Radial(centers=[1, 2]).shape(3),
        lambda: cg.LogSumExp([1, 2]),
        lambda: cg.LogSumExp(offsets=[1, 2]).shape(3),
        lambda: cg.check_term(cg.Quadratic() + cg.Linear()),
    ],
)
def test_bad_arguments_are_refused(make):
    with pytest.raises(cg.InputError):
        make()
