import pytest
import scipy.linalg  # noqa: F401  (It loads the second BLAS.)
from threadpoolctl import threadpool_info, threadpool_limits

import cvxgrad as cg
from cvxgrad.parallel import parallel_map
from cvxgrad.threads import one_thread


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
