"""The model of all MTP2 tables together with its data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import log_softmax

from cvxgrad.certificate import Certificate
from cvxgrad.convex.conic.cones import Cone
from cvxgrad.convex.conic.form import ConicForm, Witness, degrees_of_freedom
from cvxgrad.convex.extension import Parameters
from cvxgrad.convex.own_terms import OwnTerms
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.newton import maximize, witnesses_at
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.data.counts import Counts
from cvxgrad.data.levels import level_codes
from cvxgrad.discrete.inputs import cell_label, number_array, shares_of
from cvxgrad.discrete.table.check import TablePoint, check_table
from cvxgrad.discrete.table.fit import TableFit
from cvxgrad.discrete.table.lattice import Lattice
from cvxgrad.discrete.table.solver import interior
from cvxgrad.errors import InputError
from cvxgrad.fit import SolverStats
from cvxgrad.model import Model
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

if TYPE_CHECKING:
    import cvxpy as cp

# 14 binary items, or 6 of five levels. Counting degrees of freedom takes about the cube of this.
MAX_CELLS = 2**14

# With a user's constraints, each Newton step is a cone program over all the diamonds.
MAX_EXTENDED_CELLS = 2**9

# A log odds ratio below this is zero. The solver leaves up to a tenth of it on a tight diamond.
TIGHT = 1e-5


def sample_lattice(counts: Counts) -> tuple[Lattice, Array]:
    """The lattice that the sample generates, and each cell's share of the sample."""
    lattice = Lattice(counts.patterns, counts.shape).closure(MAX_CELLS)
    if lattice is None:
        raise InputError(
            f"An MTP2 table for these {counts.p} items has more than {MAX_CELLS:,} cells that are "
            "not zero, which is the limit. Use fewer items or levels, or use Ising()."
        )
    where = lattice.find(counts.patterns)
    return lattice, np.bincount(where, shares_of(counts), len(lattice.cells))


class CellParameters(Parameters):
    """`log_ratios` has an entry for each cell of the lattice, and `cell` finds that entry."""

    def __init__(self, instance: "TableInstance", theta: "cp.Expression") -> None:
        super().__init__({"log_ratios": theta - theta[0]}, instance.counts.names)
        self._counts, self.cells = instance.counts, instance.lattice.cells

    def cell(self, *labels: Any) -> int:
        """The position of the cell with these labels, one for each item."""
        if len(labels) != len(self.names):
            raise InputError(f"A cell needs a label for each of {listing(self.names)}.")
        items = zip(labels, self._counts.levels, self.names, strict=True)
        codes = np.concatenate([level_codes([label], item, name) for label, item, name in items])
        found = np.flatnonzero((self.cells == codes).all(axis=1))
        if not len(found):
            raise InputError(
                f"The cell {labels} is off the lattice that the sample generates, so its "
                "probability is exactly 0 and it has no parameter."
            )
        return int(found[0])


@dataclass(frozen=True)
class TableInstance:
    model: Model[TableFit]
    counts: Counts
    lattice: Lattice
    shares: Array

    @cached_property
    def forms(self) -> tuple[ConicForm, ...]:
        if not self.model.extension:
            return ()
        if len(self.shares) > MAX_EXTENDED_CELLS:
            raise InputError(
                f"Constraints and penalties work with up to {MAX_EXTENDED_CELLS} cells, and this "
                f"table has {len(self.shares)}. Use fewer items, or solve model.primal(data)."
            )
        return (self.model.extension.compile(len(self.shares), partial(CellParameters, self)),)

    @property
    def _every_form(self) -> list[ConicForm]:
        """Aθ ≥ 0 as conic data, and then the user's terms."""
        diamonds = self.lattice.diamonds
        cones = (Cone("nonnegative", len(diamonds)),) if len(diamonds) else ()
        own = ConicForm(diamonds.size, -diamonds.matrix(), np.zeros(len(diamonds)), cones)
        return [own, *self.forms]

    def _poisson(self, theta: Array) -> Quadratic:
        """t · θ − Σ exp θ + 1, which is the mean log-likelihood at the best shift of θ."""
        with np.errstate(over="ignore"):
            probabilities = np.exp(theta)
            value = float(self.shares @ theta - probabilities.sum() + 1)
        return Quadratic(value, self.shares - probabilities, np.diag(probabilities))

    def require_maximum(self) -> None:
        """The MTP2 tables are a compact set, so there always is one."""

    def primal(self) -> "cp.Problem":
        from cvxgrad.discrete.table.program import table_primal

        view = partial(CellParameters, self)
        return table_primal(self.lattice.diamonds, self.shares, self.model.extension, view)

    def dual(self) -> "cp.Problem":
        from cvxgrad.discrete.table.program import table_dual

        return table_dual(self.lattice.diamonds, self.shares, self.forms)

    def read(self, problem: "cp.Problem") -> TablePoint:
        from cvxgrad.discrete.table.program import table_answer

        theta, masses = table_answer(problem, self.lattice.diamonds)
        return self._witnessed(theta) if self.forms else TablePoint(theta, masses)

    def given(self, params: Mapping[str, Any]) -> TablePoint:
        if set(params) == {"log_ratios"}:
            theta = number_array(params["log_ratios"], "log_ratios", self.shares.shape)
            return self._witnessed(theta)
        if set(params) != {"probabilities"}:
            got = listing(params) or "neither"
            raise InputError(f"Give a table as probabilities= or as log_ratios=; got {got}.")
        table = number_array(params["probabilities"], "probabilities", self.counts.shape)
        inside = table[tuple(self.lattice.cells.T)]
        stray = abs(inside.sum() - 1) + np.abs(table).sum() - inside.sum()
        return self._witnessed(np.log(np.maximum(inside, np.finfo(float).tiny)), stray)

    def _witnessed(self, theta: Array, stray: float = 0.0) -> TablePoint:
        """An answer that came without multipliers. Those of any optimum prove every optimum."""
        theta = log_softmax(theta)
        if not self.forms:
            return TablePoint(theta, interior.maximize(self.lattice, self.shares)[1], (), stray)
        own, *others = witnesses_at(theta, self._poisson(theta), self._every_form)
        return TablePoint(theta, own.multipliers, tuple(others), stray)

    def resume(self, fit: Any) -> TablePoint:
        if not isinstance(fit, TableFit) or fit.names != self.counts.names:
            raise InputError(
                "start must be a DiscreteMTP2 fit of the same items, in the same order."
            )
        return TablePoint(fit.params["log_ratios"], fit.multipliers["mtp2"])

    def solve(
        self, start: TablePoint | None, settings: Settings
    ) -> tuple[TablePoint, Sequence[float]]:
        """An interior-point method gains nothing from a start on the boundary, so it takes none."""
        max_steps = None if self.forms else settings.max_iter
        theta, masses, values = interior.maximize(self.lattice, self.shares, max_steps)
        if not self.forms:
            return TablePoint(theta, masses), values
        forms = self._every_form
        end = maximize(self._poisson, theta, settings, forms=forms, longest=interior.MAX_RISE)
        return TablePoint(end.theta, end.witnesses[0].multipliers, end.witnesses[1:]), end.values

    def check(self, point: TablePoint, tol: float) -> Certificate:
        label = partial(cell_label, self.counts.levels)
        return check_table(self.lattice, self.shares, point, label, self.forms, tol)

    def report(self, point: TablePoint, certificate: Certificate, stats: SolverStats) -> TableFit:
        theta = log_softmax(point.theta)
        extra = OwnTerms.at(theta, self.forms, point.witnesses)
        return TableFit(
            model=self.model,
            names=self.counts.names,
            columns=self.counts.columns,
            levels=self.counts.levels,
            cells=self.lattice.cells,
            shares=self.shares,
            params={"log_ratios": theta - theta[0]} | extra.variables,
            multipliers={"mtp2": point.masses} | extra.labelled,
            loglik=self.counts.n * math.fsum(self.shares * theta),
            df=self._dimension(point) - 1,
            nobs=self.counts.n,
            certificate=certificate,
            solver_stats=stats,
            notices=self.counts.notices,
        )

    def _dimension(self, point: TablePoint) -> int:
        """In how many directions θ can move while every tight constraint stays tight."""
        diamonds = self.lattice.diamonds
        if self.forms:
            own = Witness(np.zeros(0), point.masses, point.theta)
            return degrees_of_freedom(point.theta, self._every_form, [own, *point.witnesses])
        return diamonds.nullity(diamonds.log_odds(point.theta) < TIGHT)
