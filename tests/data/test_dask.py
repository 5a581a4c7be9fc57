import os

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import cvxgrad as cg
from cvxgrad.data.table import as_rows

SEI = cg.GModel(cg.Quadratic() + cg.ThreeWay())
X = SEI.distribution(**cg.datasets.decathlon_potential()).sample(600, rng=0) + 5
FRAME = pd.DataFrame(X, columns=list("abc"))
WEIGHTS = np.arange(600) % 3


def assert_same(fit, expected):
    assert fit.certificate.ok
    assert (fit.names, fit.nobs) == (expected.names, expected.nobs)
    assert fit.loglik == pytest.approx(expected.loglik, rel=1e-12)
    for name, value in expected.params.items():
        assert_allclose(fit.params[name], value, rtol=0, atol=1e-9)


@pytest.fixture
def in_process():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.usefixtures("in_process")
class TestCollections:
    @pytest.mark.parametrize("model", [cg.Ising(), cg.DiscreteMTP2()], ids=type)
    def test_a_discrete_logpdf_stays_lazy(self, model):
        fit = model.fit(X > 5)
        assert_allclose(fit.logpdf(da.from_array(X > 5, (200, 2))).compute(), fit.logpdf(X > 5))
        words = (FRAME > 5).map({True: "yes", False: "no"}.get)
        fit, frame = model.fit(words), dd.from_pandas(words, npartitions=3)[["c", "a", "b"]]
        early = frame.map_partitions(lambda part: part.loc[:249])  # The last partition is empty.
        assert_allclose(fit.logpdf(early).compute(), fit.logpdf(words[:250]))

    @pytest.mark.parametrize("model", [cg.MTP2(), SEI, cg.Ising(), cg.DiscreteMTP2()], ids=type)
    def test_arrays_and_frames_give_the_fit_in_memory(self, model):
        rows = FRAME if model is SEI or isinstance(model, cg.MTP2) else 1.0 * (FRAME > 5)
        array = da.from_array(rows.to_numpy(), chunks=((1, 0, 250, 349), 2))
        assert_same(model.fit(array, weights=WEIGHTS), model.fit(rows.to_numpy(), weights=WEIGHTS))
        rows = rows.assign(w=WEIGHTS).mask(np.eye(600, 4, dtype=bool) & [True, True, False, False])
        options = {"weights": "w", "missing": "drop"}
        fit, expected = model.fit(dd.from_pandas(rows, 10), **options), model.fit(rows, **options)
        assert_same(fit, expected)
        assert fit.notices == expected.notices != ()

    def test_gaussian_and_discrete_models_read_each_partition_once(self):
        reads = []
        array = da.from_array(X, chunks=(200, 3))
        counted = array.map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
        cg.MTP2().fit(counted, missing="drop")
        cg.Ising().fit(counted > 5)
        assert len(reads) == 2 * 3

    @pytest.mark.parametrize("model", [SEI, cg.MTP2()], ids=type)
    def test_logpdf_stays_lazy(self, model):
        fit, frame = model.fit(FRAME), dd.from_pandas(FRAME.assign(note="x").iloc[:, ::-1], 3)
        for rows in (frame, da.from_array(X, chunks=(250, 2))):
            with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too soon")):
                logpdf = fit.logpdf(rows)
                mapped = fit.transform(rows) if model is SEI else None
            assert_allclose(logpdf.compute(), fit.logpdf(X))
            if mapped is not None:
                assert_allclose(mapped.compute(), fit.transform(X))

    def test_a_thinned_sample_does_not_depend_on_the_partitions(self):
        thinned = as_rows(da.from_array(X, chunks=(77, 3)), weights=WEIGHTS).thinned(50)
        expected = as_rows(X, weights=WEIGHTS).thinned(50)
        assert_array_equal(thinned.values, expected.values)
        assert_array_equal(thinned.weights, expected.weights)

    def test_worded_items_and_counts(self):
        words = pd.DataFrame(np.where(X > 5, "yes", "no"), columns=list("abc")).assign(
            count=WEIGHTS
        )
        assert_same(cg.Ising().fit(dd.from_pandas(words, 3)), cg.Ising().fit(words))

    def test_weights_follow_their_rows_however_dask_joins_partitions(self, tmp_path):
        dd.from_pandas(FRAME.assign(w=WEIGHTS), 8).to_parquet(tmp_path)
        frame, expected = dd.read_parquet(tmp_path), cg.MTP2().fit(X, weights=WEIGHTS).loglik
        rows = frame[list("abc")]
        assert cg.MTP2().fit(rows, weights=frame.w).loglik == pytest.approx(expected)
        unsized = dd.from_pandas(FRAME.assign(w=WEIGHTS), 3).to_dask_array()
        fit = cg.MTP2().fit(unsized[:, :3], weights=unsized[:, 3])
        assert fit.loglik == pytest.approx(expected)

    def test_other_collections_are_refused_in_words(self):
        array, frame = da.from_array(X, (200, 2)), dd.from_pandas(FRAME, 3)
        for rows, weights in [
            (array, frame.a),
            (frame, frame),
            (dask.delayed(X), None),
            (array[:, array.std(axis=0) > 0], None),
            (da.from_array(FRAME.to_records(index=False)), None),
        ]:
            with pytest.raises(cg.InputError, match=r"Dask|compute_chunk_sizes"):
                cg.MTP2().fit(rows, weights=weights)
        with pytest.raises(cg.InputError, match="'b' holds the text"):
            cg.MTP2().fit(FRAME).logpdf(frame.assign(b="x")).compute()
        with pytest.raises(cg.InputError, match="2 columns"):
            cg.MTP2().fit(X).logpdf(array[:, :2])

    def test_a_wrapper_with_no_graph_is_in_memory(self):
        class Labelled:  # As xarray's DataArray.
            def __dask_graph__(self):
                return None

            def __array__(self, dtype=None, copy=None):
                return X

        assert_same(cg.MTP2().fit(Labelled()), cg.MTP2().fit(X))

    def test_errors_name_the_part_and_nothing_is_gathered(self):
        frame = dd.from_pandas(FRAME.mask(X[310, 1] == FRAME), 2)
        with pytest.raises(cg.InputError, match=r"part 1 .* 'b' has a missing value .* row 10"):
            cg.MTP2().fit(frame)
        with pytest.raises(cg.InputError, match="does not gather"):
            cg.AutoDensity().fit(frame)
        with pytest.raises(cg.InputError, match="memory"):
            SEI.fit(dd.from_pandas(FRAME, 2), solver="SCS")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


class TestCluster:
    def test_fits_equal_those_in_memory(self, client):
        frame = dd.from_pandas(FRAME, 4)
        assert_same(cg.MTP2().fit(frame), cg.MTP2().fit(FRAME))
        assert_same(cg.Ising().fit(frame > 5), cg.Ising().fit(FRAME > 5))
        fit = SEI.fit(frame)
        assert_same(fit, SEI.fit(FRAME))
        assert_allclose(fit.logpdf(frame).compute(), fit.logpdf(FRAME))

    def test_joblib_gives_the_same_results_for_a_seed(self, client):
        def results():
            path = cg.penalty_path(cg.GraphicalLasso(), FRAME, 4, criterion="cv", rng=1)
            scan = cg.scan_three_way(FRAME.assign(d=X[::-1, 0]))
            draws = cg.bootstrap(cg.MTP2(), FRAME, draws=8, rng=1).params["scaled_precision"]
            return path.scores, scan.figures["pvalue"], draws

        def tasks_done():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        expected, before = results(), tasks_done()
        with joblib.parallel_config(backend="dask", n_jobs=-1):
            for found, value in zip(results(), expected, strict=True):
                assert_allclose(found, value, rtol=1e-12)
        assert tasks_done() >= before + 3

    def test_a_worker_lost_in_the_middle_of_a_fit_changes_nothing(self, client, tmp_path):
        def fragile(block, block_id=None):
            """On its third reading of one block, the worker that reads it ends abruptly."""
            if block_id[0] == 1:
                with (tmp_path / "reads").open("a") as log:
                    print(os.getpid(), file=log)
                if len((tmp_path / "reads").read_text().split()) == 3:
                    os._exit(1)
            return block

        rows = da.from_array(X, chunks=(150, 3)).map_blocks(fragile, meta=X[:0])
        assert_same(SEI.fit(rows), SEI.fit(X))
        readers = (tmp_path / "reads").read_text().split()
        assert len(readers) > 4
        assert readers[2] not in readers[3:]
