"""Variograms Γᵢⱼ = Var(xᵢ − xⱼ): of a covariance, as users give them, and of extremes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cvxgrad.data.table import Table
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.dense import gram

# Relative to the largest entry. Asymmetry or an eigenvalue below this is rounding.
ROUNDED_ENTRY = 1e-9


@dataclass(frozen=True)
class Variogram:
    """The matrix Γ (p, p), the number of rows behind it, and what was done to the input."""

    matrix: Array
    names: tuple[Name, ...]
    n: float | None = None
    notices: tuple[str, ...] = ()

    kind: ClassVar[str] = "laplacian"


def variogram_of(covariance: Array) -> Array:
    variances = covariance.diagonal()
    return variances[:, None] + variances - 2 * covariance


def covariance_of(G: Array) -> Array:
    """The covariance of the columns less their mean, which has the variogram G."""
    return (G.mean(axis=0) + G.mean(axis=1)[:, None] - G.mean() - G) / 2


def fitted_variogram(laplacian: Array) -> Array:
    return variogram_of(np.pad(np.linalg.inv(laplacian[1:, 1:]), (1, 0)))


def given_variogram(data: Any) -> Variogram | None:
    """`data` as a variogram, if it is a square array or frame with a zero diagonal.

    Raises InputError unless some random vector has that variogram.
    """
    shape: Any = getattr(data, "shape", ())
    if isinstance(data, list):
        shape = len(data), *np.shape(data[:1])[1:]
    if len(shape) != 2 or shape[0] != shape[1] or np.diagonal(np.asarray(data)).any():
        return None
    table = data if isinstance(data, Table) else Table(data, missing_values=[], kinds="measurement")
    G, names = table.values, table.names
    rounding = ROUNDED_ENTRY * np.abs(np.nan_to_num(G)).max()
    for fault, at in {
        "is not a finite number": ~np.isfinite(G),
        "is negative": G < 0,
        "differs between the two triangles": np.abs(np.nan_to_num(G - G.T)) > rounding,
    }.items():
        for pair in np.argwhere(at)[:1]:
            raise InputError(f"The variogram of {listing(names[j] for j in pair)} {fault}.")
    if (least := np.linalg.eigvalsh(covariance_of(G))[0]) < -len(G) * rounding:
        raise InputError(
            f"No data has this variogram: the covariance that it implies has the eigenvalue "
            f"{least:.3g}. The square roots of its entries must be distances between points."
        )
    return Variogram((G + G.T) / 2, names)


def extremal_variogram(table: Table, threshold: float) -> Variogram:
    """Engelke and Volgushev's estimate, from each column's ranks.

    Each column is put on the exponential scale. The variogram is taken over the rows in which one
    column is above its `threshold` quantile, and averaged over the choice of that column.
    """
    weights, shares = table.frequencies, np.empty(table.shape)
    for share, column in zip(shares.T, table.values.T, strict=True):
        codes = np.unique(column, return_inverse=True)[1]
        mass = np.bincount(codes, weights)
        share[:] = (mass.cumsum() - (mass - 1) / 2)[codes] / (table.n + 1)
    x, total = -np.log1p(-shares), np.zeros((table.p, table.p))
    for name, extreme in zip(table.names, (shares > threshold).T, strict=True):
        rows, counts = x[extreme], weights[extreme]
        if len(rows) < 2 or counts.sum() <= 1:
            raise InputError(
                f"Fewer than 2 rows have {name!r} above its {threshold:g} quantile. Lower the "
                "threshold."
            )
        centred = rows - counts @ rows / counts.sum()
        total += gram(centred * np.sqrt(counts)[:, None]) / (counts.sum() - 1)
    used = np.count_nonzero((shares > threshold).any(axis=1))
    notice = (
        f"The variogram is of the {used:,} rows with a column above its {threshold:g} quantile."
    )
    return Variogram(variogram_of(total / table.p), table.names, table.n, (*table.notices, notice))
