"""Reading CVXPY's affine expressions as matrices, without compiling them."""

from collections.abc import Container, Iterable, Sequence
from itertools import chain, count
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.convex.linear import Affine, Linear, positions, selection
from cvxgrad.convex.terms import Slot
from cvxgrad.util.aliases import Array

# These atoms only rearrange entries, so applying one to the entries' positions gives its matrix.
REARRANGING = (
    {"index", "special_index", "transpose", "reshape", "Promote", "broadcast_to", "conj", "real"}
    | {"Hstack", "Vstack", "Concatenate", "diag_vec", "diag_mat", "upper_tri"}
    | {"nonneg_wrap", "nonpos_wrap", "psd_wrap", "nsd_wrap", "symmetric_wrap"}
)

# A constant matrix with fewer entries, or a smaller share of nonzeros, is held as a sparse one.
DENSE_ENTRIES, DENSE_SHARE = 2000, 0.1


class Reader:
    """Lays the variables out in one vector x, and reads affine expressions as maps of x."""

    def __init__(self, variables: Iterable[cp.Variable]) -> None:
        self.slots: dict[int, Slot] = {}
        self.size = 0
        self._known: dict[int, tuple[cp.Expression, Affine]] = {}
        names: set[str] = set()
        for variable in variables:
            own = _free_entries(variable)
            columns = np.where(own < 0, -1, own + self.size)
            names.add(name := unused(variable.name(), names))
            self.slots[variable.id] = Slot(name, columns, variable)
            self.size += int(own.max(initial=-1)) + 1

    def __call__(self, expression: cp.Expression) -> Affine:
        if id(expression) not in self._known:  # Holding the expression keeps its id from reuse.
            self._known[id(expression)] = expression, self._read(expression)
        return self._known[id(expression)][1]

    def _read(self, expression: cp.Expression) -> Affine:
        if expression.is_constant():
            nothing = Linear(sparse.csr_array((expression.size, self.size)))
            return Affine(nothing, constant(expression))
        if (own := self._columns(expression)) is not None:
            return Affine(selection(own, self.size), np.zeros(expression.shape))
        parts = [
            self(each).mapped(M, expression.shape) if isinstance(M, Linear) else self(each).times(M)
            for each, M in linear_parts(expression)
        ]
        return sum(parts[1:], parts[0])

    def _columns(self, expression: Any) -> Array | None:
        """Where in x each entry is, if the expression only rearranges one variable."""
        if isinstance(expression, cp.Variable):
            return self.slots[expression.id].columns
        if type(expression).__name__ not in REARRANGING or len(expression.args) > 1:
            return None
        inner = self._columns(expression.args[0])
        return None if inner is None else _moved(expression, [inner + 1.0]) - 1


def constant(expression: cp.Expression) -> Array:
    """The value of a constant expression, as a dense array."""
    value = stored(expression)
    value = value.toarray() if sparse.issparse(value) else value
    return np.asarray(value, dtype=float).reshape(expression.shape)


def linear_parts(atom: Any) -> Sequence[tuple[cp.Expression, Any]]:
    """An affine atom as a sum of matrices, each applied to one of its flattened arguments.

    A diagonal one is given by its factors, in the atom's shape or as one number.
    """

    def spread(argument: Any, factor: Any = 1.0) -> tuple[cp.Expression, Any]:
        if argument.shape == atom.shape:
            return argument, factor
        index = np.broadcast_to(positions(argument.shape), atom.shape)
        return argument, selection(index, argument.size, factor)

    kind, arguments = type(atom).__name__, atom.args
    if kind in REARRANGING:
        return _rearranged(atom)
    match kind:
        case "AddExpression":
            return [spread(argument) for argument in arguments]
        case "NegExpression":
            return [spread(arguments[0], -1.0)]
        case "multiply":
            factor, other = arguments if arguments[0].is_constant() else arguments[::-1]
            return [spread(other, constant(factor))]
        case "DivExpression":
            return [spread(arguments[0], 1 / constant(arguments[1]))]
        case "Sum":
            axes, shape = reduced_axes(atom), arguments[0].shape
            sums = positions(tuple(1 if k in axes else n for k, n in enumerate(shape)))
            spreading = selection(np.broadcast_to(sums, shape), atom.size).plain
            return [(arguments[0], Linear(spreading.T.tocsr()))]
        case "MulExpression" if all(argument.ndim in (1, 2) for argument in arguments):
            return [_product(*arguments)]
    return _differentiated(atom)


def reduced_axes(atom: Any) -> tuple[int, ...]:
    """The axes of its argument along which an atom such as a sum or a norm works."""
    every = np.arange(atom.args[0].ndim)
    return tuple((every if atom.axis is None else every[np.atleast_1d(atom.axis)]).tolist())


def stored(expression: cp.Expression) -> Any:
    """The value of a constant expression, dense or sparse as CVXPY holds it."""
    if type(expression).__name__ == "Promote":
        return np.broadcast_to(constant(expression.args[0]).item(), expression.shape)
    return expression.value if expression.size else np.zeros(expression.shape)


def unused(name: str, taken: Container[str]) -> str:
    """`name`, with a number after it if it is taken."""
    return next(
        each for each in chain([name], (f"{name}_{k}" for k in count(2))) if each not in taken
    )


def _free_entries(variable: cp.Variable) -> Array:
    """A number for each entry: the same for entries that are equal, and −1 for fixed zeros."""
    attributes, index = variable.attributes, np.full(variable.shape, -1)
    if attributes["diag"]:
        np.fill_diagonal(index, np.arange(len(index)))
    elif attributes["sparsity"]:
        index[variable.sparse_idx] = np.arange(len(variable.sparse_idx[0]))
    elif attributes["symmetric"] or attributes["PSD"] or attributes["NSD"]:
        i, j = np.triu_indices(variable.shape[-1])
        index[..., i, j] = index[..., j, i] = positions((*variable.shape[:-2], len(i)))
    else:
        return positions(variable.shape)
    return index


def _moved(atom: Any, numbers: list[Array]) -> Array:
    """Where a rearranging atom puts some positive whole numbers. Its own zeros stay 0."""
    moved = atom.numeric(numbers)
    moved = moved.toarray() if sparse.issparse(moved) else moved
    return np.asarray(moved).astype(int).reshape(atom.shape)


def _rearranged(atom: Any) -> list[tuple[cp.Expression, Linear]]:
    starts = np.cumsum([1, *(argument.size for argument in atom.args)])
    placed = list(zip(atom.args, starts, strict=False))
    index = _moved(atom, [positions(argument.shape) + float(start) for argument, start in placed])
    return [
        (each, selection(np.where(index < start + each.size, index - start, -1), each.size))
        for each, start in placed
    ]


def _product(first: cp.Expression, second: cp.Expression) -> tuple[cp.Expression, Linear]:
    """C @ Z applies C to each column of Z, and Z @ C applies Cᵀ to each row."""
    on_left = first.is_constant()
    C, Z = (stored(first), second) if on_left else (stored(second).T, first)
    C = C.reshape(1, -1) if C.ndim == 1 else C
    (rows, columns), copies = C.shape, Z.size // C.shape[1]
    if sparse.issparse(C) or not _is_dense(C):
        M = sparse.csr_array(C, dtype=float)
        if copies > 1:
            eye = sparse.eye_array(copies)
            M = sparse.kron(M, eye, "csr") if on_left else sparse.kron(eye, M, "csr")
        return Z, Linear(M)
    taken = positions((columns, copies)).T if on_left else positions((copies, columns))
    placed = positions((copies, rows)).T if on_left else positions((copies, rows))
    left, right = selection(placed, placed.size).plain, selection(taken, Z.size).plain
    blocks = (np.asarray(C, dtype=float),) * copies
    return Z, Linear(sparse.csr_array((placed.size, Z.size)), left, blocks, right)


def _is_dense(C: Array) -> bool:
    sample = C[:: max(1, len(C) // 1000)]
    full = np.count_nonzero(sample) > DENSE_SHARE * sample.size
    return C.size >= DENSE_ENTRIES and len(C) > 1 and bool(full)


def _differentiated(atom: Any) -> list[tuple[cp.Expression, Linear]]:
    """Any other affine atom, from CVXPY's gradient, whose entries are in Fortran's order."""
    stand_ins = [
        cp.Constant(constant(each))
        if each.is_constant()
        else cp.Variable(each.shape, value=np.zeros(each.shape))
        for each in atom.args
    ]
    gradients, parts = atom.copy(stand_ins).grad, []
    for argument, stand_in in zip(atom.args, stand_ins, strict=True):
        if not argument.is_constant():
            G = gradients[stand_in]
            G = sparse.csr_array(G.T if sparse.issparse(G) else np.atleast_2d(G).T)
            parts.append((argument, Linear(G[_fortran(atom.shape)][:, _fortran(argument.shape)])))
    return parts


def _fortran(shape: tuple[int, ...]) -> Array:
    return positions(shape[::-1]).T.ravel()
