"""Compilation of numerical kernels. Importing this module imports numba, so do it late."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

# Reordering lets sums vectorise. The flags that assume away NaN and infinity are left out.
FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
ARITHMETIC: dict[str, Any] = {"fastmath": FAST_MATH, "error_model": "numpy"}


def kernel(function: Callable[..., Any], **own: Any) -> Callable[..., Any]:
    """Compile `function` on its first call, and keep the machine code on disk."""
    options: dict[str, Any] = ARITHMETIC | {"nogil": True} | own
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the installation nor the user's cache folder is writable.
        return numba.njit(**options)(function)


def lean_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that makes no array. It counts no references, which short calls feel."""
    return kernel(function, _nrt=False)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of kernels that makes no array, and is lean as well."""
    return register_jitable(_nrt=False, **ARITHMETIC)(function)
