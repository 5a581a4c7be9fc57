"""What every fit holds and does, and the capabilities that some fits have."""

import math
import os
import pickle
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cvxgrad.certificate import Certificate
from cvxgrad.data import columns as described
from cvxgrad.data.columns import Column
from cvxgrad.errors import InputError
from cvxgrad.report.blocks import Block, Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.frozen import field_values, freeze_fields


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
class Fit(Tabular, ABC):
    """A model fitted to data. It is immutable, and its arrays are read-only.

    Only some fits have a `Density`, a `Sampler` or a graph (`cvxgrad.graphs.edges.GraphFit`).
    Subclasses are declared with the same `dataclass` options as this class.

    Attributes:
        model: what was fitted.
        names: the columns.
        params, multipliers: name → array or float, on the scale of the objective.
        loglik: summed over the rows, with its constants; None when `nobs` is unknown.
        df: the number of parameters that are not held at a bound.
        nobs: the number of rows, or the sum of their weights.
        notices: what was done to the data on the way in, such as rows dropped.
        columns: the kind, levels and type of each column, if the fit was made from rows.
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
    columns: tuple[Column, ...] = ()

    def __post_init__(self) -> None:
        freeze_fields(self)

    @property
    @abstractmethod
    def title(self) -> str:
        """The first line of the summary."""

    @abstractmethod
    def findings(self) -> Sequence[Block]:
        """The middle of the summary: the estimates, and how well they suit the data."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The estimates, as the columns of `to_frame`."""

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
        blocks = [overview, *self.notices, *self.findings(), self.certificate.report()]
        return Report(self.title, blocks)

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

        return cloudpickle.dumps(field_values(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))
        freeze_fields(self)


class Density(ABC):
    """The capability of scoring rows."""

    @abstractmethod
    def logpdf(self, rows: Any) -> Array:
        """The log-density at each row, in the data's units. Frames match by column name."""


class Sampler(ABC):
    """The capability of drawing rows."""

    def sample(
        self, n: int, rng: Seed = None, covariates: Any = None, *, as_frame: bool = False
    ) -> Any:
        """`n` exact, independent draws in the data's units, as an array (n, p).

        Args:
            covariates: for a fit that has some, one row of their values, or n rows.
            as_frame: give a pandas frame with the columns' own names, types and labels. Whole
                numbers are then rounded, and an ordered column takes its nearest level.
        """
        fit: Any = self
        names = getattr(fit, "variables", fit.names)
        if covariates is not None and len(names) == len(fit.names):
            raise InputError("This fit has no covariates.")
        draws = fit._draw(n, rng) if covariates is None else fit._draw(n, rng, covariates)
        if not as_frame:
            return draws
        known = {column.name: column for column in fit.columns}
        if not known and hasattr(fit, "levels"):
            items = zip(names, fit.levels, strict=True)
            known = {name: Column.of_levels(name, "ordered", levels) for name, levels in items}
        return described.as_frame(draws, [known.get(name) or Column(name) for name in names])

    @abstractmethod
    def _draw(self, n: int, rng: Seed = None) -> Array:
        """The draws as an array. A fit with covariates takes them as a third argument."""
