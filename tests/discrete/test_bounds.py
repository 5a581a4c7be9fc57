"""No feasible point that a second method finds may beat a certificate's dual bound."""

import contextlib

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_expit, logsumexp

import cvxgrad as cg


def objective(theta, rows, method, spins):
    """The mean log-likelihood, or log-pseudo-likelihood, by plain sums."""
    s, J = 2.0 * rows - 1, coupling(theta)
    if method == "pseudo":
        return log_expit(2 * s * (theta[:3] + s @ J)).sum(axis=1).mean()
    energies = [x @ theta[:3] + (x @ J * x).sum(axis=1) / 2 for x in (s, spins)]
    return energies[0].mean() - logsumexp(energies[1])


def coupling(theta):
    upper = np.zeros((3, 3))
    upper[np.triu_indices(3, k=1)] = theta[3:]
    return upper + upper.T


@pytest.mark.parametrize("seed", range(24))
def test_no_ising_model_beats_the_bound(truth, seed):
    """Few rows and tiny terms leave directions that are nearly flat, up to a distant cap."""
    rng = np.random.default_rng(seed)
    rows = np.vstack([truth.answers(rng.integers(2, 25), 3, seed=seed), [0, 0, 0], [1, 1, 1]])
    method, ferromagnetic = ("exact", "pseudo")[seed % 2], seed % 4 < 2
    alpha = 10 ** rng.uniform(-10, -1) if seed % 3 == 0 else 0.0
    reward, cap = (0, 50) if alpha else (10 ** rng.uniform(-13, -2), 10 ** rng.uniform(0, 6))
    model = cg.Ising(ferromagnetic, method=method, alpha=alpha)
    if not alpha:
        model = model.penalized(lambda p: -reward * p["coupling"][0, 1])
        model = model.subject_to(lambda p: [cp.abs(p["coupling"]) <= cap])

    def value(theta):
        extra = reward * theta[3] - alpha * np.abs(theta[3:]).sum()
        return objective(theta, rows, method, truth.spins(3)) + extra

    bounds = [(None, None)] * 3 + [(0 if ferromagnetic else -cap, cap)] * 3
    near = minimize(lambda theta: -value(theta), np.zeros(6), bounds=bounds, tol=1e-14).x
    far = np.where(np.arange(6) == 3, cap, near)
    certificates = []
    with contextlib.suppress(cg.NotCertifiedError, cg.NoMLEError):
        certificates.append(model.fit(rows).certificate)
    for theta in near, 0.9 * near, np.zeros(6):
        with contextlib.suppress(cg.NotCertifiedError):
            certificates.append(model.certify(rows, field=theta[:3], coupling=coupling(theta)))
    assert min(each.dual for each in certificates) >= max(value(near), value(far)) - 1e-9


@pytest.mark.parametrize("seed", range(10))
def test_no_table_beats_the_bound(truth, seed):
    """The rivals are a ferromagnet and the uniform table, which are MTP2."""
    rng = np.random.default_rng(seed)
    counts = cg.Counts(np.round(10 ** rng.uniform(0, 1 + seed, (2, 2, 2))))
    ridge, model = 10 ** rng.uniform(-12, -2) * (seed % 2), cg.DiscreteMTP2()
    if ridge:
        model = model.penalized(lambda p: ridge * cp.sum_squares(p["log_ratios"]))
    fit = model.fit(counts)
    rivals = [cg.Ising().fit(counts).probabilities, np.full((2, 2, 2), 1 / 8), fit.probabilities]
    values = [
        np.vdot(counts.table / counts.n, logs) - ridge * ((logs - logs[0, 0, 0]) ** 2).sum()
        for logs in np.log(rivals)
    ]
    duals = [model.certify(counts, probabilities=table).dual for table in rivals]
    assert min(fit.certificate.dual, *duals) >= max(values) - 1e-10


@pytest.mark.parametrize("method", ["exact", "pseudo"])
@pytest.mark.parametrize("reward", [3e-13, 5e-12, 1e-9])
def test_a_small_gradient_on_a_plateau_proves_nothing(method, reward):
    """The items always agree, so only the reward moves the objective, up to a distant cap."""
    model = cg.Ising(method=method).penalized(lambda p: -reward * p["coupling"][0, 1])
    model = model.subject_to(lambda p: [p["coupling"] <= 1e7])
    certificate = model.certify([[0, 0], [1, 1]], field=[0, 0], coupling=[[0, 20], [20, 0]])
    assert not certificate and certificate.dual >= certificate.primal + reward * 9e6
