import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxgrad as cg


class Quartic(cg.Term):
    domain = "nonnegative"

    def potential(self, x):
        return np.sum(x**4, axis=0) / 4

    def gradient(self, x):
        return x**3

    def hessian(self, x):
        return np.eye(len(x))[:, :, None] * 3 * x**2

    def curvature(self, m):
        return 0, np.inf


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
