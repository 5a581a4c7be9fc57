import networkx as nx
import numpy as np
import pandas as pd
import pytest

import cvxgrad as cg

RNG = np.random.default_rng(0)
B = RNG.standard_normal(300)
A, C = B + np.exp(0.3 * B) * RNG.standard_t(6, (2, 300))
DATA = pd.DataFrame({"c": C, "a": A, "b": B})
ARROWS = [("b", "a"), ("b", "c")]


@pytest.fixture(scope="module")
def fit():
    return cg.DAG(ARROWS, cg.GModel(cg.Quadratic(), cg.Logistic()), shape=True).fit(DATA)


def test_normal_blocks_give_the_graphical_model_of_the_marks(shared):
    marks = pd.read_csv(shared("mathmarks.csv"))
    fit = cg.DAG({("mechanics", "vectors"): "algebra", ("analysis", "statistics"): "algebra"}).fit(
        marks
    )
    assert 2 * (cg.GModel(cg.Quadratic()).fit(marks).loglik - fit.loglik) == pytest.approx(0.895712)


def test_children_are_independent_given_their_parent(fit):
    corners = fit.logpdf([[c, a, 0.7] for c in (-1, 2) for a in (0, 3)])
    assert corners @ [1, -1, -1, 1] == pytest.approx(0, abs=1e-12)
    assert sorted(fit.graph.edges) == ARROWS


def test_density_and_sampler_are_exact_and_agree(fit):
    axes = np.arange(-20, 24, 0.5), np.arange(-20, 24, 0.5), np.arange(-7, 7, 0.25)
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    masses = np.exp(fit.logpdf(grid)) / 16
    assert masses.sum() == pytest.approx(1, abs=2e-3)
    expected = (grid.T * masses) @ grid
    draws = fit.sample(20_000, rng=0)
    np.testing.assert_allclose(draws.T @ draws / 20_000, expected, rtol=0.06)
    np.testing.assert_allclose(fit.inverse_transform(fit.transform(DATA)), DATA, atol=1e-6)
    assert fit.loglik == pytest.approx(fit.logpdf(DATA).sum())


def test_every_way_to_state_the_graph_gives_the_optimum_of_the_programs():
    blocks = [cg.Regression(responses=child, location="b") for child in "ca"]
    data = DATA[:15]
    model = cg.DAG({"a": "b", "c": ["b"]})
    values = [program(data).solve("CLARABEL") for program in (model.primal, model.dual)]
    for graph in ARROWS, nx.DiGraph(ARROWS), blocks:
        assert [cg.DAG(graph).fit(data).objective] * 2 == pytest.approx(values, abs=1e-5)


def test_a_saved_graph_is_the_same(fit, tmp_path):
    fit.save(tmp_path / "dag.json")
    np.testing.assert_array_equal(cg.load(tmp_path / "dag.json").sample(5, 0), fit.sample(5, 0))
    assert fit.standard_errors.keys() == fit.params.keys()


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([("a", "b"), ("b", "c"), ("c", "a")], "cycle"),
        ({("a", "b"): (), ("b", "c"): ()}, "two blocks"),
        ({"a": "d"}, "no column 'd'"),
        (nx.Graph(ARROWS), "DiGraph"),
    ],
)
def test_refusals(graph, message):
    with pytest.raises(cg.InputError, match=message):
        cg.DAG(graph).fit(DATA)
