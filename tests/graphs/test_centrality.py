import itertools
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cvxgrad as cg
from cvxgrad.graphs.centrality import BRIDGES, MEASURES, Centrality, off_diagonal
from cvxgrad.graphs.communities import group_labels


def random_weights(seed, p=12):
    """Odd seeds have few distinct weights, so that many shortest paths tie."""
    rng = np.random.default_rng(seed)
    values = rng.choice([-0.25, 0.25, 0.5], (p, p)) if seed % 2 else rng.normal(size=(p, p))
    upper = np.triu(values * (rng.random((p, p)) < 0.3), 1)
    return upper + upper.T


def measures(weights, groups=None):
    graph = SimpleNamespace(names=range(weights.shape[0]), sparse_strengths=off_diagonal(weights))
    found = Centrality(graph, groups)
    return {name: found[name] for name in MEASURES + BRIDGES * (groups is not None)}


def by_length(weights):
    return nx.from_numpy_array(np.divide(1, abs(weights), where=weights != 0, out=0 * weights))


@pytest.fixture(scope="module")
def fit():
    return cg.MTP2().fit(cg.datasets.carcass())


@pytest.mark.parametrize("seed", range(8))
def test_the_measures_are_those_of_networkx(seed):
    weights = random_weights(seed)
    graph, found = by_length(weights), measures(weights + np.eye(12))
    through = nx.betweenness_centrality(graph, normalized=False, weight="weight")
    assert found["betweenness"] == pytest.approx([2 * through[j] for j in graph])
    assert found["strength"] == pytest.approx(abs(weights).sum(axis=1))
    assert found["expected_influence"] == pytest.approx(weights.sum(axis=1))
    largest = max(nx.connected_components(graph), key=len)
    totals = [sum(nx.shortest_path_length(graph, j, weight="weight").values()) for j in graph]
    assert found["closeness"] == pytest.approx(
        [1 / totals[j] if j in largest else 0 for j in graph]
    )


@pytest.mark.parametrize("seed", range(4))
def test_bridge_measures_count_what_crosses_groups(seed):
    weights, groups = random_weights(seed), np.arange(12) % 3
    graph, found = by_length(weights.clip(0)), measures(sparse.csr_array(weights), groups)
    through, distances = np.zeros(12), [[] for _ in graph]
    for a, b in itertools.permutations(graph, 2):
        if groups[a] != groups[b] and nx.has_path(graph, a, b):
            distances[a].append(nx.shortest_path_length(graph, a, b, weight="weight"))
            paths = list(nx.all_shortest_paths(graph, a, b, weight="weight"))
            for path in paths:
                through[path[1:-1]] += 0.5 / len(paths)
    across = weights * (groups[:, None] != groups)
    assert found["bridge_strength"] == pytest.approx(abs(across).sum(axis=1))
    assert found["bridge_expected_influence"] == pytest.approx(across.sum(axis=1))
    assert found["bridge_betweenness"] == pytest.approx(through)
    assert found["bridge_closeness"] == pytest.approx(
        [(d and 1 / np.mean(d)) or 0 for d in distances]
    )


def test_a_large_star_is_measured_in_blocks():
    p = 1200
    star = sparse.coo_array((np.full(p - 1, 0.5), ([0] * (p - 1), range(1, p))), shape=(p, p))
    found = measures(star + star.T)
    assert found["betweenness"].tolist() == [(p - 1) * (p - 2)] + [0] * (p - 1)
    assert found["closeness"][[0, -1]] == pytest.approx([1 / (2 * p - 2), 1 / (4 * p - 6)])


def test_a_graph_with_no_edges():
    empty = cg.GraphicalLasso(1.0).fit(cg.datasets.carcass())
    assert not any(each.any() for each in measures(empty.strengths, np.arange(6)).values())
    assert empty.communities(rng=0) == [{name} for name in empty.names]


def test_edges_have_a_strength_and_a_distance():
    graph = cg.GraphicalLasso(0.02).fit(cg.datasets.carcass()).graph
    edges = [edge for _, _, edge in graph.edges(data=True)]
    assert min(edge["weight"] for edge in edges) < 0
    assert all(e["strength"] == abs(e["weight"]) == pytest.approx(1 / e["distance"]) for e in edges)


def test_communities_are_the_best_of_all_partitions(fit):
    def score(labels):
        parts = [set(np.array(fit.names)[np.equal(labels, k)]) for k in set(labels)]
        return nx.community.modularity(fit.graph, parts, weight="strength")

    best = max(map(score, itertools.product(range(3), repeat=6)))
    found = fit.communities(rng=0)
    assert nx.community.modularity(fit.graph, found, weight="strength") == pytest.approx(best)
    assert found == [set(fit.names[::2]), set(fit.names[1::2])]


@pytest.mark.parametrize(
    "groups",
    [
        [1, 2, 1],
        np.array([1, 2, 1]),
        pd.Series([1, 2, 1]),
        pd.Series({"c": 1, "b": 2, "a": 1}),
        {"b": 2, "a": 1, "c": 1, "unused": 3},
        {1: ["a", "c"], 2: ["b"]},
        [{"a", "c"}, {"b"}],
    ],
)
def test_every_way_to_give_groups(groups):
    assert group_labels(groups, list("abc")).tolist() == ["1", "2", "1"]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("abc", "each column a group"),
        ([1, 2], "each of the 3"),
        ({"a": 1, "b": 2}, "nothing for 'c'"),
        ([["a", "b"], ["b", "c"]], "'b' is in two"),
        ([["a", "b"], ["z"]], "no column 'z'"),
    ],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(cg.InputError, match=message):
        group_labels(groups, list("abc"))


def test_a_column_with_no_edge_is_a_community_of_its_own():
    correlations = np.eye(5)
    correlations[[1, 3, 2, 4], [3, 1, 4, 2]] = 0.5
    fit = cg.MTP2().fit(cg.Covariance(correlations, n=50))
    assert fit.communities(rng=0) == [{1, 3}, {2, 4}, {0}]
