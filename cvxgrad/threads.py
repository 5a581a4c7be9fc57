"""One BLAS thread while a solver runs.

Solvers alternate between many small calls to numpy's BLAS and to scipy's. Each has its own pool of
threads, which keep spinning after a call, so with both at work a fit is up to ten times slower.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

# The limit holds for the whole process, so the first solver sets it and the last one lifts it.
_lock = threading.Lock()
_limit = ExitStack()
_solvers = 0


@cache
def _pools() -> Any:
    import scipy.linalg  # noqa: F401  (The controller sees only the libraries that are loaded.)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """A block or, as a decorator, a function in which BLAS starts no threads."""
    global _solvers
    with _lock:
        if not _solvers:
            for pool in _pools().lib_controllers:  # The controller's `limit` is far slower.
                if (threads := pool.num_threads) != 1:
                    _limit.callback(pool.set_num_threads, threads)
                    pool.set_num_threads(1)
        _solvers += 1
    try:
        yield
    finally:
        with _lock:
            _solvers -= 1
            if not _solvers:
                _limit.close()
