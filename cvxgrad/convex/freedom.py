"""The directions in which binding constraints and the kinks of penalties hold the variables.

At the optimum a term that is not smooth keeps its argument on a face: of its cone, or of its graph.
The normals of that face are what it takes from the degrees of freedom.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import null_space
from scipy.sparse.csgraph import connected_components, structural_rank

from cvxgrad.convex.atoms.cones import ConeAtom, Nonnegative, Semidefinite, Zero
from cvxgrad.convex.atoms.norms import LambdaMax, Maximum, NormInf
from cvxgrad.convex.solver.scales import objective_scale, variable_units
from cvxgrad.convex.terms import Answer, Decomposition, Term
from cvxgrad.util.aliases import Array

# An argument below this share of its own terms is at its bound or its kink.
AT_BOUND = 1e-8

# Eigenvalues and singular values are known to fewer digits.
SAME_EIGENVALUE = 1e-6

# On a cone's boundary the multiplier is orthogonal to the argument, to within this cosine.
TANGENT = 1e-4

# A variable at zero counts as this share of its unit, in the size of an argument's terms.
SMALLEST = 1e-3

# Of unit normals, a combination this short is zero.
DEPENDENT = 1e-9

# Ranks in more variables than this are read from the pattern of nonzeros.
MAX_RANKED = 2000


@dataclass(frozen=True, eq=False)
class Face:
    """A term's sparse `normals` over x. Those of a large matrix are only counted, as `more`."""

    normals: Any
    more: int = 0

    def __bool__(self) -> bool:
        return bool(self.normals.shape[0] or self.more)


def faces(problem: Decomposition, answer: Answer, terms: Sequence[Term]) -> dict[Term, Face]:
    """The face of each of the `terms`."""
    if not terms:
        return {}
    x, ys = answer.x, dict(zip(problem.terms, answer.multipliers, strict=True))
    units = variable_units(problem)
    scale, found = objective_scale(problem, x, units), {}
    for term in terms:
        size = term.argument.size(np.maximum(np.abs(x), SMALLEST * units))
        face = (_entries, _rows, _matrix)[term.atom.axes]
        own = face(term.atom, term.argument(x), ys[term] / scale, np.where(size > 0, size, 1.0))
        found[term] = Face(own.normals @ term.A.tocsr(), own.more)
    return found


def count_held(problem: Decomposition, found: Sequence[Face]) -> int:
    """The rank of the normals, less what the auxiliaries absorb.

    Normals that are only counted are taken to be independent of the others.
    """
    if not any(found):
        return 0
    N = stacked_normals(problem, found)
    absorbed = _rank(N[:, problem.free :]) if problem.size > problem.free else 0
    return min(_rank(N) - absorbed + sum(face.more for face in found), problem.free)


def stacked_normals(problem: Decomposition, found: Sequence[Face]) -> Any:
    nothing = sparse.csr_array((0, problem.size))
    return sparse.vstack([nothing, *(face.normals for face in found)], format="csr")


def free_directions(N: Any, units: Array) -> Array:
    """An orthonormal basis of the null space of the sparse N, for x / units."""
    if not N.shape[0]:
        return np.eye(len(units))
    rows = N.toarray() * units
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
    basis = null_space(np.linalg.qr(rows, mode="r"), rcond=DEPENDENT)
    return np.where(np.linalg.norm(basis, axis=1, keepdims=True) > DEPENDENT, basis, 0.0)


def _entries(atom: Any, z: Array, y: Array, size: Array) -> Face:
    held = (np.abs(z) <= AT_BOUND * size) | isinstance(atom, Zero)
    if isinstance(atom, Nonnegative):  # Of a slack and its multiplier, the smaller is the zero.
        held |= z / size < -y * size
    return Face(_picking(held))


def _rows(atom: Any, z: Array, y: Array, size: Array) -> Face:
    """Ties hold a maximum. The others are held at their tip, and a cone also on its boundary."""
    size, places = size.max(axis=1, keepdims=True), np.arange(z.size).reshape(z.shape)
    at_tip = (np.abs(z) <= AT_BOUND * size).all(axis=1) & (not isinstance(atom, Maximum))
    normals = [_picking(np.broadcast_to(at_tip[:, None], z.shape))]
    if isinstance(atom, Maximum | NormInf):
        signs = np.sign(z) if isinstance(atom, NormInf) else np.ones(z.shape)
        top = places[np.arange(len(z)), (signs * z).argmax(axis=1), None]
        tied = (signs * z >= (signs * z).flat[top] - AT_BOUND * size) & (places != top)
        signed = sparse.diags_array(signs.ravel(), format="csr")
        normals.append(signed[places[tied]] - signed[np.broadcast_to(top, z.shape)[tied]])
    elif isinstance(atom, ConeAtom):
        pull, length = np.abs(y).max(axis=1), np.abs(z).max(axis=1)
        is_tangent = np.abs((y * z).sum(axis=1)) < TANGENT * pull * length
        pressed = is_tangent & (pull * size[:, 0] ** 2 > AT_BOUND * length)
        each = sparse.csr_array((y.ravel(), places.ravel(), np.r_[places[:, 0], z.size]))
        normals.append(each[pressed & ~at_tip])
    return Face(sparse.vstack(normals, format="csr"))


def _matrix(atom: Any, z: Array, y: Array, size: Array) -> Face:
    """A low rank holds uᵀZv at zero for null vectors u and v. A repeated eigenvalue is alike."""
    is_symmetric = isinstance(atom, Semidefinite | LambdaMax)
    if isinstance(atom, Semidefinite):
        roots = np.sqrt(size.diagonal())
        values, vectors = np.linalg.eigh(z / np.outer(roots, roots) + y * np.outer(roots, roots))
        U = V = vectors[:, values < AT_BOUND] / roots[:, None]
    elif isinstance(atom, LambdaMax):
        values, vectors = np.linalg.eigh(z)
        U = V = vectors[:, values > values[-1] - SAME_EIGENVALUE * size.max()]
    else:
        left, values, right = np.linalg.svd(z)
        rank = np.count_nonzero(values > SAME_EIGENVALUE * size.max())
        U, V = left[:, rank:], right[rank:].T
    is_free = int(isinstance(atom, LambdaMax))  # The top eigenvalue itself may move.
    i, j = np.indices((U.shape[1], V.shape[1])).reshape(2, -1)
    i, j = (i[i <= j], j[i <= j]) if is_symmetric else (i, j)
    if z.size > MAX_RANKED:
        return Face(sparse.csr_array((0, z.size)), len(i) - is_free)
    normals = (U.T[i, :, None] * V.T[j, None, :]).reshape(len(i), z.size)
    if is_free:
        normals = (normals - np.outer(i == j, normals[0]))[1:]
    return Face(sparse.csr_array(normals))


def _picking(mask: Array) -> Any:
    places = np.flatnonzero(mask)
    entries = np.ones(len(places)), places, np.arange(len(places) + 1)
    return sparse.csr_array(entries, (len(places), mask.size))


def _rank(N: Any) -> int:
    """Most constraints hold one variable each, or a chain of them, and need no factorisation."""
    N.eliminate_zeros()
    N.sort_indices()
    counts = np.diff(N.indptr)
    leading = N.indices[N.indptr[:-1][counts > 0]]
    if len(np.unique(leading)) == len(leading):  # The rows are in echelon form.
        return len(leading)
    pinned = np.zeros(N.shape[1], dtype=bool)
    pinned[N[counts == 1].indices] = True
    if pinned.any():
        return int(pinned.sum()) + _rank(N[counts > 1][:, ~pinned])
    N = N[counts > 0][:, np.unique(N.indices)]
    is_pair = np.diff(N.indptr) == 2
    if (is_tie := is_pair & (N.sum(axis=1) == 0)).any():
        groups = _groups(N[is_tie])
        return N.shape[1] - groups.shape[1] + _rank(N[~is_tie] @ groups)
    if N.shape[1] <= MAX_RANKED:
        return N.shape[1] - free_directions(N, 1 / np.sqrt(N.power(2).sum(axis=0))).shape[1]
    # Other pairs are taken to agree with each other, and the rest count once for each pattern.
    groups, rest = _groups(N[is_pair]), abs(N[~is_pair])
    keys = rest @ np.random.default_rng(0).random(N.shape[1])
    rest = rest[np.unique(keys, return_index=True)[1]] @ groups
    return int(N.shape[1] - groups.shape[1] + (structural_rank(rest) if rest.nnz else 0))


def _groups(pairs: Any) -> Any:
    """The indicator matrix of the groups of variables that these rows tie together."""
    count, labels = connected_components(abs(pairs).T @ abs(pairs), directed=False)
    return sparse.eye_array(count, format="csr")[labels]
