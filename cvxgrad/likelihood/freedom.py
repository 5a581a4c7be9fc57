"""Degrees of freedom: the directions that the data decide, and that no constraint or kink holds."""

import numpy as np
from scipy import sparse
from scipy.linalg import orth

from cvxgrad.convex.atoms.cones import Zero
from cvxgrad.convex.freedom import MAX_RANKED, count_held, faces, free_directions, stacked_normals
from cvxgrad.convex.optimum import Optimum
from cvxgrad.convex.solver.smooth import Smooth
from cvxgrad.convex.terms import Decomposition, Term
from cvxgrad.likelihood.program import Program
from cvxgrad.util.aliases import Array

# With a unit diagonal, an eigenvalue or a squared pivot of the curvature below this is a zero.
FLAT = 1e-12


def degrees_of_freedom(program: Program, found: Optimum) -> tuple[float, tuple[str, ...]]:
    """The count, which is a float under a smooth penalty; and the inequalities that bind.

    With curvatures H of the log-likelihood and P of the penalty, it is tr((H + P)⁺H) over the
    directions that keep each binding constraint binding.
    """
    problem, answer = program.terms, found.answer
    held = faces(problem, answer, [term for term in program.restraints if not term.atom.smooth])
    active = tuple(
        part.name
        for part, terms in program.bounds.items()
        if any(held.get(term) and not isinstance(term.atom, Zero) for term in terms)
    )
    penalties = [term for term in program.restraints if term.atom.smooth]
    is_known = problem.size <= MAX_RANKED and all(term.atom.smooth for term in program.loss)
    is_definite = not found.balanced.pivot <= FLAT
    if not is_known or any(face.more for face in held.values()) or (is_definite and not penalties):
        return problem.free - count_held(problem, list(held.values())), active
    H, P = (curvature(problem, terms, answer.x) for terms in (program.loss, penalties))
    units = 1 / np.sqrt(np.where((H + P).diagonal() > 0, (H + P).diagonal(), 1.0))
    H, P = (each * units * units[:, None] for each in (H, P))
    N = stacked_normals(problem, list(held.values()))
    free = free_directions(N, np.r_[units, np.ones(problem.size - problem.free)])[: problem.free]
    free = orth(free) if problem.size > problem.free and free.size else free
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
