"""The soft maximum of several affine functions."""

from dataclasses import dataclass

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.gradient.terms.base import Term
from cvxgrad.util.aliases import Array


@dataclass(frozen=True, eq=False)
class LogSumExp(Term):
    """θ log Σᵣ exp(wᵣᵀx − cᵣ), for the rows wᵣ of `vectors` and the `offsets` cᵣ.

    It gathers mass where the largest of the affine functions changes. With π the softmax, its
    gradient is the mean of the wᵣ under π, and its Hessian is their covariance.

    By default the wᵣ are the axes, which gives a soft maximum of the columns. `vectors` of shape
    (p, R, m) make p such potentials, each with its own weight.
    """

    vectors: Array | None = None
    offsets: Array | float = 0.0

    domain = "nonnegative"

    def __post_init__(self) -> None:
        offsets = np.array(self.offsets, dtype=float)
        vectors = None if self.vectors is None else np.array(self.vectors, dtype=float)
        if vectors is not None and (vectors.ndim not in (2, 3) or not vectors.size):
            raise InputError("LogSumExp takes vectors of shape (R, m) or (p, R, m).")
        if not all(np.isfinite(part).all() for part in (offsets, vectors) if part is not None):
            raise InputError("The vectors and offsets of LogSumExp must be finite.")
        vars(self).update(vectors=vectors, offsets=offsets)

    def __repr__(self) -> str:
        return f"LogSumExp({'' if self.vectors is None else f'{self.vectors.shape} vectors'})"

    def shape(self, m: int) -> tuple[int, ...]:
        *each, width = (m, m) if self.vectors is None else self.vectors.shape
        self._require_columns(m, width, " for its vectors")
        if np.shape(self.offsets) not in ((), tuple(each), (each[-1],)):
            raise InputError(f"The term {self.label!r} takes one offset, or one for each vector.")
        return tuple(each[:-1])

    def potential(self, x: Array) -> Array:
        return np.logaddexp.reduce(self._affine(x), axis=1)

    def gradient(self, x: Array) -> Array:
        return self._stacked(len(x)).mT @ self._softmax(x)

    def hessian(self, x: Array) -> Array:
        w, shares = self._stacked(len(x)), self._softmax(x)
        # Centring first keeps the covariance positive semidefinite under rounding.
        centered = w[..., None] - (w.mT @ shares)[:, None]
        return np.einsum("prjn,prkn->pjkn", centered * shares[:, :, None], centered)

    def curvature(self, m: int) -> tuple[float, Array]:
        """Since diag(π) − ππᵀ ⪯ (I − 11ᵀ/R)/2, the covariance is at most half the scatter."""
        w = self._stacked(m)
        centered = w - w.mean(axis=1, keepdims=True)
        return 0.0, centered.mT @ centered / 2

    def _stacked(self, m: int) -> Array:
        """The vectors as (p, R, m)."""
        return np.array(np.eye(m) if self.vectors is None else self.vectors, ndmin=3)

    def _affine(self, x: Array) -> Array:
        return self._stacked(len(x)) @ x - np.asarray(self.offsets)[..., None]

    def _softmax(self, x: Array) -> Array:
        affine = self._affine(x)
        shares = np.exp(affine - affine.max(axis=1, keepdims=True))
        return shares / shares.sum(axis=1, keepdims=True)
