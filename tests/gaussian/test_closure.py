"""The theorems of Uhler's talk, on random sparse MTP2 Gaussians."""

import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cvxgrad as cg

P = 5
seeds = st.integers(0, 10_000)


def law(K):
    return cg.Gaussian(tuple(range(len(K))), np.zeros(len(K)), K)


@st.composite
def fits(draw):
    """The MTP2 fit to a sparse M-matrix's own covariance, so the graph may be disconnected."""
    rng = np.random.default_rng(draw(seeds))
    weights = np.triu(rng.uniform(0.5, 2, (P, P)) * (rng.random((P, P)) < 0.4), 1)
    weights += weights.T
    K = np.diag(weights.sum(axis=1) + rng.uniform(0.2, 1, P)) - weights
    graph = np.argwhere(np.triu(weights))
    return cg.MTP2(graph=graph).fit(cg.Covariance(np.linalg.inv(K), mean=rng.normal(size=P)))


def subsets(columns):
    return [list(c) for k in range(len(columns) + 1) for c in itertools.combinations(columns, k)]


def others(*used):
    return [j for j in range(P) if j not in used]


def uncorrelated(fit, a, b, c):
    """Independence from the covariance alone, by its Schur complement."""
    W = fit.covariance
    rest = W - W[:, c] @ np.linalg.solve(W[np.ix_(c, c)], W[c])
    return np.abs(rest[np.ix_(a, b)]).max() < 1e-10


@given(fits(), st.permutations(range(P)), st.integers(1, P - 1))
def test_marginals_and_conditionals_are_mtp2(fit, order, size):
    kept, rest = order[:size], order[size:]
    W = fit.covariance
    marginal = fit.marginal(kept)
    assert marginal.covariance == pytest.approx(W[np.ix_(kept, kept)])
    conditional = fit.conditional(dict.fromkeys(rest, 1.5))
    row = np.full(P, 1.5)
    by_bayes = fit.logpdf(row) - fit.marginal(rest).logpdf(row[rest])
    assert conditional.logpdf([row[kept]]) == pytest.approx(by_bayes)
    for derived in (marginal, conditional):
        assert cg.check_mtp2(derived)
        assert cg.check_mtp2(cg.Covariance(derived.covariance))


@given(fits())
def test_the_density_meets_the_defining_inequality(fit):
    x, y = fit.sample(200, rng=0).reshape(2, 100, P)
    outer = fit.logpdf(np.minimum(x, y)) + fit.logpdf(np.maximum(x, y))
    assert (fit.logpdf(x) + fit.logpdf(y) <= outer + 1e-10).all()


@given(fits())
def test_two_columns_are_independent_exactly_when_uncorrelated_and_unconnected(fit):
    for i, j in itertools.combinations(range(P), 2):
        independent = fit.independent(i, j)
        assert independent == (abs(fit.covariance[i, j]) < 1e-10)
        assert independent != nx.has_path(fit.graph, i, j)


@settings(max_examples=8)
@given(fits())
def test_upward_stability_composition_and_singleton_transitivity(fit):
    holds = {}
    for i, j in itertools.combinations(range(P), 2):
        for c in subsets(others(i, j)):
            holds[i, j, frozenset(c)] = holds[j, i, frozenset(c)] = fit.independent(i, j, given=c)
            assert holds[i, j, frozenset(c)] == uncorrelated(fit, [i], [j], c)
    for i, j, c in (statement for statement, true in holds.items() if true):
        for k in others(i, j, *c):
            assert holds[i, j, c | {k}]
            assert holds[i, k, c] or holds[j, k, c]
            assert fit.independent(i, [j, k], given=sorted(c)) == holds[i, k, c]


def test_upward_stability_fails_without_mtp2():
    collider = law(np.linalg.inv([[1, 0, 0.5], [0, 1, 0.5], [0.5, 0.5, 1]]))
    assert collider.independent(0, 1)
    assert not collider.independent(0, 1, given=2)
    assert not cg.check_mtp2(collider, signed=True)


def lowest_correlation_of_increasing_functions(distribution):
    x = distribution.sample(4000, rng=0) - distribution.mean
    functions = [x.max(axis=1), x.min(axis=1), (x > 0).all(axis=1), *np.tanh(x).T, *(x > 0.3).T]
    return np.corrcoef(functions).min()


@given(fits())
def test_mtp2_implies_positive_association(fit):
    assert lowest_correlation_of_increasing_functions(fit) > -4 / np.sqrt(4000)


def test_a_negative_correlation_breaks_positive_association():
    assert lowest_correlation_of_increasing_functions(law(np.array([[1, 0.3], [0.3, 1]]))) < -0.2


def tree_covariance(rng, p):
    """Each column is a noisy multiple, of either sign, of an earlier one."""
    loadings = np.eye(p)
    for j in range(1, p):
        loadings[j] += rng.choice([-1, 1]) * rng.uniform(0.3, 1.5) * loadings[rng.integers(j)]
    return loadings @ loadings.T


def assert_signed_mtp2(S):
    verdict = cg.check_mtp2(cg.Covariance(S), signed=True)
    assert verdict
    assert cg.check_mtp2(cg.Covariance(S * np.outer(verdict.signs, verdict.signs)))
    assert cg.SignedMTP2().fit(cg.Covariance(S)).covariance == pytest.approx(S, rel=1e-5, abs=1e-6)


@given(seeds, st.integers(2, 9))
def test_trees_are_signed_mtp2(seed, p):
    assert_signed_mtp2(tree_covariance(np.random.default_rng(seed), p))


@given(seeds, st.integers(2, 7))
def test_latent_trees_are_signed_mtp2(seed, p):
    rng = np.random.default_rng(seed)
    seen = rng.choice(12, p, replace=False)
    assert_signed_mtp2(tree_covariance(rng, 12)[np.ix_(seen, seen)])


@given(seeds, st.integers(2, 9))
def test_one_factor_models_are_signed_mtp2(seed, p):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=p)
    assert_signed_mtp2(np.outer(loadings, loadings) + np.diag(rng.uniform(0.2, 2, p)))


def test_two_factor_models_need_not_be():
    loadings = np.array([[1, 0], [-0.5, 0.9], [-0.5, -0.9]])
    assert not cg.check_mtp2(cg.Covariance(loadings @ loadings.T + np.eye(3)), signed=True)
