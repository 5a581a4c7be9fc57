"""`Covariance`: all that a Gaussian model needs of the data."""

import functools
import numbers
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.data import matrices
from cvxgrad.data.alignment import align
from cvxgrad.data.cells import Declared
from cvxgrad.data.columns import Column
from cvxgrad.data.correlations import estimate
from cvxgrad.data.lazy import from_chunks
from cvxgrad.data.memory import to_table
from cvxgrad.data.moments import Moments
from cvxgrad.data.names import as_names, positions
from cvxgrad.data.rows import Rows, whole
from cvxgrad.data.table import as_rows, as_table
from cvxgrad.data.weights import require_alike, with_n
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import require_choice, require_no_em

MAX_COLUMNS = 20_000  # One matrix of this size takes 3.2 GB.
METHODS = ("pearson", "kendall", "spearman", "polychoric")


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Covariance:
    """A covariance or correlation matrix (p, p), used as given.

    `matrix` is an array, a frame, one triangle of either, or a `scipy.stats.Covariance`. `n` is
    the number of rows behind it, without which a fit has no log-likelihood. An indefinite matrix
    raises InputError, unless `repair` allows its negative eigenvalues to be set to 0.
    `mean_remainder` is what rounding took from `mean`, so that merging loses no digits. `survey`
    says that the rows had survey weights, of which `weight_unit` counted as one row. `method`
    is how `from_rows` made it, and `columns` are those of the rows.
    """

    matrix: Array
    n: float | None
    names: tuple[Name, ...]
    mean: Array | None
    notices: tuple[str, ...]
    mean_remainder: Array | None
    survey: bool = False
    weight_unit: float = 1.0
    method: str = "pearson"
    columns: tuple[Column, ...] = ()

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
        **source: Any,
    ) -> None:
        if unknown := source.keys() - self.__dataclass_fields__.keys():
            raise TypeError(f"Covariance has no argument {listing(sorted(unknown))}.")
        S, own_names = _square(matrix)
        names = own_names if names is None else as_names(names, len(S))
        if n is not None and not (isinstance(n, numbers.Real) and 0 < float(n) < np.inf):
            raise InputError(f"n is the number of rows behind the matrix, and cannot be {n!r}.")
        S, changes = matrices.checked(S, names, repair=repair)
        found = self.unchecked(S, n, names, as_mean(mean, names), notices + changes, mean_remainder)
        vars(self).update(vars(found), **source)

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

        It takes its `survey`, `method` and `columns` from the data that it is `like`.
        """
        self = object.__new__(cls)
        names = names or as_names(None, len(matrix))
        values = (matrix, n and whole(n), names, mean, notices, mean_remainder)
        vars(self).update(zip(self.__dataclass_fields__, values, strict=False))
        if like is not None:
            method = getattr(like, "method", "pearson")
            vars(self).update(survey=like.survey, weight_unit=like.weight_unit, method=method)
            if mean is not None and like.columns:  # Correlations are not in the columns' units.
                own = {column.name: column for column in like.columns}
                vars(self).update(columns=tuple(own.get(name) or Column(name) for name in names))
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

        Args:
            method: "kendall" and "spearman" give the correlations of a Gaussian copula instead,
                which heavy tails do not disturb. "polychoric" gives those of the normal variables
                behind ordered items: polychoric, polyserial or Pearson, by the kinds of each pair.
                If the result is indefinite it is repaired, and `notices` says so.
            missing: "raise", "drop", or "pairwise" to use all the rows that have both of a pair.
        """
        require_choice("method", method, METHODS)
        if missing != "pairwise":
            require_no_em(missing)
        plain = method == "pearson" and missing != "pairwise"
        rule = "keep" if missing == "pairwise" else missing
        source: Any = (as_rows if plain else as_table)(rows, missing=rule, weights=weights)
        if source.p > MAX_COLUMNS:
            raise InputError(f"The data has {source.p:,} columns; the limit is {MAX_COLUMNS:,}.")
        if plain:
            return covariance_of(source, mean)
        if mean is not None:
            raise InputError("These correlations have no use for a known mean. Leave mean= out.")
        S, n, centre, notices = estimate(source, method)
        found = cls.unchecked(S, n, source.names, centre, source.notices + notices, like=source)
        vars(found).update(method="pairwise" if method == "pearson" else method)
        return found

    @classmethod
    def from_chunks(cls, chunks: Iterable[Any], **options: Any) -> "Covariance":
        """`from_rows` on arrays or frames that are read once, one at a time."""
        return cls.from_rows(from_chunks(chunks), **options)

    def merge(self, *others: "Covariance") -> "Covariance":
        """The covariance of all the rows. Each part needs its `n` and `mean`, and divisor n."""
        return functools.reduce(Covariance.__add__, others, self)

    def __add__(self, other: "Covariance") -> "Covariance":
        require_alike(self, other)
        other = other.select(self.names)
        a, b = self._moments(), other._moments()
        unit = float(np.average([self.weight_unit, other.weight_unit], weights=[a.n, b.n]))
        moments = a.merge(b).weighted(1 / unit)
        notices = with_n(self.notices + other.notices, moments.n)
        merged = _from_moments(moments, self.names, notices, self)
        columns = tuple(map(Column.merge, self.columns, other.columns))
        vars(merged).update(columns=columns, weight_unit=unit)
        return merged

    def _moments(self) -> Moments:
        if self.n is None or self.mean is None:
            raise InputError("To be merged, each Covariance needs its n and its mean.")
        remainder = np.zeros(self.p) if self.mean_remainder is None else self.mean_remainder
        n = self.n * self.weight_unit
        return Moments(n, self.mean, remainder, n * self.matrix, self.scale > 0)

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
        return tuple(self.names[j] for j in np.flatnonzero(self.scale == 0))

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
    known = as_mean(mean, given.names)
    if known is None:
        return given
    S = given.matrix
    if given.mean is not None:
        shift = given.mean - known + (0 if given.mean_remainder is None else given.mean_remainder)
        S = S + np.outer(shift, shift)
    return Covariance.unchecked(S, given.n, given.names, known, given.notices, like=given)


def _from_moments(
    moments: Moments, names: tuple[Name, ...], notices: tuple[str, ...], like: Rows | Covariance
) -> Covariance:
    """Takes over `moments.scatter`."""
    scale, S, mean = moments.scale, moments.scatter, moments.mean
    S /= moments.n
    S[scale == 0] = S[:, scale == 0] = 0.0
    remainder = (moments.origin - mean) + moments.offset
    return Covariance.unchecked(S, moments.n, names, mean, notices, remainder, like=like)


def _square(matrix: Any) -> tuple[Array, tuple[Name, ...]]:
    """A matrix's entries and names, with a frame's rows put in the order of its columns."""
    if isinstance(matrix, Covariance):
        return matrix.matrix, matrix.names
    cells = matrix.covariance if is_covariance(matrix) else matrices.padded(matrix)
    table = to_table(cells)
    if table.levels:  # Words among the numbers get the error that names their cell.
        table = to_table(cells, Declared(kinds={None: "measurement"}))
    S, names = table.values, table.names
    if len(S) != len(names) or not names:
        raise InputError(
            f"A covariance matrix is square, but this has shape {S.shape}. "
            "For rows of data, use Covariance.from_rows(rows)."
        )
    if table.index is not None and set(labels := list(table.index)) == set(names):
        S = S[positions(labels, names)]
    return S, names


def as_mean(mean: Any, names: tuple[Name, ...]) -> Array | None:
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
