import numpy as np
import pytest

from cvxgrad.likelihood.local import cone_law

NONE = np.empty((0, 2))


def draws(tested, smaller, larger, inflation=1.0):
    draw = cone_law(inflation * np.eye(2), tested, smaller, larger)
    rng = np.random.default_rng(0)
    return np.array([draw(rng) for _ in range(3000)])


def test_subspaces_give_a_chi_square_that_grows_with_the_variance_of_the_score():
    assert draws(np.eye(2), NONE, NONE).mean() == pytest.approx(2, abs=0.12)
    assert draws(np.eye(2)[:, :1], NONE, NONE, inflation=3).mean() == pytest.approx(3, abs=0.25)


def test_a_quadrant_gives_the_known_mixture():
    rows = np.linalg.cholesky([[1e6, 600], [600, 1]])  # Two estimates with a correlation of 0.6.
    found = draws(np.eye(2), rows, rows)
    assert np.mean(found < 1e-9) == pytest.approx(np.arccos(0.6) / (2 * np.pi), abs=0.02)
