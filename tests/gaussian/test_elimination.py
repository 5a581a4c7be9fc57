"""The check's shortcuts for a sparse K, against dense linear algebra."""

import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.gaussian.elimination import invert_sparse


def sparse(p, degree, margin, seed=0):
    rng = np.random.default_rng(seed)
    A = np.triu(rng.normal(size=(p, p)) * (rng.random((p, p)) < degree / p), 1)
    A += A.T
    return A + (margin - np.linalg.eigvalsh(A)[0]) * np.eye(p)


@pytest.mark.parametrize("degree", [0, 1, 3])
def test_elimination_inverts(degree):
    W = (A := sparse(80, degree, 0.1)).copy()
    assert invert_sparse(W) == pytest.approx(np.linalg.slogdet(A).logabsdet, abs=1e-10)
    assert np.array_equal(W, W.T)
    np.testing.assert_allclose(W, np.linalg.inv(A), atol=1e-11)


@pytest.mark.parametrize(("degree", "margin"), [(2, -1e-6), (40, 0.1)])
def test_elimination_gives_up_on_indefinite_and_dense_matrices(degree, margin):
    assert np.isnan(invert_sparse(sparse(80, degree, margin)))


@pytest.mark.parametrize("error", [0.0, 1e-8, 1e-4, 1e-2])
def test_the_upper_bound_holds_near_a_sparse_optimum(error):
    K = sparse(80, 2, 0.5)
    sample, model = cg.Covariance(np.linalg.inv(K)), cg.GraphicalLasso(0.0)
    best = -np.linalg.slogdet(sample.correlation()).logabsdet - 80
    certificate = model.certify(sample, precision=K * (1 + error))
    assert best - 1e-12 <= certificate.dual <= best + 1e-10
    assert certificate.ok == (error < 1e-7)
    assert not model.certify(sample, precision=K - 0.6 * np.eye(80)).ok
