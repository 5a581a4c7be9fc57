"""Standard errors and confidence intervals, for the parameters of any family."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.report.blocks import Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_level
from cvxgrad.util.frozen import freeze

# Refits that the same bound stops agree to about a tenth of this.
AT_BOUND = 1e-8


@dataclass(frozen=True, eq=False, repr=False)
class StandardErrors(Tabular, ABC):
    """How far a fit's parameters would move in another sample of the same size.

    A family says what its `estimates` are and how to `unpack` them. It may replace `ends`, to
    respect a bound or to profile the likelihood.

    Attributes:
        covariance: (P, P), in the order of the rows of `to_frame()`.
        draws: the bootstrap's estimates (draws, P), or None if there was no bootstrap.
        notes: how the errors were found, and why.
        method: where they come from, such as "sandwich" or "bootstrap".
        freedom: the degrees of freedom of Student's intervals: a number, or (P,).
        penalized: whether a penalty biases the estimates. The intervals then show how the
            estimates vary, and are not confidence intervals.
    """

    fit: Any
    covariance: Array
    draws: Array | None = None
    notes: tuple[str, ...] = ()
    method: str = field(default="sandwich", kw_only=True)
    freedom: float | Array = field(default=np.inf, kw_only=True)
    penalized: bool = field(default=False, kw_only=True)

    @property
    @abstractmethod
    def estimates(self) -> Array:
        """The parameters as one vector (P,)."""

    @abstractmethod
    def unpack(self, vector: Array) -> dict[str, Any]:
        """A vector (P,), keyed and shaped like the fit's `params`."""

    def labels(self) -> dict[str, Any]:
        """The first columns of the table: what each of the P rows is, and its estimate."""
        return self.fit.to_dict()

    @property
    def errors(self) -> Array:
        """The standard errors as one vector (P,)."""
        return np.sqrt(self.covariance.diagonal().clip(0))

    @cached_property
    def standard_errors(self) -> Mapping[str, Any]:
        """Keyed like the fit's `params`."""
        return freeze(self.unpack(self.errors))

    def ends(self, level: float) -> Array:
        """The lower and upper ends (2, P): Student's, or the bootstrap's symmetric ones."""
        if self.draws is not None:
            return symmetric_ends(self.estimates, self.draws, level)
        return student_ends(self.estimates, self.errors, self.freedom, level)

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """name → (lower, upper)."""
        require_level(level)
        lower, upper = map(self.unpack, self.ends(level))
        return {name: (lower[name], upper[name]) for name in lower}

    def to_dict(self) -> dict[str, Any]:
        """A row for each parameter, with its standard error and its 95% interval."""
        lower, upper = self.ends(0.95)
        return self.labels() | {"standard_error": self.errors, "lower_95": lower, "upper_95": upper}

    def report(self) -> Report:
        what = (
            "Variability and 95% ranges" if self.penalized else "Standard errors and 95% intervals"
        )
        notes = [*self.notes, VARIABILITY] if self.penalized else self.notes
        return Report(f"{what}, by the {self.method}", [Grid.of(self.to_dict()), *notes])


VARIABILITY = (
    "The ranges show how the estimates vary from sample to sample. A penalty, a selection or a "
    "bound biases the estimates, so the ranges are not confidence intervals."
)


def flat(values: Iterable[Any]) -> Array:
    """The entries of some arrays and numbers, as one vector."""
    return np.concatenate([[], *map(np.ravel, values)])


def listed(params: Mapping[str, Any]) -> dict[str, Any]:
    """The columns of a table with a row for each entry of each parameter."""
    entries = [(name, at) for name, value in params.items() for at in np.ndindex(np.shape(value))]
    labels = [f"{name}{list(at) or ''}" for name, at in entries]
    return {"parameter": labels, "estimate": flat(params.values())}


def student_ends(estimates: Array, errors: Array, freedom: float | Array, level: float) -> Array:
    """The estimates ± Student's quantile times their errors, (2, P)."""
    from scipy.special import stdtrit

    reach = stdtrit(freedom, (1 + level) / 2) * errors
    return np.array([estimates - reach, estimates + reach])


def symmetric_ends(estimates: Array, draws: Array, level: float) -> Array:
    """θ ± a quantile of |θ* − θ|, cut short where the draws pile up against a bound.

    Plain percentiles cover too seldom where an estimate errs to one side, as the diagonal of a
    precision matrix does.
    """
    reach = np.quantile(np.abs(draws - estimates), level, axis=0, method="weibull")
    ordered = np.sort(draws, axis=0)
    least = np.where(ordered[1] - ordered[0] < AT_BOUND, ordered[0], -np.inf)
    most = np.where(ordered[-1] - ordered[-2] < AT_BOUND, ordered[-1], np.inf)
    ends = [estimates - reach, estimates + reach]
    return np.clip(ends, np.fmin(least, estimates), np.fmax(most, estimates))


def holm(pvalues: Array) -> Array:
    """Holm's adjustment. It bounds the chance of any false finding, however the tests depend."""
    order = np.argsort(pvalues)
    adjusted = np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1)
