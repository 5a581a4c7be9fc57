"""Terms made of ridge atoms f(wᵀx), whose Hessians f″(wᵀx) wwᵀ have rank one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxgrad.errors import InputError
from cvxgrad.gradient.terms.base import Term
from cvxgrad.gradient.terms.profiles import Profile, as_profile
from cvxgrad.util.aliases import Array

# A smaller matrix is multiplied sooner than it is converted. Above this share of nonzeros, BLAS is
# quicker too.
SPARSE_FROM, SPARSE_SHARE = 20_000, 0.02


def compact(matrix: Array) -> Any:
    """The matrix, in sparse form if it is nearly all zeros, as those of a wide `Quadratic` are."""
    if matrix.size < SPARSE_FROM or np.count_nonzero(matrix) > SPARSE_SHARE * matrix.size:
        return matrix
    from scipy.sparse import csr_array

    return csr_array(matrix)


@dataclass(frozen=True, eq=False)
class RidgeTerm(Term):
    """Σᵣ aᵣ fᵣ(wᵣᵀx) over R atoms, with a = loadings @ θ.

    The solvers work on the atoms, and never form a Hessian for each weight. A subclass gives
    `shape`, `directions` and `ridge_function`; or, in place of the last, `profile` and `bends` if
    the atoms have different functions.
    """

    def directions(self, m: int) -> Array:
        """The wᵣ, of shape (R, m)."""
        raise NotImplementedError

    def loadings(self, m: int) -> Array | None:
        """The (R, p) map from weights to atoms, or None if each atom has a weight of its own.

        An entry may be negative only if its atom has constant curvature.
        """
        return None

    def ridge_function(self) -> Profile:
        """The function that all the atoms share."""
        raise NotImplementedError

    def profile(self, t: Array) -> tuple[Array, Array]:
        """fᵣ′ and fᵣ″ at t = directions @ x. All three are (R, n)."""
        return self.ridge_function().derivatives(t)

    def primitive(self, t: Array) -> Array:
        """fᵣ itself at t, of shape (R, n)."""
        value = self.ridge_function().value
        if value is None:
            raise InputError(f"The Profile of the term {self.label!r} was given no value=.")
        return value(t)

    def bends(self, m: int) -> tuple[ArrayLike, ArrayLike]:
        """Bounds on fᵣ″: two numbers, or two arrays of shape (R,)."""
        function = self.ridge_function()
        return function.lower, function.upper

    def potential(self, x: Array) -> Array:
        return self._per_weight(self.primitive(self.directions(len(x)) @ x), len(x))

    def gradient(self, x: Array) -> Array:
        w = self.directions(len(x))
        return self._per_weight(np.einsum("rj,rn->rjn", w, self.profile(w @ x)[0]), len(x))

    def hessian(self, x: Array) -> Array:
        w = self.directions(len(x))
        return self._per_weight(np.einsum("rj,rk,rn->rjkn", w, w, self.profile(w @ x)[1]), len(x))

    def curvature(self, m: int) -> tuple[Array, Array]:
        w = self.directions(m)
        outer = w[:, :, None] * w[:, None, :]
        lower, upper = (np.reshape(bend, (-1, 1, 1)) for bend in self.bends(m))
        highest = self._per_weight(upper * outer, m) if np.isfinite(upper).all() else np.inf
        return self._per_weight(lower * outer, m), np.asarray(highest)

    def holds_users_code(self) -> bool:
        own_function = any(isinstance(value, Profile) for value in vars(self).values())
        return own_function or super().holds_users_code()

    def _per_weight(self, per_atom: Array, m: int) -> Array:
        loadings = self.loadings(m)
        if loadings is None:
            return per_atom
        summed = compact(loadings.T) @ per_atom.reshape(len(per_atom), -1)
        return summed.reshape(-1, *per_atom.shape[1:])


@dataclass(frozen=True, eq=False)
class Ridge(RidgeTerm):
    """Σᵣ θᵣ f(wᵣᵀx − cᵣ), with a weight for each row wᵣ of `vectors`, and cᵣ from `offsets`.

    `function` is "softplus", "logcosh", "hyperbola" (√(1 + t²)), "square" (t²/2), "linear",
    "arctan", "tanh", "sin", "cos", or a `Profile`. By default the weights of a convex function
    are non-negative, and those of any other are free.
    """

    vectors: Array
    function: str | Profile = "softplus"
    offsets: Array | float = 0.0

    def __post_init__(self) -> None:
        function = as_profile(self.function)
        try:
            vectors = np.array(self.vectors, dtype=float, ndmin=2)
            offsets = np.broadcast_to(np.asarray(self.offsets, dtype=float), len(vectors)).copy()
        except (TypeError, ValueError):
            vectors = offsets = np.array(np.nan)
        if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors.T + offsets).all():
            raise InputError(
                "Ridge takes finite directions as the rows of a matrix, and one offset or one "
                "for each direction."
            )
        convex = function.lower >= 0 and function.upper > 0
        domain = self.domain or ("nonnegative" if convex else "free")
        vars(self).update(vectors=vectors, offsets=offsets, domain=domain)

    def __repr__(self) -> str:
        return f"Ridge({len(self.vectors)} directions, {self.function!r}, domain={self.domain!r})"

    def shape(self, m: int) -> tuple[int, ...]:
        self._require_columns(m, self.vectors.shape[1], " for its directions")
        return (len(self.vectors),)

    def directions(self, m: int) -> Array:
        return self.vectors

    def ridge_function(self) -> Profile:
        return as_profile(self.function)

    def profile(self, t: Array) -> tuple[Array, Array]:
        return super().profile(t - np.reshape(self.offsets, (-1, 1)))

    def primitive(self, t: Array) -> Array:
        return super().primitive(t - np.reshape(self.offsets, (-1, 1)))
