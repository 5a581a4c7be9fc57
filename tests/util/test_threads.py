from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (It loads the second BLAS.)
from threadpoolctl import threadpool_info, threadpool_limits

import cvxgrad as cg
from cvxgrad.util.dense import threads_for
from cvxgrad.util.parallel import parallel_map
from cvxgrad.util.threads import one_thread


def threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    def limit(limits):
        """From a thread that ends, since a live one would keep OpenBLAS's controls to itself."""
        with ThreadPoolExecutor(1) as other:
            other.submit(threadpool_limits, limits, "blas").result()

    before = max(threads(), default=1)
    limit(2)
    try:
        if threads() != {2}:
            pytest.skip("This BLAS has no shared pool of threads to limit.")
        yield
        assert threads() == {2}
    finally:
        limit(before)


def test_the_limit_lasts_until_the_last_of_overlapping_solvers_ends():
    first, second = one_thread(), one_thread()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert threads() == {1}


def test_solvers_that_overlap_on_two_threads_leave_no_limit():
    first, second = one_thread(), one_thread()
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        a.submit(first.__enter__).result()
        b.submit(second.__enter__).result()
        a.submit(first.__exit__, None, None, None).result()
        b.submit(second.__exit__, None, None, None).result()
        assert threads() == {2}


def test_a_fit_leaves_other_threads_free_to_set_limits():
    def limited():
        with one_thread():
            return threads()

    cg.MTP2().fit([[1, 2], [2, 5], [4, 8]])
    with ThreadPoolExecutor(1) as other:
        assert other.submit(limited).result() == {1}


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_repeated_work_runs_on_a_backend_without_generators_or_cloudpickle():
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        assert parallel_map(lambda x: -x, [1, 2, 3], description="") == [-1, -2, -3]


def test_repeated_work_runs_on_one_thread():
    assert parallel_map(threads, [0], description="") == [{1}]


def test_a_failed_fit_lifts_the_limit():
    with pytest.raises(cg.NoMLEError):
        cg.MTP2().fit([[1, 2], [2, 4], [4, 8]])


def test_a_large_call_inside_a_fit_has_all_the_threads():
    with one_thread():
        with threads_for(1e12):
            assert threads() == {2}
        with threads_for(1e3):
            assert threads() == {1}


@pytest.mark.parametrize(
    "call",
    [
        cg.MTP2().fit,
        cg.SignedMTP2().fit,
        cg.AutoDensity().fit,
        partial(cg.MTP2().fit, missing="em"),
        partial(cg.penalty_path, cg.GraphicalLasso()),
        cg.scan_three_way,
    ],
)
def test_fits_and_searches_hold_blas_to_one_thread(call):
    class Watched:
        def __array__(self, dtype=None, copy=None):
            seen.update(threads())
            return np.random.default_rng(0).normal(size=(40, 3))

    seen = set()
    call(Watched())
    assert seen == {1}
