"""How a fit uses several cores: BLAS keeps to one thread, and large work is spread in pieces.

Solvers alternate between many small calls to numpy's BLAS and to scipy's. Each has its own pool of
threads, which keep spinning after a call, so with both at work a fit is up to ten times slower.
Pieces of a fixed size also give the same digits on any number of cores, and let Ctrl-C in.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from operator import length_hint
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# The limit holds for the whole process, so the first solver sets it and the last one lifts it.
_lock = threading.Lock()
_limit = ExitStack()
_solvers = 0
_allowed = 1


@cache
def _pools() -> Any:
    import scipy.linalg  # noqa: F401  (The controller sees only the libraries that are loaded.)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_thread() -> Iterator[None]:
    """A block or, as a decorator, a function in which BLAS starts no threads."""
    global _solvers, _allowed
    with _lock:
        if not _solvers:
            _allowed = 1
            for pool in _pools():  # The controller's `limit` is far slower.
                if (threads := pool.num_threads) != 1:
                    _allowed = max(_allowed, threads)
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


def spread(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`function` of each item, in order, on as many threads as BLAS would have used.

    So `OMP_NUM_THREADS`, threadpoolctl and joblib's workers all limit it. Outside the main thread
    someone else is sharing out the cores, and it starts none. Each call should take between a
    millisecond and half a second, mostly in code that releases the GIL.
    """
    with one_thread():
        width = min(_allowed, length_hint(items, _allowed))
        if width < 2 or threading.current_thread() is not threading.main_thread():
            yield from map(function, items)
            return
        with ThreadPoolExecutor(width) as pool:
            running: deque[Future[Result]] = deque()
            for item in items:
                # The context holds `np.errstate`.
                running.append(pool.submit(copy_context().run, function, item))
                if len(running) > width:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()


def for_each(function: Callable[[Item], object], items: Sequence[Item]) -> None:
    """`spread` a function that works in place."""
    deque(spread(function, items), maxlen=0)
