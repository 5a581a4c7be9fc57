"""How a fit uses several cores: BLAS keeps to one thread, except in large calls.

Solvers alternate between many small calls to numpy's BLAS and to scipy's. Each has its own pool of
threads, which keep spinning after a call, so with both at work a fit is up to ten times slower.
threadpoolctl cannot limit Apple's Accelerate, so there these blocks change nothing.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

_lock = threading.Lock()  # A pool that all threads share must not be read half limited.
_local = threading.local()


@dataclass
class _Limit:
    """One Python thread's limit, which its first solver sets and its last one lifts.

    threadpoolctl limits MKL for the calling thread alone, and lets only the thread that limited
    OpenBLAS restore it.
    """

    solvers: int = 0
    allowed: int = 1
    held: ExitStack = field(default_factory=ExitStack)


@cache
def _pools() -> Any:
    import scipy.linalg  # noqa: F401  (The controller sees only the libraries that are loaded.)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[int]:
    """A block or, as a decorator, a function in which BLAS starts no threads.

    It gives the number that BLAS was allowed before.
    """
    limit = vars(_local).get("limit") or vars(_local).setdefault("limit", _Limit())
    if not limit.solvers:
        with _lock:
            pools = _pools()
            limit.allowed = max([1, *(pool.num_threads or 1 for pool in pools.lib_controllers)])
            if limit.allowed > 1:
                limit.held.enter_context(pools.limit(limits=1))
    limit.solvers += 1
    try:
        yield limit.allowed
    finally:
        limit.solvers -= 1
        if not limit.solvers:
            with _lock:
                limit.held.close()


@contextmanager
def all_threads() -> Iterator[None]:
    """A block inside `one_thread` in which BLAS has as many threads as it was allowed before."""
    limit = vars(_local).get("limit")
    if limit is None or not limit.solvers or limit.allowed == 1:
        yield
        return
    with _pools().limit(limits=limit.allowed):
        yield
