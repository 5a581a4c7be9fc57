import numpy as np
import pandas as pd
import pytest

import cvxgrad as cg


@pytest.fixture(scope="session")
def grades():
    return cg.datasets.math_grades()


@pytest.fixture(scope="session")
def read(shared):
    return lambda name: pd.read_csv(shared(name))


@pytest.fixture(scope="session")
def one_factor():
    def rows(n, p, loading=1.0, seed=0):
        rng = np.random.default_rng(seed)
        return loading * rng.normal(size=(n, 1)) + rng.normal(size=(n, p))

    return rows


@pytest.fixture(scope="session")
def assert_optimal():
    """The optimality conditions, written out again with numpy's inverse and none of our code."""

    def check(fit, rows, lower, upper, atol=1e-6):
        S, deviation = np.corrcoef(rows, rowvar=False), np.std(rows, axis=0)
        K = fit.precision * np.outer(deviation, deviation)
        excess, off = np.linalg.inv(K) - S, ~np.eye(len(S), dtype=bool)
        L, U = np.where(off, lower, 0.0), np.where(off, upper, 0.0)
        assert fit.certificate.ok and np.array_equal(fit.precision, fit.precision.T)
        assert np.linalg.eigvalsh(K)[0] > 0
        assert (excess >= L - atol).all() and (excess <= U + atol).all()
        np.testing.assert_allclose(excess[K < 0], L[K < 0], atol=atol)
        np.testing.assert_allclose(excess[K > 0], U[K > 0], atol=atol)

    return check
