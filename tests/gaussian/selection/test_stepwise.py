import itertools

import networkx as nx
import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.gaussian.selection.moves import NewtonSteps, pair_bounds
from cvxgrad.gaussian.selection.neighbours import Graph, Neighbours
from cvxgrad.gaussian.selection.stepwise import chance_edges


def mixed_rows(seed, n, p):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)) @ (np.eye(p) + rng.normal(size=(p, p)) * 0.4)


def refit_every_candidate(data, edges, criterion, direction):
    """The plain greedy search, and the criterion along its way."""
    edges, pairs = set(edges), list(itertools.combinations(data.names, 2))

    def score(graph):
        return getattr(cg.GraphicalModel(graph).fit(data), criterion)

    scores = [score(edges)]
    while True:
        barred = {"both": set(), "forward": edges, "backward": set(pairs) - edges}[direction]
        moves = [(score(edges ^ {pair}), pair) for pair in pairs if pair not in barred]
        if not moves or min(moves)[0] >= scores[-1]:
            return edges, scores
        scores.append(min(moves)[0])
        edges ^= {min(moves)[1]}


@pytest.mark.parametrize("direction", ["both", "forward", "backward"])
@pytest.mark.parametrize(("criterion", "seed"), [("aic", 1), ("bic", 2)])
def test_each_step_is_the_one_that_refitting_every_candidate_takes(direction, criterion, seed):
    data = cg.Covariance.from_rows(mixed_rows(seed, 60, 7))
    full = itertools.combinations(range(7), 2)
    first = full if direction == "backward" else cg.ChowLiu().fit(data).edges
    edges, scores = refit_every_candidate(data, first, criterion, direction)
    fit = cg.stepwise(data, criterion, direction=direction)
    assert set(fit.edges) == edges
    assert len(fit.steps) > 1
    assert [step.change for step in fit.steps] == pytest.approx(np.diff(scores), abs=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_every_bound_is_above_the_refitted_change(seed):
    p = 6 if seed % 2 else 11
    R = np.corrcoef((mixed_rows(seed, 30, p) + seed % 3 * mixed_rows(9, 30, 1)).T)
    upper = np.triu(np.random.default_rng(seed).random((p, p)) < (0.5 if seed % 2 else 0.02))
    upper |= np.eye(p, k=1, dtype=bool) & (p > 6)
    graph = Graph.fitted(R, upper | upper.T | np.eye(p, dtype=bool))
    near = Neighbours(R, graph, np.ones((p, p), dtype=bool))
    every, steps = np.arange(len(near.i)), NewtonSteps(near)
    exact = np.array([near.refit(k).objective - graph.objective for k in every]) - 1e-7
    assert (pair_bounds(near) >= exact).all()
    assert (steps.length_bounds(every) >= exact).all()
    assert all(steps.bound(k) >= exact[k] for k in every)


def smooth_rows(p, noise):
    rng, at = np.random.default_rng(0), np.linspace(0, 1, p)
    bumps = np.exp(-((at - np.linspace(0, 1, 5)[:, None]) ** 2) / 0.1)
    return rng.normal(size=(100, 5)) @ bumps + noise * rng.normal(size=(100, p))


def test_the_best_move_is_found_among_nearly_collinear_columns():
    rows = smooth_rows(9, 3e-3)
    fit = cg.stepwise(rows)
    graph = Graph.fitted(np.corrcoef(rows.T), fit.precision != 0)
    near, price = Neighbours(np.corrcoef(rows.T), graph, np.ones((9, 9), bool)), np.log(100) / 100
    for k in range(36):
        if found := near.refit(k):
            assert found.objective - graph.objective < (price if near.adds[k] else -price)


def test_a_cycle_is_found_though_it_is_not_decomposable():
    K = np.eye(6) + 0.4 * nx.to_numpy_array(nx.cycle_graph(6))
    fit = cg.stepwise(cg.Covariance(np.linalg.inv(K), n=2000), "ebic")
    assert nx.utils.edges_equal(fit.edges, nx.cycle_graph(6).edges)
    assert fit.model.certify(cg.Covariance(np.linalg.inv(K)), precision=fit.precision)


def test_few_rows_limit_the_degree_and_the_summary_says_so():
    fit = cg.stepwise(mixed_rows(0, 9, 14))
    assert max(degree for _, degree in fit.graph.degree) == fit.max_degree == 4
    assert "at most 4" in " ".join(fit.summary().split())


def test_the_edges_that_chance_gives_are_foreseen():
    found = len(cg.stepwise(np.random.default_rng(0).normal(size=(60, 36)), "aic").edges)
    assert chance_edges(2.0, 60, 36, 36) == pytest.approx(found, rel=0.25)
    assert chance_edges(2.0, 60, 500, 12) == 3000


def test_an_edge_that_would_make_the_likelihood_unbounded_is_passed_over():
    rows = mixed_rows(0, 50, 7)
    rows[:, 2] = rows[:, 0] + rows[:, 1]
    assert not {(0, 1), (0, 2), (1, 2)} <= set(cg.stepwise(rows).edges)


def test_the_chow_liu_tree_is_the_best_of_all_trees():
    data = cg.Covariance.from_rows(mixed_rows(0, 40, 5))
    trees = (nx.from_prufer_sequence(code) for code in itertools.product(range(5), repeat=3))
    best = max(cg.GraphicalModel(tree).fit(data).loglik for tree in trees)
    assert cg.ChowLiu().fit(data).loglik == pytest.approx(best)


def test_the_math_grades_give_their_known_tree_and_butterfly():
    marks = cg.datasets.math_grades()
    tree = {("mechanics", "vectors"), ("vectors", "algebra")}
    tree |= {("algebra", "analysis"), ("algebra", "statistics")}
    assert set(cg.ChowLiu().fit(marks).edges) == tree
    fit = cg.stepwise(marks)
    assert set(fit.edges) == tree | {("mechanics", "algebra"), ("analysis", "statistics")}
    assert fit.deviance == pytest.approx(0.895712, abs=1e-4)


@pytest.mark.parametrize("search", [cg.ChowLiu(), cg.Stepwise(), cg.SignedMTP2()])
def test_searches_take_one_column_and_weights_and_save_their_fits(search, tmp_path):
    rows = mixed_rows(0, 30, 4)
    assert search.fit(rows[:, :1]).edges == []
    weights = np.arange(30) % 3
    fit = search.fit(rows, weights=weights)
    assert fit.precision == pytest.approx(search.fit(rows.repeat(weights, axis=0)).precision)
    fit.save(tmp_path / "fit.json")
    assert cg.load(tmp_path / "fit.json").summary() == fit.summary()
    with pytest.raises(cg.NoMLEError, match="constant"):
        search.fit(rows * [1, 1, 0, 1])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (cg.Covariance(np.eye(3)), {}, "number of rows"),
        (cg.Covariance(np.eye(3), n=9), {"criterion": "cp"}, "'aic', 'bic'"),
        (cg.Covariance(np.eye(3), n=9), {"initial": [(0, "z")]}, "no column 'z'"),
        (cg.Covariance(np.eye(501), n=9), {}, "limit"),
        (cg.Covariance(np.eye(200), n=900), {"criterion": "aic"}, "by chance.*max_degree=30"),
        (smooth_rows(201, 0.01), {"criterion": "ebic"}, "201 columns have a correlation above"),
        (mixed_rows(0, 60, 300), {}, "by chance"),
        (cg.Covariance(np.eye(110), n=900), {"direction": "backward"}, "limit"),
    ],
)
def test_bad_requests_are_refused(data, options, message):
    with pytest.raises(cg.InputError, match=message):
        cg.stepwise(data, **options)
