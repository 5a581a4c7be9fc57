import matplotlib.pyplot as plt
import numpy as np
import pytest

import cvxgrad as cg


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def carcass():
    return cg.MTP2().fit(cg.datasets.carcass())


@pytest.fixture(scope="session")
def rows():
    """Three correlated normal columns in different units."""
    z = np.random.default_rng(0).standard_normal((300, 3))
    return cg.Table((z + z[:, :1]) * [1, 10, 0.01] + [0, 50, 3], ("a", "b", "c"))


@pytest.fixture(scope="session")
def normal():
    return cg.GModel(cg.Quadratic() + cg.Linear())
