"""Calls into solvers that run for long without returning to Python."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import redirect_stdout
from typing import Any, TypeVar

import numpy as np

from cvxgrad.errors import NotCertifiedError
from cvxgrad.util.aliases import Array

Result = TypeVar("Result")

# Seconds between looks at Ctrl-C, which cannot break into a wait on Windows.
POLL = 0.1

# Clarabel multiplies its data together, and prints a panic if that overflows in a matrix cone.
MAX_ENTRY = 1e60


def require_moderate(*arrays: Array) -> None:
    """Raise NotCertifiedError if Clarabel could not work with these numbers."""
    if not all(np.abs(array).max(initial=0.0) <= MAX_ENTRY for array in arrays):
        raise NotCertifiedError(f"The program holds numbers beyond {MAX_ENTRY:g}.")


def interruptibly(solve: Callable[[], Result]) -> Result:
    """`solve()`, run in a thread so that this one still hears Ctrl-C. It must release the GIL.

    After Ctrl-C the thread runs on until `solve` returns, or until Python exits.

    Raises:
        NotCertifiedError: if the solver panics, as Clarabel does when its numbers overflow.
    """
    outcome: Future[Result] = Future()

    def work() -> None:
        try:
            outcome.set_result(solve())
        except Exception as error:
            outcome.set_exception(error)
        except BaseException as panic:  # Rust's panics have a class that cannot be imported.
            outcome.set_exception(NotCertifiedError(f"The solver broke down: {panic}."))

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(POLL)
    return outcome.result()


def silently(solve: Callable[[], Result]) -> Result:
    """`solve()`, without what it prints to `sys.stdout`. Other threads still print."""
    with redirect_stdout(_Muted()):
        return solve()


class _Muted:
    """Standard output, but deaf to the thread that made it."""

    def __init__(self) -> None:
        self._stream, self._thread = sys.stdout, threading.current_thread()

    def write(self, text: str) -> int:
        return len(text) if threading.current_thread() is self._thread else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
