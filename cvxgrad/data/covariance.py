"""`Covariance`: all that a Gaussian model needs of the data."""

import functools
import numbers
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.data import matrices, ranks
from cvxgrad.data.alignment import align
from cvxgrad.data.convert import column_names, convert
from cvxgrad.data.lazy import Chunks, LazyRows
from cvxgrad.data.moments import Moments
from cvxgrad.data.names import as_names, positions
from cvxgrad.data.rows import Rows, whole
from cvxgrad.data.table import Table, as_rows, as_table
from cvxgrad.data.weights import joint_unit, merged_notices
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import require_choice, require_no_em
from cvxgrad.util.strips import by_strips

MAX_COLUMNS = 20_000  # One matrix of this size takes 3.2 GB.
RANK_METHODS = {
    "kendall": (ranks.kendall, "sin(πτ/2) of Kendall's τ"),
    "spearman": (ranks.spearman, "2 sin(πρ/6) of Spearman's ρ"),
}


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Covariance:
    """A covariance or correlation matrix (p, p), used as given.

    `matrix` is an array, a frame, one triangle of either, or a `scipy.stats.Covariance`. `n` is
    the number of rows behind it, without which a fit has no log-likelihood. An indefinite matrix
    raises InputError, unless `repair` allows its negative eigenvalues to be set to 0.
    `mean_remainder` is what rounding took from `mean`, so that merging loses no digits. `survey`
    says that the rows had survey weights, of which `weight_unit` counted as one row.
    """

    matrix: Array
    n: float | None
    names: tuple[Name, ...]
    mean: Array | None
    notices: tuple[str, ...]
    mean_remainder: Array | None
    survey: bool
    weight_unit: float

    def __init__(
        self,
        matrix: Any,
        n: float | None = None,
        names: Iterable[Name] | None = None,
        mean: Any = None,
        *,
        repair: bool = False,
        notices: tuple[str, ...] = (),
        mean_remainder: Array | None = None,
        survey: bool = False,
        weight_unit: float = 1.0,
    ) -> None:
        S, own_names = _square(matrix)
        names = own_names if names is None else as_names(names, len(S))
        if n is not None and not (isinstance(n, numbers.Real) and 0 < float(n) < np.inf):
            raise InputError(f"n is the number of rows behind the matrix, and cannot be {n!r}.")
        S, changes = matrices.checked(S, names, repair=repair)
        mean = _as_mean(mean, names)
        self._set(S, n, names, mean, notices + changes, mean_remainder, survey, weight_unit)

    def _set(self, matrix: Array, n: float | None, *rest: Any) -> None:
        values = (matrix, n and whole(n), *rest)
        vars(self).update(zip(self.__dataclass_fields__, values, strict=True))

    @classmethod
    def unchecked(
        cls,
        matrix: Array,
        n: float | None = None,
        names: tuple[Name, ...] | None = None,
        mean: Array | None = None,
        notices: tuple[str, ...] = (),
        mean_remainder: Array | None = None,
        *,
        like: "Rows | Covariance | None" = None,
    ) -> "Covariance":
        """With no copy and no checks, for a matrix that is semidefinite by construction.

        It takes the kind of its weights from the data that it is `like`.
        """
        self = object.__new__(cls)
        names = names or as_names(None, len(matrix))
        weighting = (False, 1.0) if like is None else (bool(like.survey), like.weight_unit)
        self._set(matrix, n, names, mean, notices, mean_remainder, *weighting)
        return self

    @classmethod
    def from_rows(
        cls,
        rows: Any,
        method: str = "pearson",
        *,
        weights: Any = None,
        mean: Any = None,
        missing: str = "raise",
    ) -> "Covariance":
        """The covariance with divisor n, about `mean` if that is known.

        "kendall" and "spearman" give the correlation matrix of a Gaussian copula instead, which
        heavy tails do not disturb. If that is indefinite it is repaired, and `notices` says so.
        """
        require_choice("method", method, ("pearson", *RANK_METHODS))
        require_no_em(missing)
        source = (as_rows if method == "pearson" else as_table)(
            rows, missing=missing, weights=weights
        )
        if source.p > MAX_COLUMNS:
            raise InputError(f"The data has {source.p:,} columns; the limit is {MAX_COLUMNS:,}.")
        if method == "pearson":
            return covariance_of(source, mean)
        if mean is not None:
            raise InputError("Rank correlations have no use for a known mean. Leave mean= out.")
        assert isinstance(source, Table)
        estimate, formula = RANK_METHODS[method]
        R, repaired = matrices.semidefinite(estimate(source), source.names, repair=True)
        notice = f"The matrix holds the correlations {formula}; it describes normal scores."
        notices = (*source.notices, notice, *repaired)
        return cls.unchecked(R, source.n, source.names, None, notices, like=source)

    @classmethod
    def from_chunks(cls, chunks: Iterable[Any], **options: Any) -> "Covariance":
        """`from_rows` on arrays or frames that are read once, one at a time."""
        return cls.from_rows(LazyRows(Chunks(chunks)), **options)

    def merge(self, *others: "Covariance") -> "Covariance":
        """The covariance of all the rows. Each part needs its `n` and `mean`, and divisor n."""
        parts = [self, *(other._matching(self.names) for other in others)]
        moments = functools.reduce(Moments.merge, (part._moments() for part in parts))
        notices = sum((part.notices for part in parts), ())
        unit = joint_unit(parts)
        merged = _from_moments(moments.weighted(1 / unit), self.names, notices, self)
        vars(merged).update(weight_unit=unit, notices=merged_notices(merged.notices, merged.n))
        return merged

    __add__ = merge

    def _matching(self, names: tuple[Name, ...]) -> "Covariance":
        if set(names) != set(self.names):
            odd = [name for name in names + self.names if (name in names) != (name in self.names)]
            raise InputError(f"Only one of the parts to merge has the column {listing(odd)}.")
        return self.select(names)

    def _moments(self) -> Moments:
        if self.n is None or self.mean is None:
            raise InputError("To be merged, each Covariance needs its n and its mean.")
        remainder = np.zeros(self.p) if self.mean_remainder is None else self.mean_remainder
        n = self.n * self.weight_unit
        scatter = by_strips(self.p, lambda rows: n * self.matrix[rows])
        return Moments(n, self.mean, remainder, scatter, self.scale > 0)

    def select(self, names: Iterable[Name]) -> "Covariance":
        """The covariance of these columns, in this order."""
        chosen = positions(self.names, names)
        kept = as_names([self.names[j] for j in chosen], len(chosen))
        mean, remainder = (
            None if v is None else v[chosen] for v in (self.mean, self.mean_remainder)
        )
        S = self.matrix[np.ix_(chosen, chosen)]
        return self.unchecked(S, self.n, kept, mean, self.notices, remainder, like=self)

    @property
    def p(self) -> int:
        """The number of columns."""
        return len(self.names)

    @property
    def scale(self) -> Array:
        """The standard deviations."""
        return np.sqrt(self.matrix.diagonal())

    @property
    def constant(self) -> tuple[Name, ...]:
        """The names of the columns with no variance."""
        variances = self.matrix.diagonal()
        if np.count_nonzero(variances) == len(variances):
            return ()
        return tuple(self.names[j] for j in np.flatnonzero(variances == 0))

    def correlation(self) -> Array:
        """The correlations, as a new array. The row and column of a constant are zero."""
        return matrices.correlation(self.matrix)

    def to_frame(self) -> Any:
        """The matrix as a pandas frame, with the names on both axes."""
        import pandas as pd

        return pd.DataFrame(self.matrix, index=list(self.names), columns=list(self.names))

    def __repr__(self) -> str:
        rows = "" if self.n is None else f" from {self.n} rows"
        return "\n".join(
            [f"Covariance of {listing(self.names)}{rows}", *self.notices, str(self.matrix)]
        )


def is_covariance(data: Any) -> bool:
    """Whether `data` is our Covariance or scipy's."""
    theirs = getattr(sys.modules.get("scipy.stats"), "Covariance", Covariance)
    return isinstance(data, (Covariance, theirs))


def as_covariance(
    data: Any, *, missing: str = "raise", weights: Any = None, mean: Any = None
) -> Covariance:
    """What a Gaussian model fits: a Covariance as given, or that of rows, about a known `mean`."""
    if not is_covariance(data):
        return Covariance.from_rows(data, weights=weights, mean=mean, missing=missing)
    if weights is not None:
        raise InputError("Weights belong to rows. Use Covariance.from_rows(rows, weights=...).")
    return _about(data if isinstance(data, Covariance) else Covariance(data), mean)


def covariance_of(rows: Rows, mean: Any = None) -> Covariance:
    """The covariance of rows that `as_rows` has checked, about `mean` if that is known."""
    return _about(_from_moments(rows.moments(full=True), rows.names, rows.notices, rows), mean)


def _about(given: Covariance, mean: Any) -> Covariance:
    known = _as_mean(mean, given.names)
    if known is None:
        return given
    S = given.matrix
    if given.mean is not None:
        shift = given.mean - known + (0 if given.mean_remainder is None else given.mean_remainder)
        S = by_strips(len(S), lambda i: given.matrix[i] + shift[i, None] * shift)
    return Covariance.unchecked(S, given.n, given.names, known, given.notices, like=given)


def _from_moments(
    moments: Moments, names: tuple[Name, ...], notices: tuple[str, ...], like: Rows | Covariance
) -> Covariance:
    """Takes over `moments.scatter`."""
    scale, S, mean = moments.scale, moments.scatter, moments.mean
    S /= moments.n
    if np.count_nonzero(scale) < len(scale):
        S[scale == 0] = S[:, scale == 0] = 0.0
    remainder = (moments.origin - mean) + moments.offset
    return Covariance.unchecked(
        S, moments.n, names, mean, tuple(dict.fromkeys(notices)), remainder, like=like
    )


def _square(matrix: Any) -> tuple[Array, tuple[Name, ...]]:
    """A matrix's entries and names, with a frame's rows put in the order of its columns."""
    if isinstance(matrix, Covariance):
        return matrix.matrix, matrix.names
    if type(matrix) is np.ndarray and matrix.dtype == float and matrix.ndim == 2:
        S, names = matrix, as_names(None, matrix.shape[1])
    elif isinstance(matrix, Table):
        S, names = matrix.values, matrix.names
    else:
        S, names, _ = convert(
            matrix.covariance if is_covariance(matrix) else matrices.padded(matrix)
        )
    if len(S) != len(names) or not names:
        raise InputError(
            f"A covariance matrix is square, but this has shape {S.shape}. "
            "For rows of data, use Covariance.from_rows(rows)."
        )
    labelled = hasattr(matrix, "index") and column_names(matrix)
    if labelled and set(labels := list(matrix.index)) == set(names):
        S = S[positions(labels, names)]
    return S, names


def _as_mean(mean: Any, names: tuple[Name, ...]) -> Array | None:
    """A mean (p,) from a number, a sequence, or a mapping by name."""
    if mean is None:
        return None
    try:
        (row,) = align([[mean] * len(names)] if np.isscalar(mean) else mean, names)
    except ValueError as error:
        raise InputError(
            f"The mean must be one finite number for each of {listing(names)}."
        ) from error
    return row.copy()
