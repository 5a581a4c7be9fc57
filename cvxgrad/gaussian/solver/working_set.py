"""Newton's method for a user's statements, on the entries of K that may be nonzero.

A step costs the cube of their number. They are at first the edges of a given K and the entries that
the statements involve. Any other entry joins them when its Wᵢⱼ is outside its bounds.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from cvxgrad.convex.atoms.cones import Semidefinite
from cvxgrad.convex.linear import Affine, Linear
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.methods import by_newton
from cvxgrad.convex.terms import Answer, Decomposition, Term
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import inverse
from cvxgrad.gaussian.terms import placed, with_likelihood
from cvxgrad.util.aliases import Array

# The curvature is formed from one p x p matrix for each entry. This many numbers take 400 MB.
MAX_ENTRIES, MAX_NUMBERS = 1500, 50_000_000

MAX_ROUNDS = 8

# The check asks for small residuals, and Newton's method stops at a small gain, which is their
# square. So it is asked for this much more.
MARGIN = 1e-3

# The curvature's condition number is that of K squared. Above this entry of K, the variables are
# therefore whitened, unless there are so many that the dense constraints would be slow.
ILL_CONDITIONED, MAX_WHITENED = 1e4, 300


def answers(
    own: Decomposition, S: Array, bounds: Bounds, K: Array, settings: Settings
) -> Iterator[Answer]:
    """The answer after each round, for as long as the working set is small enough."""
    columns, (L, U) = own.slots[0].columns, bounds.full()
    involved = sum((t.A.adjoint_size(np.ones(t.b.size)) for t in own.terms), np.abs(own.c)) > 0
    x, kept = placed(own, K), (K != 0) | involved[columns] | (L == U)
    for _ in range(MAX_ROUNDS):
        free = np.setdiff1d(np.arange(own.size), columns[~kept])
        if len(free) > min(MAX_ENTRIES, MAX_NUMBERS / S.size):
            return
        unbounded = Bounds(np.where(kept, L, 0.0), np.where(kept, U, 0.0))
        found = _solved(with_likelihood(own, S, unbounded), x, free, settings)
        yield found
        x = found.x
        if (W := inverse(x[columns])) is None:
            return
        kept |= (W < S + L) | (W > S + U)


def _solved(problem: Decomposition, x: Array, free: Array, settings: Settings) -> Answer:
    """Newton's method from x, in variables u with x = basis · u that move only x[free]."""
    basis, start = sparse.eye_array(problem.size, format="csr")[:, free], x[free]
    columns, turns = problem.slots[0].columns, {}
    if x[columns].max() > ILL_CONDITIONED and len(free) <= MAX_WHITENED:
        root = _curvature_root(x, columns, free)
        basis, start = basis @ sparse.csr_array(np.linalg.inv(root)), root @ start
        # A matrix inequality is turned to its eigenvectors, where scaling its rows conditions it.
        matrices = [term for term in problem.terms if isinstance(term.atom, Semidefinite)]
        turns = {term: np.linalg.eigh(term.argument(x))[1] for term in matrices}

    def in_u(term: Term) -> Term:
        z = Affine(term.A.after(Linear(basis)), term.b)
        if (Q := turns.get(term)) is not None:
            z = z.mapped(Linear(sparse.csr_array(np.kron(Q.T, Q.T))), Q.shape)
        return Term(term.atom, z)

    changed = replace(problem, c=problem.c @ basis, terms=tuple(map(in_u, problem.terms)))
    found = by_newton(changed, replace(settings, tol=MARGIN * settings.tol), start).answer
    pairs = zip(problem.terms, found.multipliers, strict=True)
    ys = tuple(turns[term] @ y @ turns[term].T if term in turns else y for term, y in pairs)
    return replace(found, x=basis @ found.x, multipliers=ys)


def _curvature_root(x: Array, columns: Array, free: Array) -> Array:
    """A triangular R whose RᵀR is the curvature in x[free], and 1 for a user's variables."""
    entries = free[free <= columns.max()]
    whitening = np.linalg.inv(np.linalg.cholesky(x[columns]))
    changes = whitening @ (columns == entries[:, None, None]) @ whitening.T
    root = np.linalg.qr(changes.reshape(len(entries), -1).T, mode="r")
    return block_diag(root, np.eye(len(free) - len(entries)))
