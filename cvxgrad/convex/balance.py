"""Moving a solver's multipliers onto the dual's equality c + Σ Aᵀy = 0.

A small residual r of that equality proves nothing: the bound is off by rᵀx at the true optimum x,
which may be far away if the curvature is small. So the multipliers are corrected, each in
proportion to its room W:

    y ← y − W A Δ,    where (Σ AᵀWA) Δ = r.

For a smooth term W is the Hessian, and Δ is Newton's step. Along a flat direction that step is
long, y leaves the conjugate's domain, and there is no bound.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve
from scipy.sparse.linalg import LinearOperator, cg, splu

from cvxgrad.convex.linear import scale_rows
from cvxgrad.convex.terms import Term
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import ridged_cholesky

# An equation may be left off by the rounding of its sum, and by these shares of its terms that are
# not smooth, since projecting those undoes part of each correction. The second is for curved
# terms, and must not excuse a flat smooth term. The bound is exact for data that differ by as much.
EPSILON, LEFT_BY_KINKS, LEFT_BY_CONES = np.finfo(float).eps, 1e-12, 1e-9

MAX_ROUNDS = 8

# An interior-point method leaves noise in the multipliers of constraints that do not bind. If that
# cannot be balanced, those below these shares of the objective are set to 0, which is always valid.
IDLE = (1e-11, 1e-8)

# The system is factored if it has few unknowns, or few entries in each row. Otherwise conjugate
# gradients solve it.
MAX_DENSE, NEIGHBOURS, MAX_ITERATIONS = 1200, 7, 500

# Added to the unit diagonal, for directions in which no multiplier can move.
RIDGE = 1e-14

# A free multiplier gets this many times the room of the others in its equations.
FREE_ROOM = 1e3


@dataclass(frozen=True, eq=False)
class Balance:
    """The corrected multipliers, with each equation's residual, size and allowed share.

    `stiffness` is the system's diagonal, and `pivot` the least squared pivot at a unit diagonal, or
    NaN if it was not factored. `step` is the sum of the steps Δ, and `solve` gives any other Δ.
    """

    multipliers: tuple[Array, ...]
    residual: Array
    sizes: Array
    allowed: Array
    stiffness: Array
    pivot: float
    step: Array
    solve: Callable[[Array], Array]

    @property
    def shares(self) -> Array:
        return np.abs(self.residual) / np.maximum(self.sizes, np.finfo(float).tiny)

    @property
    def holds(self) -> bool:
        return bool((self.shares <= self.allowed).all())


@np.errstate(all="ignore")
def balance(
    terms: Sequence[Term], c: Array, x: Array, ys: Sequence[Array], scale: float, start: int = 0
) -> Balance:
    """Correct the multipliers found at x, for the equations from `start` on.

    `scale` is the size of the objective.
    """
    zs = [term.argument(x) for term in terms]
    ys = [_usable(term, z, y) for term, z, y in zip(terms, zs, ys, strict=True)]
    found = _corrected(terms, c, zs, ys, scale, start)
    if found.holds:
        return found
    units = np.abs(x) + np.minimum(scale / found.sizes, 1.0)
    for share in IDLE:
        fewer = [_unless_idle(t, units, y, share * scale) for t, y in zip(terms, ys, strict=True)]
        if any((new != old).any() for new, old in zip(fewer, ys, strict=True)):
            ys, other = fewer, _corrected(terms, c, zs, fewer, scale, start)
            if other.holds:
                return other
    return found


def _corrected(
    terms: Sequence[Term], c: Array, zs: list[Array], ys: list[Array], scale: float, start: int
) -> Balance:
    rooms = [_room(term, z, y, scale) for term, z, y in zip(terms, zs, ys, strict=True)]
    rooms = _bounded(terms, rooms, len(c))
    solve, stiffness, pivot = _solver(terms, rooms, len(c), start)
    wanted = np.arange(len(c)) >= start

    def residual(ys: Sequence[Array]) -> Array:
        return wanted * sum((term.pull(y) for term, y in zip(terms, ys, strict=True)), c)

    smooth, polyhedral, curved = _sizes(terms, ys, len(c))
    sizes = np.abs(c) + smooth + polyhedral + curved
    rounding = EPSILON * (16 + np.sqrt(sum(z.size for z in zs)))
    spare = LEFT_BY_KINKS * polyhedral + np.where(smooth > 0, LEFT_BY_KINKS, LEFT_BY_CONES) * curved
    strict = rounding + np.nan_to_num(spare / (smooth + polyhedral + curved))
    lenient = strict + np.nan_to_num(LEFT_BY_CONES * curved / (smooth + polyhedral + curved))
    left, total, rounds = residual(ys), np.zeros(len(c)), []
    for _ in range(MAX_ROUNDS):
        step = solve(left)
        moved = [
            y - _times(w, t.A @ step).reshape(y.shape)
            for t, w, y in zip(terms, rooms, ys, strict=True)
        ]
        ys = [term.atom.nearest(y) for term, y in zip(terms, moved, strict=True)]
        left, total = residual(ys), total + step
        if (np.abs(left) > strict * sizes).any():  # The correction may have added terms.
            sizes = np.maximum(sizes, sum(_sizes(terms, ys, len(c))))
        absorbed = curved.any() and (np.abs(residual(moved)) <= strict * sizes).all()
        allowed = lenient if absorbed else strict
        rounds.append(Balance(tuple(ys), left, sizes, allowed, stiffness, pivot, total, solve))
        if not (rounds[-1].shares > np.maximum(allowed / 100, rounding)).any():
            break
    return min(rounds, key=lambda each: (each.shares / each.allowed).max())


def _usable(term: Term, z: Array, y: Array) -> Array:
    """y in its domain. Near the edge of a smooth atom's, a solver's y is noise."""
    atom, y = term.atom, np.reshape(y, z.shape)
    if (margin := atom.margin(y)) is not None:
        slope = atom.gradient(z)
        y = np.where(2 * margin >= atom.margin(slope), y, slope)
    return atom.nearest(y)


def _unless_idle(term: Term, units: Array, y: Array, least: float) -> Array:
    """0 for the multipliers that move the objective by less than `least`, if they may be 0."""
    if term.atom.smooth:
        return y
    idle = term.atom.size(y) * term.atom.size(term.argument.size(units)) < least
    return term.atom.nearest(np.where(idle.all() if term.atom.axes == 2 else idle, 0.0, y))


def _room(term: Term, z: Array, y: Array, scale: float) -> Any:
    """A multiplier that has rounded onto the edge of its domain has no room."""
    room, margin = term.atom.room(z, y, scale), term.atom.margin(y)
    return room if margin is None or room.ndim > 1 else np.where(margin.ravel() > 0, room, 0.0)


def _sizes(terms: Sequence[Term], ys: Sequence[Array], count: int) -> Array:
    """(3, count): the size of each equation's smooth, polyhedral and curved terms."""
    sizes = np.zeros((3, count))
    for term, y in zip(terms, ys, strict=True):
        kind = 0 if term.atom.smooth else 1 if term.atom.polyhedral else 2
        sizes[kind] += term.A.adjoint_size(term.atom.size(y).ravel())
    return sizes


def _bounded(terms: Sequence[Term], rooms: list[Any], count: int) -> list[Any]:
    """The rooms, with a finite one for each free multiplier."""
    free = [room.ndim == 1 and not np.isfinite(room).all() for room in rooms]
    if not any(free):
        return rooms
    finite = [np.nan_to_num(r, posinf=0.0) if f else r for r, f in zip(rooms, free, strict=True)]
    stiffness = _diagonal(terms, finite, count)
    stiffness = np.where(stiffness > 0, stiffness, stiffness.max() or 1.0)
    for k in np.flatnonzero(free).tolist():
        reach = terms[k].A.size(1 / np.sqrt(stiffness)) ** 2
        finite[k] = np.where(np.isfinite(rooms[k]) | (reach == 0), finite[k], FREE_ROOM / reach)
    return finite


def _diagonal(terms: Sequence[Term], rooms: Sequence[Any], count: int) -> Array:
    diagonals = [room if room.ndim == 1 else room.diagonal() for room in rooms]
    parts = (term.A.adjoint_size(d, 2) for term, d in zip(terms, diagonals, strict=True))
    return sum(parts, np.zeros(count))


def _times(room: Any, dz: Array) -> Array:
    return room * dz if room.ndim == 1 else room @ dz


def _solver(
    terms: Sequence[Term], rooms: Sequence[Any], count: int, start: int
) -> tuple[Callable[[Array], Array], Array, float]:
    """r ↦ Δ, from the system scaled to a unit diagonal; the diagonal; and the least pivot."""
    pairs, pivot = list(zip(terms, rooms, strict=True)), np.nan
    if count <= MAX_DENSE:
        G = sum((term.A.gram(room) for term, room in pairs), np.zeros((count, count)))
    else:
        G = _sparse_system(pairs, count)
    diagonal = _diagonal(terms, rooms, count) if G is None else G.diagonal()
    units = np.where((diagonal > 0) & (np.arange(count) >= start), 1 / np.sqrt(diagonal), 0.0)

    def times(v: Array) -> Array:
        return units * sum(term.pull(_times(room, term.A @ (units * v))) for term, room in pairs)

    def iterated(r: Array) -> Array:
        system = LinearOperator((count, count), times, dtype=float)
        return cg(system, r, rtol=1e-5, maxiter=MAX_ITERATIONS)[0]

    inverse: Callable[[Array], Array] = iterated
    if not np.isfinite(diagonal).all():
        inverse = partial(np.multiply, np.nan)
    elif isinstance(G, np.ndarray):
        factor = ridged_cholesky(G * units * units[:, None] + np.diag(RIDGE + (units == 0)))
        inverse = partial(cho_solve, (factor, True), check_finite=False)
        pivot = float((factor.diagonal() ** 2 * (units > 0)).min())
    elif G is not None:
        G = G * units * units[:, None] + sparse.diags_array(RIDGE + (units == 0))
        inverse = splu(G.tocsc(), "MMD_AT_PLUS_A", 0.0).solve
    return lambda r: units * inverse(units * r), diagonal, pivot


def _sparse_system(pairs: list[tuple[Term, Any]], count: int) -> Any:
    """Σ AᵀWA, or None unless it is so sparse that its factors will be too."""
    if any(term.A.blocks or room.ndim > 1 for term, room in pairs):
        return None
    if sum((np.diff(term.A.plain.indptr) ** 2.0).sum() for term, _ in pairs) > 50 * count:
        return None
    A = sparse.vstack([term.A.plain for term, _ in pairs], format="csr")
    G = A.T @ scale_rows(A, np.concatenate([room for _, room in pairs]))
    return G if G.nnz <= NEIGHBOURS * count else None
