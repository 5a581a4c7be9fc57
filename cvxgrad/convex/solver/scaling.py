"""The scaling of Nesterov and Todd: the matrix W with W⁻ᵀs = Wy, for slacks s and multipliers y.

That common value is the `point`. `product` is the cones' Jordan product ∘, and `divide` solves
point ∘ u = v. `reach(v)` is 1/α for the α at which point + αv leaves the cones, or at most 0.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.convex.conic.cones import Cone, blocks, congruence, pack, unpack
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import gram, tiles
from cvxgrad.util.threads import spread


class Layout:
    """The rows of some cones, sorted for `Scaling`.

    Attributes:
        equal: a mask of the equalities, which are not scaled.
        middle: the unit of ∘.
        first: for each row, the first row of its cone. An inequality is a cone by itself.
        matrices: the rows of each semidefinite cone.
        vectors: for each size, the rows (k, size) of the second-order cones.
    """

    def __init__(self, cones: Sequence[Cone]) -> None:
        count, batches = sum(cone.size for cone in cones), defaultdict(list)
        self.equal, self.middle = np.zeros(count, dtype=bool), np.zeros(count)
        self.first, self.matrices = np.arange(count), []
        for cone, span in blocks(cones):
            rows = np.arange(span.start, span.stop)
            if cone.kind == "zero":
                self.equal[rows] = True
            elif cone.kind == "psd" and cone.size > 1:
                self.middle[rows] = pack(np.eye(math.isqrt(2 * cone.size)))
                self.first[rows] = span.start
                self.matrices.append(rows)
            else:
                size = 1 if cone.kind == "nonnegative" else cone.size
                batch = rows.reshape(-1, size)
                self.middle[batch[:, 0]], self.first[batch] = 1.0, batch[:, :1]
                batches[size].append(batch)
        self.vectors = {size: np.vstack(batch) for size, batch in batches.items()}


class Scaling:
    """W for all the cones at once. Its results are 0 on the equalities."""

    def __init__(
        self, layout: Layout, s: Array, y: Array, matrices: "list[_Semidefinite] | None" = None
    ) -> None:
        self.layout, self.s, self.y = layout, s, y
        self.matrices = matrices or [_Semidefinite(k, s[k], y[k]) for k in layout.matrices]
        self.vectors = [_Lorentz(rows, s[rows], y[rows]) for rows in layout.vectors.values()]
        self.parts: list[_Semidefinite | _Lorentz] = [*self.matrices, *self.vectors]
        self.point = np.zeros(len(s))
        for part in self.parts:
            self.point[part.rows] = part.point

    def moved(self, s: Array, y: Array, scaled_s: Array, scaled_y: Array) -> "Scaling":
        """The scaling at new s and y, which this one maps to `scaled_s` and `scaled_y`.

        Those keep the small eigenvalues of a matrix, which rounding loses in s and y themselves.
        So the matrices in s and y are overwritten with those that the new scaling implies.
        """
        matrices = [
            _Semidefinite(part.rows, scaled_s[part.rows], scaled_y[part.rows], part)
            for part in self.matrices
        ]
        for part in matrices:
            s[part.rows], y[part.rows] = part.slack(), part.unscale(part.point)
        return Scaling(self.layout, s, y, matrices)

    def scale(self, v: Array) -> Array:
        """W⁻ᵀv, along the last axis."""
        return self._each("scale", v)

    def unscale(self, v: Array) -> Array:
        """W⁻¹v."""
        return self._each("unscale", v)

    def product(self, u: Array, v: Array) -> Array:
        return self._each("product", u, v)

    def divide(self, v: Array) -> Array:
        return self._each("divide", v)

    def reach(self, v: Array) -> float:
        return max((part.reach(v[part.rows]) for part in self.parts), default=0.0)

    def _each(self, method: str, *vectors: Array) -> Array:
        result = np.zeros(vectors[0].shape)
        for part in self.parts:
            result[..., part.rows] = getattr(part, method)(*(v[..., part.rows] for v in vectors))
        return result


class _Lorentz:
    """k second-order cones of one size, on arrays (k, size). W is a hyperbolic rotation, scaled."""

    def __init__(self, rows: Array, s: Array, y: Array) -> None:
        self.rows, self.signs = rows, np.where(np.arange(rows.shape[1]), -1.0, 1.0)
        slack, pull = _radius(s), _radius(y)
        self.w = (self.signs * s / slack + y / pull) / np.sqrt(2 + 2 * _dot(s / slack, y / pull))
        self.factor, self.radius = np.sqrt(pull / slack), np.sqrt(pull * slack)
        self.point = self.scale(s)

    def scale(self, v: Array) -> Array:
        return self.factor * _rotated(self.w, v)

    unscale = scale

    def product(self, u: Array, v: Array) -> Array:
        return np.hstack([_dot(u, v), u[:, :1] * v[:, 1:] + v[:, :1] * u[:, 1:]])

    def divide(self, v: Array) -> Array:
        first = _dot(self.signs * self.point, v) / self.radius**2
        return np.hstack([first, (v[:, 1:] - first * self.point[:, 1:]) / self.point[:, :1]])

    def reach(self, v: Array) -> float:
        u = _rotated(self.signs * self.point / self.radius, v) / self.radius
        return float((np.linalg.norm(u[:, 1:], axis=1) - u[:, 0]).max())

    def curvature(self, A: Any) -> Any:
        """AᵀW⁻¹W⁻ᵀA on these rows of a sparse A. It is sparse too."""
        A, (count, size) = A[self.rows.ravel()], self.rows.shape
        plain = A.T @ (sparse.diags_array((self.factor**2 * self.signs).ravel()) @ A)
        if size == 1:
            return plain
        places = np.arange(count * size), np.arange(count + 1) * size
        normals = sparse.csr_array(((self.factor * self.w).ravel(), *places)) @ A
        return 2 * normals.T @ normals - plain


class _Semidefinite:
    """One cone of semidefinite matrices. W⁻ᵀ is V ↦ UQVQᵀUᵀ, and the point is diag(values).

    U is orthogonal. The rows of Q have lengths that span many digits, and U is kept apart so that
    the long rows' rounding does not swamp the short ones.
    """

    def __init__(
        self, rows: Array, s: Array, y: Array, earlier: "_Semidefinite | None" = None
    ) -> None:
        left, right = np.linalg.cholesky(unpack(y)), np.linalg.cholesky(unpack(s))
        axes, self.values, _ = np.linalg.svd(left.T @ right)
        change = (left @ axes / np.sqrt(self.values)).T
        U, Q = (np.eye(len(axes)),) * 2 if earlier is None else (earlier.U, earlier.Q)
        order = np.argsort(-np.abs(Q).max(axis=1))  # R then adds to each row only shorter ones.
        turn, R = np.linalg.qr(change @ U[:, order])
        self.U: Array = turn
        self.Q: Array = R @ Q[order]
        self.rows, self.point = rows, pack(np.diag(self.values))

    def slack(self) -> Array:
        """Wᵀ point."""
        inverse = np.linalg.inv(self.Q.T).T @ self.U.T
        return pack(inverse * self.values @ inverse.T)

    def scale(self, v: Array) -> Array:
        return pack(self.U @ (self.Q @ unpack(v) @ self.Q.T) @ self.U.T)

    def unscale(self, v: Array) -> Array:
        return pack(self.Q.T @ (self.U.T @ unpack(v) @ self.U) @ self.Q)

    def product(self, u: Array, v: Array) -> Array:
        matrix = unpack(u) @ unpack(v)
        return pack(matrix + matrix.T) / 2

    def divide(self, v: Array) -> Array:
        return pack(2 * unpack(v) / (self.values + self.values[:, None]))

    def reach(self, v: Array) -> float:
        root = np.sqrt(self.values)
        return -float(np.linalg.eigvalsh(unpack(v) / root / root[:, None])[0])

    def curvature(self, columns: Any) -> Array:
        """AᵀW⁻¹W⁻ᵀA, which is dense, given Aᵀ on these rows: dense or sparse."""
        if sparse.issparse(columns):
            K, strips = congruence(self.Q.T @ self.Q), tiles(0, columns.shape[0])
            return np.hstack(list(spread(lambda k: columns @ (columns[k] @ K).T, strips)))
        return gram(pack(self.Q @ unpack(columns) @ self.Q.T).T)


def _dot(u: Array, v: Array) -> Array:
    return (u * v).sum(axis=-1, keepdims=True)


def _radius(v: Array) -> Array:
    """√(v₀² − ‖v₁‖²) for each row."""
    length = np.linalg.norm(v[:, 1:], axis=1, keepdims=True)
    return np.sqrt(v[:, :1] - length) * np.sqrt(v[:, :1] + length)


def _rotated(w: Array, v: Array) -> Array:
    """v under the hyperbolic rotation that takes (1, 0, ...) to w, row by row."""
    if w.shape[1] == 1:
        return v
    first = _dot(w, v)
    rest = v[..., 1:] + (v[..., :1] + first) / (1 + w[:, :1]) * w[:, 1:]
    return np.concatenate([first, rest], axis=-1)
