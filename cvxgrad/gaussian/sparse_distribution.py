"""A `Gaussian` whose precision is sparse, and is factorised by SuperLU."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu, spsolve_triangular

from cvxgrad.gaussian.distribution import Gaussian
from cvxgrad.gaussian.limits import require_room
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.frozen import freeze


class SparseGaussian(Gaussian):
    """It makes its dense matrices only when they are asked for, and only within the limit."""

    sparse_precision: Any

    def __init__(self, names: tuple[Name, ...], mean: Array, sparse_precision: Any) -> None:
        vars(self).update(names=names, mean=freeze(mean), sparse_precision=freeze(sparse_precision))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.names, self.mean, self.sparse_precision)

    @cached_property
    def precision(self) -> Array:
        remedy = "Use sparse_precision, to_frame(), or marginal(columns)."
        require_room(len(self.names), "This", remedy)
        return freeze(self.sparse_precision.toarray())

    @cached_property
    def _factor(self) -> Any:
        """A lower triangle C, and the rank of each column in the order in which K = CCᵀ."""
        options = {"SymmetricMode": True, "DiagPivotThresh": 0.0}
        found = splu(self.sparse_precision.tocsc(), "MMD_AT_PLUS_A", options=options)
        return sparse.csc_array(found.L) * np.sqrt(found.U.diagonal()), found.perm_c

    @property
    def _log_det(self) -> float:
        return 2 * float(np.log(self._factor[0].diagonal()).sum())

    def _squares(self, x: Array) -> Array:
        return np.einsum("ij,ij->i", x @ self.sparse_precision, x)

    def _solved(self, B: Array, *, transposed: bool = False) -> Array:
        C, ranks = self._factor
        if transposed:
            return spsolve_triangular(C.T.tocsr(), B, lower=False)[ranks]
        return spsolve_triangular(C.tocsc(), B[np.argsort(ranks)])

    def _pairs(self) -> Array:
        return np.transpose(sparse.triu(self.sparse_precision, 1, format="csr").nonzero())

    def _entries(self, rows: list[int], columns: list[int]) -> Array:
        remedy = "Name fewer columns."
        require_room(int((len(rows) * len(columns)) ** 0.5), "This", remedy)
        return self.sparse_precision[rows][:, columns].toarray()

    def _block(self, columns: list[int], shift: Array | float = 0.0) -> Gaussian:
        names = tuple(self.names[j] for j in columns)
        K = self.sparse_precision[columns][:, columns]
        return SparseGaussian(names, self.mean[columns] + shift, K)
