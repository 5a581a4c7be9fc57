import threading
from functools import partial

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (It loads the second BLAS.)
from threadpoolctl import threadpool_info, threadpool_limits

import cvxgrad as cg
from cvxgrad.parallel import parallel_map
from cvxgrad.threads import one_thread, spread


def threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, "blas"):
        if threads() != {2}:
            pytest.skip("This BLAS has no threads to limit.")
        yield
        assert threads() == {2}


def test_the_limit_lasts_until_the_last_of_overlapping_solvers_ends():
    first, second = one_thread(), one_thread()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert threads() == {1}


def test_repeated_work_runs_on_one_thread():
    assert parallel_map(threads, [0], description="") == [{1}]


def test_a_failed_fit_lifts_the_limit():
    with pytest.raises(cg.NoMLEError):
        cg.MTP2().fit([[1, 2], [2, 4], [4, 8]])


def test_spread_keeps_the_order_and_numpys_error_state_on_several_threads():
    meeting = threading.Barrier(2, timeout=10)

    def work(item):
        meeting.wait()
        return item, np.geterr()["over"], threads()

    with np.errstate(over="ignore"):
        assert list(spread(work, range(6))) == [(item, "ignore", {1}) for item in range(6)]


def test_spread_obeys_a_limit_of_one_thread():
    with threadpool_limits(1):
        assert set(spread(lambda _: threading.get_ident(), range(4))) == {threading.get_ident()}


def test_spread_starts_little_more_after_a_failure():
    started = []
    with pytest.raises(ZeroDivisionError):
        list(spread(lambda item: started.append(item) or 1 / item, range(100)))
    assert len(started) <= 3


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
