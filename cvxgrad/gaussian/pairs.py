"""Matrices with an entry for each pair of columns, as users give them: penalties, bounds, K."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cvxgrad.data.names import as_names, is_unnamed, positions
from cvxgrad.errors import InputError
from cvxgrad.gaussian.bounds import Bounds, PairBounds, linked
from cvxgrad.graphs.edges import Edges, adjacency
from cvxgrad.graphs.signs import Signs, signs_of
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.frozen import freeze

Pairwise: TypeAlias = float | Array | dict[Name, Array]
"""One number for all pairs, a (p, p) matrix, or the rows of a labelled matrix by name."""


def as_square(value: Any, what: str) -> Array | dict[Name, Array]:
    """A copy of a square array, sparse matrix or frame. A frame keeps its names."""
    names = list(value) if isinstance(value, Mapping) else getattr(value, "columns", None)
    if isinstance(value, Mapping):
        value = list(value.values())
    elif names is not None and set(getattr(value, "index", ())) == set(names):
        value = value.loc[names]
    try:
        matrix = np.array(value.toarray() if hasattr(value, "toarray") else value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must hold numbers; got a {type(value).__name__}.") from None
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise InputError(f"{what} must be a square matrix; got the shape {matrix.shape}.")
    if np.isnan(matrix).any():
        raise InputError(f"{what} has a NaN at {tuple(np.argwhere(np.isnan(matrix))[0].tolist())}.")
    if names is None or is_unnamed(names):
        return freeze(np.ascontiguousarray(matrix))
    return freeze(dict(zip(as_names(names, len(matrix)), matrix, strict=True)))


def as_pairwise(value: Any, what: str, sign: int) -> Pairwise:
    """A number or a symmetric matrix, whose entries off the diagonal have this sign or are 0."""
    rule = f"{what} must be a number or a matrix, {'at least' if sign > 0 else 'at most'} 0"
    if value is None or isinstance(value, str | bool | complex):
        raise InputError(f"{rule}; got {value!r}.")
    if np.isscalar(value) or getattr(value, "ndim", None) == 0:
        if not sign * float(value) >= 0:
            raise InputError(f"{rule}; got {value!r}.")
        return float(value)
    square = as_square(value, what)
    matrix = np.array(list(square.values()) if isinstance(square, dict) else square)
    np.fill_diagonal(matrix, 0.0)
    for i, j in np.argwhere(sign * matrix < 0)[:1]:
        raise InputError(f"{rule}; its entry ({i}, {j}) is {matrix[i, j]:g}.")
    for i, j in np.argwhere(~np.isclose(matrix, matrix.T, rtol=1e-6, atol=0))[:1]:
        raise InputError(f"{what} must be symmetric; its entries ({i}, {j}) and ({j}, {i}) differ.")
    return square


def in_order(square: Array | dict[Name, Array], names: Sequence[Name], what: str) -> Array:
    """The (p, p) matrix for these columns: by name if both have names, else by position."""
    if len(square) != len(names):
        raise InputError(f"{what} has {len(square)} columns, and the data has {len(names)}.")
    if not isinstance(square, dict):
        return square
    matrix = np.array(list(square.values()))
    if is_unnamed(names):
        return matrix
    if unknown := [name for name in square if name not in names]:
        raise InputError(f"{what} names {listing(unknown)}, which the data does not have.")
    order = positions(list(square), names)
    return matrix[np.ix_(order, order)]


@dataclass(frozen=True, eq=False)
class Stated:
    """Bounds as a model states them, with no data. An error calls them `what`.

    Kᵢⱼ = 0 off the `graph`, and they hold for the columns times their `signs`.
    """

    lower: Pairwise
    upper: Pairwise
    what: str = "Each bound"
    graph: Edges | None = None
    signs: Signs | None = None

    def dense(self, names: Sequence[Name]) -> Bounds:
        if isinstance(self.lower, float) and isinstance(self.upper, float):
            bounds = Bounds.uniform(len(names), self.lower, self.upper)
        else:
            bounds = Bounds(*(_matrix(side, names, self.what) for side in (self.lower, self.upper)))
        if self.graph is not None:
            bounds = bounds.restricted(adjacency(self.graph, names))
        return bounds if self.signs is None else bounds.flipped(signs_of(self.signs, names))

    def sparse(self, names: Sequence[Name]) -> PairBounds | None:
        """None unless both bounds are numbers."""
        if not (isinstance(self.lower, float) and isinstance(self.upper, float)):
            return None
        p, graph = len(names), None
        if self.graph is not None:
            ends = np.array(positions(names, [end for edge in self.graph for end in edge]), int)
            graph = linked(p, ends[::2], ends[1::2])
        units = np.ones(p) if self.signs is None else signs_of(self.signs, names).astype(float)
        return PairBounds(self.lower, self.upper, units, graph)


def _matrix(value: Pairwise, names: Sequence[Name], what: str) -> Array:
    if isinstance(value, float):
        return np.full((len(names), len(names)), value)
    triangle = np.triu(in_order(value, names, what), 1)
    return np.ascontiguousarray(triangle + triangle.T)


def negative(value: Pairwise) -> Pairwise:
    return {name: -row for name, row in value.items()} if isinstance(value, dict) else -value


def named_by(model: Any) -> set[Name]:
    """The columns that a model or a search names, in a graph or as the keys of a mapping."""
    fields = getattr(model, "__dict__", {})
    graphs = (fields.get(name) or () for name in ("graph", "edges", "initial"))
    keys = (value for value in fields.values() if isinstance(value, dict))
    return {end for graph in graphs for edge in graph for end in edge}.union(*keys)
