"""What every fit holds and does."""

import math
import os
import pickle
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from cvxgrad.aliases import Array, Name, Seed
from cvxgrad.certificate import Certificate
from cvxgrad.display import Block, Displayed, Grid, Report
from cvxgrad.frozen import freeze


@dataclass(frozen=True)
class SolverStats:
    """How the answer was found. None of it is trusted: the certificate is the proof.

    `values` is the objective after each native step. For a CVXPY solver, `iterations` and
    `status` are its own, `gap_before_polish` is the duality gap of its own answer, and `values`
    are those of the polishing steps.
    """

    solver: str
    status: str
    iterations: int
    seconds: float
    gap_before_polish: float | None = None
    values: tuple[float, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Displayed, ABC):
    """A model fitted to data. It is immutable, and its arrays are read-only.

    Subclasses are declared with the same `dataclass` options as this class.

    Attributes:
        model: what was fitted.
        names: the columns.
        params, multipliers: name → array or float, on the scale of the objective.
        loglik: summed over the rows, with its constants; None when `nobs` is unknown.
        df: the number of parameters that are not held at a bound.
        nobs: the number of rows, or the sum of their weights.
        notices: what was done to the data on the way in, such as rows dropped.
    """

    model: Any
    names: tuple[Name, ...]
    params: Mapping[str, Any]
    multipliers: Mapping[str, Any]
    loglik: float | None
    df: int
    nobs: float | None
    certificate: Certificate
    solver_stats: SolverStats
    notices: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, freeze(getattr(self, field.name)))

    @abstractmethod
    def logpdf(self, rows: Any) -> Array:
        """The log-density at each row, in the data's units. Frames match by column name."""

    @abstractmethod
    def sample(self, n: int, rng: Seed = None) -> Array:
        """`n` exact, independent draws, in the data's units."""

    @abstractmethod
    def _title(self) -> str:
        """The first line of the summary."""

    @abstractmethod
    def _findings(self) -> Sequence[Block]:
        """The middle of the summary: the estimates, and how well they suit the data."""

    @abstractmethod
    def _columns(self) -> Mapping[str, Any]:
        """The columns of `to_frame`."""

    @property
    def objective(self) -> float:
        """The optimal value of `model.primal(data)`, and of `model.dual(data)`."""
        return float(self.certificate.primal)

    @property
    def aic(self) -> float | None:
        """2 df − 2 loglik; lower is better."""
        return None if self.loglik is None else 2 * self.df - 2 * self.loglik

    @property
    def bic(self) -> float | None:
        """df log(nobs) − 2 loglik; lower is better."""
        if self.loglik is None or self.nobs is None:
            return None
        return self.df * math.log(self.nobs) - 2 * self.loglik

    def report(self) -> Report:
        figures = {
            "rows": None if self.nobs is None else f"{self.nobs:.12g}",
            "columns": len(self.names),
            "df": self.df,
            "objective": f"{self.objective:.6f}",
            "loglik": None if self.loglik is None else f"{self.loglik:.5f}",
            "AIC": None if self.aic is None else f"{self.aic:.2f}",
            "BIC": None if self.bic is None else f"{self.bic:.2f}",
            "solver": self.solver_stats.solver,
        }
        known = {name: value for name, value in figures.items() if value is not None}
        overview = Grid(list(known), [list(known.values())])
        blocks = [overview, *self.notices, *self._findings(), self.certificate.report()]
        return Report(self._title(), blocks)

    def to_frame(self, backend: str = "pandas") -> Any:
        """The estimates as a data frame of "pandas", "polars" or "pyarrow"."""
        return frame(self._columns(), backend)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as versioned JSON, which `cvxgrad.load` reads."""
        from cvxgrad.saving.files import save

        save(self, path)

    def __repr__(self) -> str:
        verdict = "certified" if self.certificate.ok else "NOT certified"
        return (
            f"<{type(self).__name__}: {len(self.names)} columns, "
            f"objective {self.objective:.6f}, {verdict}>"
        )

    def __getstate__(self) -> bytes:
        import cloudpickle  # Unlike pickle, it writes the lambdas that a model may hold.

        return cloudpickle.dumps({field.name: getattr(self, field.name) for field in fields(self)})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update({name: freeze(value) for name, value in pickle.loads(state).items()})


def frame(columns: Mapping[str, Any], backend: Any = "pandas") -> Any:
    """Named columns as a data frame of the library `backend`."""
    import narwhals

    plain = {
        name: column.copy() if isinstance(column, np.ndarray) else list(column)
        for name, column in columns.items()
    }
    return narwhals.from_dict(plain, backend=backend).to_native()
