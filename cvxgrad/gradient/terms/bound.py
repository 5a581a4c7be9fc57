"""A lower bound on a term's Hessian that holds on the whole space."""

from dataclasses import dataclass

import numpy as np

from cvxgrad.util.aliases import Array


@dataclass(frozen=True, eq=False)
class Bound:
    """A matrix M(θ), concave in θ, with G(x; θ) ⪰ M(θ) for every x:

        M(θ) = Σₐ θₐ linear[a] + Σⱼ minₖ(pieces[j, k] · θ) matrices[j].

    `linear` is (p, m, m), `pieces` is (J, k, p), and `matrices` is (J, m, m), each positive
    semidefinite. `flattens` says that the term can bend at the data and be flat far from them, so
    that the likelihood alone would not keep the tails of the density in place.
    """

    linear: Array
    pieces: Array
    matrices: Array
    flattens: bool = True

    @classmethod
    def between(cls, lower: Array, upper: Array, signed: bool) -> "Bound":
        """The bound for lower[a] ⪯ Gₐ(x) ⪯ upper[a], both (p, m, m).

        θₐGₐ ⪰ θₐ lower[a] + min(0, θₐ)(upper[a] − lower[a]), and the second part is needed only
        if the weights are `signed`.
        """
        varying = np.flatnonzero((lower != upper).any(axis=(1, 2)))
        kinked = varying if signed else varying[:0]
        pieces = np.zeros((len(kinked), 2, len(lower)))
        pieces[np.arange(len(kinked)), 1, kinked] = 1.0
        flattens = any(_flattens(lower[a], upper[a]) for a in varying)
        return cls(lower, pieces, upper[kinked] - lower[kinked], flattens)

    def at(self, theta: Array) -> Array:
        """M(θ), of shape (m, m)."""
        bound = np.einsum("a,ajk->jk", theta, self.linear)
        if len(self.pieces):
            bound += np.einsum("a,ajk->jk", (self.pieces @ theta).min(axis=1), self.matrices)
        return bound


def _flattens(lower: Array, upper: Array) -> bool:
    # A term that bends both ways equally can at most double the curvature of the others.
    return not np.array_equal(lower, -upper) and np.linalg.eigvalsh(lower)[0] <= 0
