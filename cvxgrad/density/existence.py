"""Whether continuous columns have a density at all."""

from itertools import compress

import numpy as np

from cvxgrad.data.matrices import correlation
from cvxgrad.data.moments import Moments
from cvxgrad.errors import NoMLEError
from cvxgrad.gradient.recession import INVOLVED, SINGULAR
from cvxgrad.report.text import opening
from cvxgrad.util.aliases import Array, Name


def require_density(values: Array, names: tuple[Name, ...]) -> None:
    """Raise NoMLEError if the rows lie in a hyperplane.

    Far rows are weighted down. That changes no exact relation, but one row that is wild in two
    columns no longer passes for one.
    """
    blamed = tuple(compress(names, np.ptp(values, axis=0) == 0))
    fault = "is constant" if len(blamed) == 1 else "are constant"
    if not blamed:
        offsets = np.abs(values - np.median(values, axis=0))
        units = np.array([np.median(column[column > 0]) for column in offsets.T])
        distances = (offsets / units).max(axis=1)
        moments = Moments.of(values / units, 1 / np.maximum(distances, 1) ** 2, full=True)
        variances, axes = np.linalg.eigh(correlation(moments.scatter))
        shares = np.linalg.norm(axes[:, variances <= SINGULAR * variances[-1]], axis=1)
        blamed = tuple(compress(names, shares > INVOLVED))
        fault = "are collinear" + (" (there are too few rows)" if len(values) <= len(names) else "")
    if blamed:
        message = f"{opening(blamed)} {fault}, so the rows have no density. Drop a column."
        raise NoMLEError(message, blamed)
