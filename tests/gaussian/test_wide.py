"""Wide data: the sparse methods agree with the dense ones, and the check covers every pair."""

import pickle
import tracemalloc

import joblib
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cvxgrad as cg
from cvxgrad.gaussian import base
from cvxgrad.gaussian.bounds import PairBounds
from cvxgrad.gaussian.components import components
from cvxgrad.gaussian.wide.check import SparseAnswer
from cvxgrad.gaussian.wide.sample import Correlations
from cvxgrad.gaussian.wide.scan import STRIP, scan

LASSO = cg.GraphicalLasso(0.45)


def chain(n, p, r=0.6, seed=0):
    columns = np.random.default_rng(seed).normal(size=(p, n))
    for j in range(1, p):
        columns[j] = r * columns[j - 1] + (1 - r * r) ** 0.5 * columns[j]
    return columns.T


def mixture(n, p, seed=0):
    """Single columns, a chain, a few tight clusters and one large loose one, in shuffled order."""
    rng, rows = np.random.default_rng(seed), chain(n, p, seed=seed)
    rows[:, : p // 2] = rng.normal(size=(n, p // 2))
    rows[:, :40] += 2 * rng.normal(size=(n, 4)).repeat(10, axis=1)
    rows[:, 40:140] += rng.normal(size=(n, 1))
    return rows[:, rng.permutation(p)] * rng.uniform(0.8, 1.2, p)


@pytest.fixture(scope="module")
def rows():
    return mixture(100, 1_100)


@pytest.fixture(scope="module")
def fit(rows):
    return LASSO.fit(rows)


@pytest.fixture(scope="module")
def very_wide():
    rows = chain(60, 10_050, r=0.8)
    return rows, cg.GraphicalLasso(0.65).fit(rows)


def random_precision(p, degree, seed):
    rng = np.random.default_rng(seed)
    half = sparse.triu(sparse.random_array((p, p), density=min(degree / p, 1), rng=rng), 1)
    return sparse.csr_array(sparse.diags_array(0.3 + (half + half.T).sum(axis=1)) - half - half.T)


@given(seed=st.integers(0, 10**6), p=st.integers(1, 40), degree=st.floats(0, 4))
def test_the_components_are_those_of_networkx(seed, p, degree):
    graph = nx.gnp_random_graph(p, degree / p, seed)
    labels = components(p, *nx.to_numpy_array(graph).nonzero())
    assert labels.tolist() == [min(nx.node_connected_component(graph, j)) for j in range(p)]


@pytest.mark.parametrize(("p", "degree"), [(1, 0), (300, 0.8), (600, 2), (600, 6), (70, 60)])
def test_the_sparse_factor_gives_numpys_inverse(p, degree):
    K = sparse.block_diag([random_precision(p, degree, seed) for seed in (0, 1)], format="csr")
    W, (found, log_det) = np.linalg.inv(K.toarray()), SparseAnswer(K).inverted
    assert log_det == pytest.approx(np.linalg.slogdet(K.toarray())[1])
    np.testing.assert_allclose(found[K.nonzero()], W[K.nonzero()])
    order, X = found.pattern.order, np.empty((2 * p, STRIP))
    for first in range(0, 2 * p, STRIP):
        strip = slice(first, min(first + STRIP, 2 * p))
        live = found.columns(strip, X)
        expected = W[np.ix_(order[first:], order[strip])]
        written = np.where(live[:, None], X, 0.0)[first:, : expected.shape[1]]
        np.testing.assert_allclose(written, expected, atol=1e-12)
    assert SparseAnswer(sparse.csr_array(K - 0.31 * sparse.eye_array(2 * p))).inverted[0] is None


@pytest.mark.parametrize("distance", [1e-10, -1e-10])
def test_single_precision_decides_no_pair_near_its_bound(distance):
    root = np.random.default_rng(0).normal(size=(700, 50))
    root /= np.linalg.norm(root, axis=1)[:, None]
    sizes = np.abs(np.tril(root @ root.T, -1))
    for alpha in np.sort(sizes, axis=None)[-5:] + distance:
        found = scan(Correlations(root, True), PairBounds(-alpha, alpha, np.ones(700)))
        assert sorted(np.c_[found.i, found.j].tolist()) == np.argwhere(sizes > alpha).tolist()
        assert (found.excess >= sizes[found.i, found.j] - alpha - 1e-15).all()


BAND = [(j, j + step) for j in range(390) for step in (1, 9)]
MODELS = {
    "trees": cg.GraphicalLasso(0.55),
    "cycles": cg.GraphicalLasso(0.36),
    "dense": cg.GraphicalLasso(0.1),
    "units": cg.GraphicalLasso(0.5, standardize=False),
    "known mean": cg.MTP2(0.35, mean=0.1),
    "no penalty": cg.MTP2(),
    "signs": cg.MTP2(0.35, signs=[1, -1, 1, 1] * 100, standardize=False),
    "uneven": cg.BoundedGaussian(-0.5, 0.3),
    "graph": cg.GraphicalModel(BAND),
    "positive graph": cg.MTP2(0.05, graph=BAND),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("form", ["rows", "covariance"])
def test_the_sparse_and_dense_methods_agree(model, form, monkeypatch):
    weights = np.arange(100) % 3 + 1
    data, options = mixture(100, 400), {"weights": weights}
    if form == "covariance":
        data, options = cg.Covariance.from_rows(data, weights=weights), {}
    dense = model.fit(data, **options)
    with monkeypatch.context() as patch:
        patch.setattr(base, "WIDE", 0)
        wide = model.fit(data, **options)
        assert model.certify(data, precision=dense.sparse_precision, **options)
    assert model.certify(data, precision=wide.precision, **options)
    assert (wide.edges, wide.df) == (dense.edges, dense.df)
    assert (wide.objective, wide.loglik) == pytest.approx((dense.objective, dense.loglik))
    for name in ("params", "multipliers"):
        ((key, matrix),) = getattr(wide, name).items()
        np.testing.assert_allclose(matrix, getattr(dense, name)[key], atol=1e-5)


def test_the_check_rejects_an_answer_that_lacks_one_far_away_edge():
    rows = chain(400, 3_000)
    model, without = cg.GraphicalLasso(0.4), rows.copy()
    rows[:, -1] += 0.6 * rows[:, 0]
    best = model.fit(rows)
    lacking = cg.MTP2(0.4, graph=[edge for edge in best.edges if edge != (0, 2_999)]).fit(rows)
    assert best.edge_count == lacking.edge_count + 1 == model.fit(without).edge_count + 1
    found = model.certify(rows, precision=lacking.sparse_precision)
    assert (found.failures[0].name[:3], found.failures[0].where) == ("(b)", "0, 2999")
    assert found.primal < best.objective <= found.dual


@pytest.mark.parametrize("kept", [0, 1_099])
def test_the_check_rejects_an_answer_that_lacks_edges_of_a_given_graph(kept):
    rows, pairs = chain(200, 1_101), list(nx.path_graph(1_101).edges)
    lacking = cg.MTP2(graph=pairs[:kept]).fit(rows)
    for model in (cg.MTP2(graph=pairs), cg.GraphicalModel(pairs)):
        found = model.certify(rows, precision=lacking.sparse_precision)
        assert found.failures[0].name[:3] == "(b)"
        assert found.primal < model.fit(rows).objective <= found.dual


@pytest.mark.parametrize("error", [1e-6, 1e-4, 1e-2, 1.0])
def test_the_sparse_dual_value_bounds_the_optimum(rows, fit, error):
    K = fit.sparse_precision.copy()
    K.data *= 1 + error * np.random.default_rng(0).normal(size=K.nnz)
    found = LASSO.certify(rows, precision=(K + K.T) / 2)
    assert not found.ok
    assert found.primal < fit.objective <= found.dual
    assert (found.dual < np.inf) == (error < 1e-2)


def test_the_sparse_law_is_the_dense_one(rows, fit):
    dense = cg.Gaussian(fit.names, fit.mean, fit.precision)
    a, b = max(fit.edges, key=lambda edge: abs(fit.partial_correlations[edge]))
    np.testing.assert_allclose(fit.logpdf(rows), dense.logpdf(rows))
    np.testing.assert_allclose(fit.marginal(a, b).covariance, dense.marginal(a, b).covariance)
    np.testing.assert_allclose(fit.conditional({a: 3}).mean, dense.conditional({a: 3}).mean)
    assert fit.distribution.edges == dense.edges == fit.edges
    assert not fit.independent(a, b)
    draws = fit.sample(2_000, rng=0)
    np.testing.assert_allclose(np.cov(draws.T), fit.covariance, atol=0.2 * fit.scale.max() ** 2)
    assert np.corrcoef(draws[:, a], draws[:, b])[0, 1] == pytest.approx(
        fit.covariance[a, b] / fit.scale[a] / fit.scale[b], abs=0.06
    )


def test_a_saved_or_pickled_fit_has_every_attribute_and_no_row(rows, fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    for copy in (cg.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.summary() == fit.summary()
        assert np.array_equal(copy.precision, fit.precision)
        np.testing.assert_allclose(copy.multipliers["bounds"], fit.multipliers["bounds"])
    # Other rows with the same covariance leave the same numbers, up to their signs.
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(100, 100)))[0]
    model = cg.GraphicalLasso(0.45, mean=0)
    held = [np.abs(model.fit(each).multipliers.sample) for each in (rows, turn @ rows)]
    np.testing.assert_allclose(*held, atol=1e-9)


def test_beyond_the_dense_limit_everything_sparse_works(very_wide, tmp_path):
    rows, fit = very_wide
    tracemalloc.start()
    fit.save(tmp_path / "fit.json")
    loaded = cg.load(tmp_path / "fit.json")
    assert "edges of 50496225 possible" in loaded.summary()
    assert loaded.graph.number_of_edges() == len(loaded.to_frame()) == fit.edge_count
    assert loaded.logpdf(rows).sum() == pytest.approx(fit.loglik)
    assert loaded.sample(3, rng=0).shape == (3, 10_050)
    assert loaded.centrality()["strength"].min() >= 0
    assert fit.model.certify(rows, **loaded.params)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_050**2  # An eighth of one dense matrix.
    np.testing.assert_allclose(np.abs(loaded.multipliers["bounds"].data), 0.65)
    assert loaded.multipliers["bounds"].nnz == 2 * fit.edge_count
    for name in ("precision", "covariance", "partial_correlations"):
        with pytest.raises(cg.InputError, match=r"limit is 10,000 columns\. Use sparse_precision"):
            getattr(fit, name)


@pytest.mark.parametrize("alpha", [0.1, 0.38])
def test_a_graph_that_would_fill_is_refused_with_a_penalty_that_fits(alpha):
    rows = np.random.default_rng(0).normal(size=(60, 14_000))
    with pytest.raises(cg.InputError, match="limit for a dense block is 10,000") as error:
        cg.GraphicalLasso(alpha).fit(rows)
    assert 0.4 < float(str(error.value).split("alpha=")[1].split(",")[0]) < 0.5


def test_no_maximum_is_blamed_on_named_columns(rows):
    copied = {f"x{j}": column for j, column in enumerate(rows.T)} | {"copy": rows[:, 7]}
    for model in (cg.MTP2(), cg.GraphicalModel([("x7", "copy"), ("x7", "x8")])):
        with pytest.raises(cg.NoMLEError, match="'x7' and 'copy' have correlation 1"):
            model.fit(copied)
    with pytest.raises(cg.NoMLEError, match="'copy' is constant"):
        LASSO.fit(copied | {"copy": np.full(100, 0.1)})


def test_a_dependent_triangle_in_a_huge_component_is_found():
    rows = chain(20, 10_010, r=0.1)
    rows[:, 502] = rows[:, 500] + rows[:, 501]
    with pytest.raises(cg.NoMLEError) as error:
        cg.GraphicalModel([(500, 502), *nx.path_graph(10_010).edges]).fit(rows)
    assert error.value.columns == (500, 501, 502)


@pytest.mark.parametrize("model", [cg.GraphicalLasso(), cg.MTP2(standardize=False)])
@pytest.mark.parametrize(("p", "edges"), [(12, 0), (12, 7), (1_100, 300)])
def test_a_number_of_edges_chooses_the_penalty(rows, model, p, edges):
    fit = model.fit(rows[:, :p], edges=edges)
    assert len(fit.edges) == edges
    assert fit.model.fit(rows[:, :p]).edges == fit.edges


def test_more_edges_than_any_penalty_gives_are_owned_up_to(rows):
    fit = cg.MTP2().fit(rows[:, :12], edges=66)
    assert fit.edges == cg.MTP2().fit(rows[:, :12]).edges
    assert f"gives {fit.edge_count}." in fit.notices[-1]


def test_the_fit_does_not_depend_on_the_workers(rows, fit):
    distributed = pytest.importorskip("distributed")
    fits = [LASSO.fit(rows, n_jobs=2)]
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        fits += [LASSO.fit(rows), LASSO.fit(rows, n_jobs=3)]
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    for other in fits:
        assert other.edges == fit.edges
        np.testing.assert_allclose(other.precision, fit.precision, atol=1e-10)
