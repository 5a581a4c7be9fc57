"""Signs for the variables that make their associations positive."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from cvxgrad.data.names import as_names, positions
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

Signs: TypeAlias = tuple[int, ...] | dict[Name, int]
"""±1 for each column in order, or for some of them by name."""


def as_signs(signs: Any, search: str) -> Signs:
    """A user's signs, from a sequence, a mapping or a series. `search` would find them instead."""
    by_name = dict(signs.items()) if hasattr(signs, "items") else None
    values = np.asarray(signs if by_name is None else list(by_name.values()), dtype=object)
    if values.ndim != 1 or not all(np.ndim(value) == 0 and value in (1, -1) for value in values):
        raise InputError(
            f"signs must be +1 or -1 for each column, as a sequence or by name; got {signs!r}. "
            f"To search for them, use {search}()."
        )
    whole = tuple(map(int, values))
    if by_name is None:
        return whole
    return dict(zip(as_names(by_name, len(whole)), whole, strict=True))


def signs_of(signs: Signs | None, names: Sequence[Name]) -> Array:
    """The sign of each of these columns. One that `signs` does not name keeps +1."""
    found = np.ones(len(names), dtype=int)
    if isinstance(signs, dict):
        found[positions(names, signs)] = list(signs.values())
    elif signs is not None:
        if len(signs) != len(names):
            raise InputError(f"There are {len(signs)} signs for {len(names)} columns.")
        found[:] = signs
    return found


def describe_signs(names: tuple[Name, ...], signs: Array) -> str:
    """A sentence that names the columns with a negative sign."""
    flipped = [name for name, sign in zip(names, signs, strict=True) if sign < 0]
    kept = [name for name, sign in zip(names, signs, strict=True) if sign > 0]
    if 0 < 2 * len(kept) < len(flipped):
        return f"Reversed: all but {listing(kept, 20)}."
    return f"Reversed: {listing(flipped, 20)}." if flipped else "No column is reversed."


def spanning_tree(weights: Array) -> list[tuple[int, int]]:
    """A maximum spanning tree of symmetric `weights` (p, p), by Prim's method from vertex 0.

    Returns (parent, child) pairs in the order grown, so each parent is already in the tree.
    """
    p = len(weights)
    outside = np.arange(p) > 0
    best = np.where(outside, weights[0], -np.inf)
    parent = np.zeros(p, dtype=int)
    tree = []
    for _ in range(p - 1):
        child = int(best.argmax())
        tree.append((int(parent[child]), child))
        outside[child] = False
        best[child] = -np.inf
        closer = outside & (weights[child] > best)
        best[closer] = weights[child, closer]
        parent[closer] = child
    return tree


def tree_signs(association: Array) -> Array:
    """The signs that make every edge of the Chow-Liu tree positive. The first is +1.

    `association` (p, p) is signed, and its size ranks the pairs.
    """
    signs = np.ones(len(association), dtype=int)
    for parent, child in spanning_tree(np.abs(association)):
        signs[child] = -signs[parent] if association[parent, child] < 0 else signs[parent]
    return signs


def two_colour(relations: Array) -> tuple[Array, list[int]]:
    """Signs s with sᵢsⱼ = relations[i, j] wherever that is not 0, or the reason there are none.

    `relations` (p, p) is symmetric with entries +1, −1 and 0; its diagonal is ignored. Returns
    the signs and a frustrated cycle: vertices whose relations, taken round the cycle, multiply
    to −1. The cycle is empty exactly when the signs meet every relation.
    """
    signs = tree_signs(relations)
    broken = np.argwhere(np.triu(relations * np.outer(signs, signs) < 0, 1))
    if not len(broken):
        return signs, []
    parent = {child: parent for parent, child in spanning_tree(np.abs(relations))}
    left, right = (_path_to_root(int(end), parent) for end in broken[0])
    shared = len(set(left) & set(right))
    return signs, left[: len(left) - shared + 1] + right[: len(right) - shared][::-1]


def _path_to_root(vertex: int, parent: dict[int, int]) -> list[int]:
    path = [vertex]
    while path[-1] in parent:
        path.append(parent[path[-1]])
    return path
