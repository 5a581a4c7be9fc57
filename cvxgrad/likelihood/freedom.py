"""Degrees of freedom: the directions that the data decide, and that no constraint or kink holds."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import null_space

from cvxgrad.convex.atoms.cones import Nonnegative, Zero
from cvxgrad.convex.conic.normals import RANK_TOLERANCE, normals
from cvxgrad.convex.forms import conic
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.convex.solver.scales import objective_scale, rescaled, variable_units
from cvxgrad.convex.solver.smooth import Smooth
from cvxgrad.convex.solver.step import conic_step
from cvxgrad.convex.terms import Answer, Decomposition, Term
from cvxgrad.likelihood.program import Program
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky

# An argument below this share of its own terms is at its bound or its kink.
AT_BOUND = 1e-8

# With a unit diagonal, an eigenvalue or a squared pivot of the curvature below this is a zero.
FLAT = 1e-12

# Ranks in more variables than this are read from the pattern of nonzeros.
MAX_RANKED = 2000


def degrees_of_freedom(program: Program, answer: Answer) -> tuple[float, tuple[str, ...]]:
    """The count, which is a float under a smooth penalty; and the inequalities that bind.

    With curvatures H of the log-likelihood and P of the penalty, it is tr((H + P)⁺H) over the
    directions that keep each binding constraint binding.
    """
    problem, x = program.terms, answer.x
    kinked = [term for term in program.restraints if not term.atom.smooth]
    held = _held(problem, kinked, answer)
    active = tuple(
        part.name
        for part, terms in program.bounds.items()
        if any(_binds(term, held) for term in terms)
    )
    N = sparse.vstack([sparse.csr_array((0, problem.free)), *held.values()], format="csr")
    penalties = [term for term in program.restraints if term.atom.smooth]
    if not _may_be_flat(program, bool(penalties)):
        return problem.free - _rank(N), active
    H, P = (curvature(problem, terms, x) for terms in (program.loss, penalties))
    units = 1 / np.sqrt(np.where((H + P).diagonal() > 0, (H + P).diagonal(), 1.0))
    H, P = (each * units * units[:, None] for each in (H, P))
    if (
        not penalties
        and (factor := cholesky(H)) is not None
        and factor.diagonal().min() ** 2 > FLAT
    ):
        return problem.free - _rank(N), active
    free = free_directions(N, units)
    values, vectors = np.linalg.eigh(free.T @ (H + P) @ free)
    if not penalties:
        return int(np.sum(values > FLAT)), active
    whitened = free @ vectors[:, values > FLAT] / np.sqrt(values[values > FLAT])
    return float(np.sum(whitened * (H @ whitened))), active


def curvature(problem: Decomposition, terms: list[Term], x: Array) -> Array:
    """The Hessian of smooth terms in the user's variables, as a dense matrix."""
    H = Smooth(terms, problem.c, np.ones(problem.size), 1.0)(x).curvature
    H = H[: problem.free][:, : problem.free]
    return H.toarray() if sparse.issparse(H) else H


def free_directions(N: Any, units: Array) -> Array:
    """An orthonormal basis of the null space of the sparse N, for x / units."""
    if not N.shape[0]:
        return np.eye(len(units))
    rows = N.toarray() * units
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
    basis = null_space(np.linalg.qr(rows, mode="r"), rcond=RANK_TOLERANCE**2)
    return np.where(np.linalg.norm(basis, axis=1, keepdims=True) > RANK_TOLERANCE**2, basis, 0.0)


def is_plain(problem: Decomposition, term: Term) -> bool:
    """Whether a term acts entry by entry, and on the user's variables alone."""
    has_auxiliaries = problem.size > problem.free and term.A.tocsr()[:, problem.free :].nnz
    return term.atom.axes == 0 and not has_auxiliaries


def _binds(term: Term, held: dict[Term, Any]) -> bool:
    return not isinstance(term.atom, Zero) and term in held and held[term].shape[0] > 0


def _may_be_flat(program: Program, is_penalized: bool) -> bool:
    """Whether the curvature is known, and is worth looking at."""
    free, loss = program.terms.free, program.loss
    if free > MAX_RANKED or not all(term.atom.smooth for term in loss):
        return False
    diagonal = (t.A.plain for t in loss if t.atom.axes == 0 and not t.A.blocks)
    is_seen = any(np.diff(A.indptr).max() == 1 and len(set(A.indices)) == free for A in diagonal)
    return is_penalized or not is_seen


def _held(problem: Decomposition, terms: list[Term], answer: Answer) -> dict[Term, Any]:
    """For each term, the sparse normals of the directions in which it holds the variables."""
    if not terms:
        return {}
    x, ys = answer.x, dict(zip(problem.terms, answer.multipliers, strict=True))
    units = variable_units(problem)
    scale, held = objective_scale(problem, x, units), {}
    for part in problem.parts:
        own = [problem.terms[k] for k in part.terms if problem.terms[k] in terms]
        if len(own) == 1 and is_plain(problem, term := own[0]):
            size = term.argument.size(np.maximum(np.abs(x), 1e-3 * units)).ravel()
            distance, is_held = np.abs(term.argument(x)).ravel(), isinstance(term.atom, Zero)
            if isinstance(term.atom, Nonnegative):  # Of a slack and its multiplier, one is zero.
                is_held = distance * scale < -ys[term].ravel() * size**2
            held[term] = term.A.tocsr()[is_held | (distance <= AT_BOUND * size)][:, : problem.free]
        elif own:
            pull = np.sum([term.pull(ys[term]) for term in own], axis=0)
            found = _curved_normals(problem, own, x, pull, units, scale)
            held[next((t for t in own if not isinstance(t.atom, Zero)), own[0])] = found
    return held


def _curved_normals(
    problem: Decomposition, terms: list[Term], x: Array, pull: Array, units: Array, scale: float
) -> Any:
    """x is the best step from itself under the terms' own `pull`, and that step has a witness."""
    form = rescaled(conic(terms, np.zeros(problem.size), units).form, units, scale)
    local = Quadratic(0.0, pull * units / scale, sparse.eye_array(problem.size, format="csr"))
    _, (witness,) = conic_step(x / units, local, [form])
    slack = form.b - form.A @ witness.anchor
    N = normals(form.A, form.cones, problem.free, slack, witness.multipliers)
    N = np.where(np.abs(N) > RANK_TOLERANCE, N, 0.0)
    return sparse.csr_array(N[N.any(axis=1)] / units[: problem.free])


def _rank(N: Any) -> int:
    """Most constraints hold one variable each, or a chain of them, and need no factorisation."""
    N.eliminate_zeros()
    pinned = np.zeros(N.shape[1], dtype=bool)
    pinned[N[np.diff(N.indptr) == 1].indices] = True
    N = N[:, ~pinned]
    N = N[np.diff(N.indptr) > 0]
    N.sort_indices()
    if len(set(N.indices[N.indptr[:-1]])) == N.shape[0]:  # The rows are in echelon form.
        return int(pinned.sum()) + N.shape[0]
    if N.shape[1] > MAX_RANKED:
        return int(pinned.sum()) + _large_rank(N)
    lengths = np.sqrt(N.power(2).sum(axis=0))
    return len(pinned) - free_directions(N, 1 / np.where(lengths > 0, lengths, 1.0)).shape[1]


def _large_rank(N: Any) -> int:
    """Differences of pairs leave one direction free for each connected group of variables."""
    from scipy.sparse.csgraph import connected_components, structural_rank

    if (np.diff(N.indptr) <= 2).all() and not N.sum(axis=1)[np.diff(N.indptr) == 2].any():
        labels = connected_components(abs(N).T @ abs(N), directed=False)[1]
        anchored = np.unique(labels[N[np.diff(N.indptr) == 1].indices])
        return int(N.shape[1] - (labels.max() + 1) + len(anchored))
    return int(structural_rank(N))
