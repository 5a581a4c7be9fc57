import itertools

import networkx as nx
import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.gaussian.selection import moves, row_bounds
from cvxgrad.gaussian.selection.criteria import chance_edges
from cvxgrad.gaussian.selection.neighbours import Graph, Neighbours
from cvxgrad.gaussian.selection.newton_bounds import NewtonBounds, line_bounds
from cvxgrad.gaussian.selection.newton_steps import NewtonSteps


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


@pytest.fixture
def compiled(monkeypatch):
    """Few columns get the bounds of many."""
    monkeypatch.setattr(row_bounds, "MAX_UNCOMPILED", 0)
    monkeypatch.setattr(moves, "MAX_UNCOMPILED", 0)


@pytest.mark.parametrize("seed", range(8))
def test_every_bound_is_above_the_refitted_change(seed, request):
    p = 6 if seed % 2 else 11
    R = np.corrcoef((mixed_rows(seed, 30, p) + seed % 3 * mixed_rows(9, 30, 1)).T)
    upper = np.triu(np.random.default_rng(seed).random((p, p)) < (0.5 if seed % 2 else 0.02))
    upper |= np.eye(p, k=1, dtype=bool) & (p > 6)
    graph = Graph.fitted(R, upper | upper.T | np.eye(p, dtype=bool))
    near = Neighbours(R, graph, np.ones((p, p), dtype=bool))
    every, newton, swept = np.arange(len(near.i)), NewtonBounds(near), row_bounds.SweptBounds(near)
    exact = np.array([near.refit(k).objective - graph.objective for k in every]) - 1e-7
    assert (row_bounds.two_row_bounds(near) >= exact).all()
    request.getfixturevalue("compiled")
    assert (row_bounds.two_row_bounds(near) >= exact).all()
    for radius in (1, 2):
        assert (row_bounds.ball_bounds(near, radius) >= exact).all()
    assert (newton.decrement_bounds(every) >= exact).all()
    for bound in (newton.dual_point_bound, swept.local, swept.whole):
        assert all(bound(k) >= exact[k] for k in every)
    adds = every[near.adds]
    assert (newton.shared_bounds(adds[::3], adds) >= exact[adds]).all()
    line = line_bounds(near, near.refit(adds[0]), adds)
    assert not (line < exact[adds]).any()
    assert line[0] == pytest.approx(exact[adds[0]], abs=1e-5)
    refitted = [newton.refit(k).objective - graph.objective - 1e-7 for k in every]
    assert refitted == pytest.approx(exact, abs=1e-9)


def smooth_rows(p, noise):
    rng, at = np.random.default_rng(0), np.linspace(0, 1, p)
    bumps = np.exp(-((at - np.linspace(0, 1, 5)[:, None]) ** 2) / 0.1)
    return rng.normal(size=(100, 5)) @ bumps + noise * rng.normal(size=(100, p))


@pytest.mark.parametrize("noise", [1e-2, 3e-4])
def test_steps_shared_by_all_pairs_and_repeated_give_each_pair_its_own_decrement(noise):
    rows = smooth_rows(8, noise)
    R = np.corrcoef(rows.T)
    graph = Graph.fitted(R, cg.stepwise(rows, max_degree=3).precision != 0)
    newton = NewtonBounds(near := Neighbours(R, graph, ~graph.mask))
    every = np.arange(len(near.i))
    newton.shared_bounds(np.tile(every, 2), every)
    own = newton.variances(every)[0]
    assert (newton.shared**2).sum(axis=0) == pytest.approx(own, rel=1e-3)


def test_one_refit_rules_out_many_pairs_of_smooth_curves(monkeypatch):
    refits, refit = [], NewtonSteps.refit
    monkeypatch.setattr(NewtonSteps, "refit", lambda *args: refits.append(1) or refit(*args))
    rows = smooth_rows(24, 0.01)
    R = np.corrcoef(rows.T)
    graph = Graph.fitted(R, cg.ChowLiu().fit(rows).precision != 0)
    near = Neighbours(R, graph, ~graph.mask)
    best = max(near.refit(k).objective for k in range(len(near.i)))
    assert moves.Race(near, 0.0).winner().objective == pytest.approx(best, abs=1e-7)
    assert len(refits) < 0.6 * len(near.i)


@pytest.mark.usefixtures("compiled")
def test_row_bounds_are_exact_where_their_rows_are_all_that_move():
    R, mask = np.corrcoef(mixed_rows(0, 40, 6).T), np.kron(np.eye(2), np.ones((3, 3))) > 0
    mask[0, 2] = mask[2, 0] = mask[3, 5] = mask[5, 3] = False  # Two paths of three columns.
    near = Neighbours(R, Graph.fitted(R, mask), np.ones((6, 6), dtype=bool))
    bridge, closing = (np.flatnonzero((near.i == i) & (near.j == j)) for i, j in [(1, 4), (0, 2)])
    assert row_bounds.ball_bounds(near, 1)[bridge] == pytest.approx(-np.log(1 - R[1, 4] ** 2))
    partial = np.linalg.inv(R[:3, :3])
    gain = -np.log(1 - partial[0, 2] ** 2 / (partial[0, 0] * partial[2, 2]))
    assert row_bounds.two_row_bounds(near)[closing] == pytest.approx(gain)
    assert row_bounds.SweptBounds(near).local(closing[0]) == pytest.approx(gain)


@pytest.mark.parametrize("factored", [0, moves.MAX_FACTORED])
def test_the_bounds_for_many_columns_give_the_same_steps(factored, request, monkeypatch):
    rows = mixed_rows(3, 80, 12) + 2 * mixed_rows(4, 80, 1)
    expected = cg.stepwise(rows, "aic").steps
    request.getfixturevalue("compiled")
    monkeypatch.setattr(moves, "MAX_FACTORED", factored)
    steps = cg.stepwise(rows, "aic").steps
    assert [(s.added, s.edge) for s in steps] == [(s.added, s.edge) for s in expected]
    assert not all(step.added for step in steps)


def test_swept_bounds_hold_beside_a_near_copy():
    rows = mixed_rows(0, 25, 7) + 30 * mixed_rows(1, 25, 1)
    rows[:, -1] = rows[:, 0] + 0.01 * mixed_rows(2, 25, 1)[:, 0]
    R = np.corrcoef(rows.T)
    graph = Graph.fitted(R, cg.ChowLiu().fit(rows).precision != 0)
    near = Neighbours(R, graph, ~graph.mask)
    near.W[np.diag_indices(7)] += 1e-8  # As the solver's tolerance allows.
    near.W[0, 6] = near.W[6, 0] = near.W[0, 6] + 1e-8
    swept = row_bounds.SweptBounds(near)
    for k in range(len(near.i)):
        if found := near.refit(k):
            assert min(swept.local(k), swept.whole(k)) > found.objective - graph.objective - 1e-3


def test_the_best_move_is_found_among_nearly_collinear_columns():
    rows = smooth_rows(9, 3e-4)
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


def test_the_personality_traits_take_about_one_refit_a_step(shared, monkeypatch):
    refits, refit = [], NewtonSteps.refit
    monkeypatch.setattr(NewtonSteps, "refit", lambda *args: refits.append(1) or refit(*args))
    fit = cg.stepwise(cg.read_table(shared("personality.csv")))
    assert 30 < len(fit.steps) <= len(refits) < 2 * len(fit.steps)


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
