import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvxgrad.graphs.sign_search import Bound, search_signs
from cvxgrad.graphs.signs import spanning_tree, tree_signs, two_colour

seeds = st.integers(0, 10_000)


def symmetric(seed, p):
    upper = np.triu(np.random.default_rng(seed).normal(size=(p, p)), 1)
    return upper + upper.T


def all_signs(p):
    return np.array([(1, *rest) for rest in itertools.product((1, -1), repeat=p - 1)])


def satisfied_weight(weights):
    """A stand-in family: the weight of the pairs whose signs agree with it or are undecided."""

    def relax(signs, near, level=None):
        return Bound(np.abs(weights)[weights * np.outer(signs, signs) >= 0].sum())

    return relax


@given(seeds, st.integers(2, 12))
def test_the_tree_is_the_heaviest_and_its_signs_make_it_positive(seed, p):
    weights = symmetric(seed, p)
    tree = spanning_tree(np.abs(weights))
    expected = nx.maximum_spanning_tree(nx.from_numpy_array(np.abs(weights)))
    assert set(map(frozenset, tree)) == set(map(frozenset, expected.edges))
    signs = tree_signs(weights)
    assert all(signs[i] * signs[j] * weights[i, j] > 0 for i, j in tree)


@given(seeds, st.integers(1, 8))
def test_two_colouring_gives_signs_or_a_frustrated_cycle(seed, p):
    weights = symmetric(seed, p)
    relations = np.sign(weights).astype(int) * (np.abs(weights) > 0.8)
    signs, cycle = two_colour(relations)
    if cycle:
        assert len(set(cycle)) == len(cycle) >= 3
        assert np.prod(relations[cycle, np.roll(cycle, 1)]) == -1
    else:
        assert (relations * np.outer(signs, signs) >= 0).all()
        assert signs.all()


@given(seeds, st.integers(1, 8))
def test_a_small_search_finds_the_best_signs_whatever_the_budget(seed, p):
    weights = symmetric(seed, p)
    relax = satisfied_weight(weights)
    found = search_signs(weights, relax, budget=1)
    assert found.optimal
    assert found.signs[0] == 1
    assert found.value == relax(found.signs, None).value
    assert found.value == pytest.approx(max(relax(s, None).value for s in all_signs(p)))


def test_a_large_search_keeps_to_its_budget_and_claims_no_proof():
    weights = symmetric(0, 30)
    relax = satisfied_weight(weights)
    found = search_signs(weights, relax, budget=600)
    assert not found.optimal
    assert found.evaluations <= 600
    assert found.value > relax(tree_signs(weights), None).value
    neighbours = found.signs * (1 - 2 * np.eye(30, dtype=int))
    assert max(relax(s, None).value for s in neighbours) <= found.value


def test_a_large_search_proves_a_clear_case():
    planted = np.random.default_rng(0).choice([-1, 1], 40)
    weights = np.abs(symmetric(1, 40)) * np.outer(planted, planted)
    found = search_signs(weights, satisfied_weight(weights), budget=300)
    assert found.optimal
    assert (found.signs == planted * planted[0]).all()


def test_a_fit_that_did_not_converge_proves_nothing():
    def stalled(signs, near, level):
        return Bound(-float(signs.sum()) if signs.all() else -np.inf, converged=False)

    found = search_signs(np.ones((3, 3)), stalled, 10)
    assert found.signs.tolist() == [1, -1, -1]
    assert not found.optimal


@given(seeds, st.integers(2, 7))
def test_no_proof_rests_on_an_estimate(seed, p):
    weights, rng = symmetric(seed, p), np.random.default_rng(seed)
    exact = satisfied_weight(weights)

    def misleading(signs, near, level):
        return exact(signs, near) if level is None else Bound(level + rng.normal(), rough=True)

    found = search_signs(weights, misleading, budget=1)
    assert found.optimal
    assert found.value == pytest.approx(max(exact(s, None).value for s in all_signs(p)))
