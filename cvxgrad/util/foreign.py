"""Calls into outside solvers, which may overflow or print."""

import sys
import threading
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, TypeVar

import numpy as np

from cvxgrad.errors import NotCertifiedError
from cvxgrad.util.aliases import Array

Result = TypeVar("Result")

# Clarabel multiplies its data together, and prints a panic if that overflows in a matrix cone.
MAX_ENTRY = 1e60


def require_moderate(*arrays: Array) -> None:
    """Raise NotCertifiedError if Clarabel could not work with these numbers."""
    if not all(np.abs(array).max(initial=0.0) <= MAX_ENTRY for array in arrays):
        raise NotCertifiedError(f"The program holds numbers beyond {MAX_ENTRY:g}.")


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
