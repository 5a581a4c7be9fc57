import numpy as np
import pytest

from cvxgrad.inference.cones import Cone, cone_law

NONE = np.empty((0, 2))
COVARIANCE = np.array([[1e6, 600], [600, 1]])


def draws(smaller, larger, inflation=1.0):
    draw = cone_law(COVARIANCE, inflation * np.linalg.inv(COVARIANCE), smaller, larger)
    rng = np.random.default_rng(0)
    return np.array([draw(rng) for _ in range(3000)])


def test_subspaces_give_a_chi_square_that_grows_with_the_variance_of_the_score():
    point, line, plane = Cone(np.eye(2), NONE), Cone(np.eye(2)[:1], NONE), Cone(NONE, NONE)
    assert draws(point, plane).mean() == pytest.approx(2, abs=0.12)
    assert draws(line, plane, inflation=3).mean() == pytest.approx(3, abs=0.25)


def test_a_quadrant_gives_the_known_mixture():
    found = draws(Cone(np.eye(2), np.eye(2)), Cone(NONE, np.eye(2)))
    assert np.mean(found < 1e-9) == pytest.approx(np.arccos(0.6) / (2 * np.pi), abs=0.02)
