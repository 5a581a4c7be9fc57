"""How a fit uses several cores: BLAS keeps to one thread, except in large calls.

Solvers alternate between many small calls to numpy's BLAS and to scipy's. Each has its own pool of
threads, which keep spinning after a call, so with both at work a fit is up to ten times slower.
threadpoolctl cannot limit Apple's Accelerate, so there these blocks change nothing.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import cache
from operator import length_hint
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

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


def spread(
    function: Callable[[Item], Result], items: Iterable[Item], *, pays: bool = True
) -> Iterator[Result]:
    """`function` of each item, in order, on as many threads as BLAS would have used.

    So `OMP_NUM_THREADS`, threadpoolctl and joblib's workers all limit it. Outside the main thread
    someone else is sharing out the cores, and it starts none. Each call should take between a
    millisecond and half a second, mostly in code that releases the GIL. Where the calls are too
    short for that, pass `pays=False`, and this is a plain `map`.
    """
    if not pays:
        yield from map(function, items)
        return
    with one_thread() as allowed:
        width = min(allowed, length_hint(items, allowed))
        if width < 2 or threading.current_thread() is not threading.main_thread():
            yield from map(function, items)
            return
        with ThreadPoolExecutor(width) as pool:
            running: deque[Future[Result]] = deque()
            for item in items:
                # The context holds `np.errstate`.
                running.append(pool.submit(copy_context().run, one_thread()(function), item))
                if len(running) > width:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()


def for_each(
    function: Callable[[Item], object], items: Sequence[Item], *, pays: bool = True
) -> None:
    """`spread` a function that works in place."""
    deque(spread(function, items, pays=pays), maxlen=0)
