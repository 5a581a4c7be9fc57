import numpy as np
import pytest

import cvxgrad as cg


@pytest.fixture(scope="session")
def sei():
    return cg.GModel(cg.Quadratic() + cg.ThreeWay())


@pytest.fixture(scope="session")
def triplet(sei):
    """300 draws from the paper's decathlon potential, in units of their own."""
    rows = sei.distribution(**cg.datasets.decathlon_potential()).sample(300, rng=1)
    return rows * [1, 10, 0.1] + [5, -3, 0]


@pytest.fixture(scope="session")
def eight_points():
    """Rows whose three-way interaction is stronger than any convex potential of the model's."""
    corners = np.array([[1.0, 1, 1], [-1, 1, -1], [-1, -1, 1], [1, -1, -1]])
    return np.vstack([corners, 2 * corners])
