"""`AutoDensity`: a density with nothing to tune."""

import math
import numbers
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cvxgrad.data.alignment import map_rows
from cvxgrad.data.columns import NUMERIC
from cvxgrad.data.names import positions
from cvxgrad.data.table import Table, as_table, split_off
from cvxgrad.density.assembly import assemble
from cvxgrad.density.budget import Budget
from cvxgrad.density.density import ChainDensity
from cvxgrad.density.existence import require_density
from cvxgrad.density.fit import AutoFit, claim
from cvxgrad.density.layers import Proof
from cvxgrad.density.maps.transport import transport
from cvxgrad.density.people import Sample
from cvxgrad.density.table import BLOCK_ROWS, TableDensity
from cvxgrad.density.ties import untied
from cvxgrad.density.visits import with_people
from cvxgrad.errors import InputError
from cvxgrad.fit import SolverStats
from cvxgrad.gradient.compound import joined_certificate
from cvxgrad.model import Search, certified
from cvxgrad.util.aliases import Name, Seed
from cvxgrad.util.arguments import as_generator, require_choice, require_count
from cvxgrad.util.parallel import progress_bar
from cvxgrad.util.threads import one_thread

# The work for each row grows as m² for a mixture, and as m⁴ for the search for bends.
MAX_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class AutoDensity(Search):
    """A search for the density of a table, guided by cross-validation.

    Columns may be measurements, rounded values, counts, ordered items or categories, with bounds,
    point masses and missing cells.

    Args:
        layers: None lets validation choose the model. A number asks for at most that many full
            gradient maps from the whitened data to the normal, which take every column as
            continuous; 1 gives a smooth estimate of the optimal transport map.
        covariates: columns to condition on. The density is then of the others, given these.
        time_limit: seconds after which the search stops and returns its best fit so far.
        progress: whether to show a bar, on a terminal or in a notebook.
        rng: a seed. The same seed gives the same fit, unless the time limit cuts it short.
    """

    layers: int | None = None
    covariates: Sequence[Name] = field(default=(), kw_only=True)
    time_limit: float | None = field(default=None, kw_only=True)
    progress: bool = field(default=True, kw_only=True)
    rng: Seed = field(default=None, kw_only=True, metadata={"saved": False})

    convex_part = "fit.models[0]"

    def __post_init__(self) -> None:
        if self.layers is not None:
            require_count("layers", self.layers)
        limit = self.time_limit
        if limit is not None and not (isinstance(limit, numbers.Real) and limit > 0):
            raise InputError(f"time_limit must be a positive number of seconds; got {limit!r}.")
        single = isinstance(self.covariates, str | numbers.Integral)
        vars(self)["covariates"] = (self.covariates,) if single else tuple(self.covariates)

    @one_thread()
    def fit(
        self, data: Any, *, missing: str = "model", weights: Any = None, groups: Any = None
    ) -> AutoFit:
        """Search for the density of the rows.

        Args:
            data: an array of rows, a pandas or polars frame, or the result of `read_table`.
            missing: "model" gives missing cells a probability, so that draws have them too;
                "drop" leaves out incomplete rows, and "raise" refuses them, as `layers` must.
            weights: as in `Model.fit`.
            groups: whose row each is, as a column's name or a label for each row. By default,
                repeated visits are found from the columns that they share. False says that each
                row is a different person's.

        Raises:
            InputError: if the data is bad, or has more than 64 columns.
            NoMLEError: if all columns are continuous and one is a linear function of others, as
                it is whenever there are no more rows than columns.
        """
        began = time.monotonic()
        table = self._table(data, missing, weights, groups)
        covariates = list(dict.fromkeys(positions(table.names, self.covariates)))
        if len(covariates) == table.p:
            raise InputError("Every column is a covariate. Leave at least one to be modelled.")
        rng = as_generator(self.rng)
        sample = Sample.of(table, rng)
        density: TableDensity | ChainDensity
        with progress_bar(None, "AutoDensity", self.progress) as bar:
            budget = Budget(began + (self.time_limit or math.inf), bar)
            if self.layers is None:
                density, proofs = assemble(table.columns, sample, covariates, rng, budget)
                ties, searched = density.steps, density.searched
            else:
                density, proofs, ties = _maps(table, sample, covariates, self.layers, rng, budget)
                searched = 0
        proven = sum(proof.df for proof in proofs)
        certificates = {proof.purpose: proof.certificate for proof in proofs}
        status = "time limit" if budget.spent else "optimal"
        fit = AutoFit(
            model=self,
            names=table.names,
            columns=table.columns,
            params={f"{i}.{k}": v for i, p in enumerate(proofs) for k, v in p.params.items()},
            multipliers={},
            loglik=float(
                table.frequencies
                @ map_rows(density.logpdf, table.values, table.names, BLOCK_ROWS, missing="keep")
            ),
            df=proven + searched,
            nobs=table.n,
            certificate=joined_certificate(certificates, claim(proven, proven + searched)),
            solver_stats=SolverStats("native", status, len(proofs), time.monotonic() - began),
            notices=table.notices,
            distribution=density,
            proofs=proofs,
            ties=ties,
        )
        return certified(fit)

    def _table(self, data: Any, missing: str, weights: Any, groups: Any) -> Table:
        """The rows, whose `origins` say which are one person's."""
        require_choice("missing", missing, ("model", "drop", "raise"))
        if groups is not None and groups is not False:
            data, codes, _ = split_off(data, groups)
            data = replace(data, origins=codes)
        if missing == "model":
            missing = "raise" if self.layers else "keep"
        kinds = NUMERIC if self.layers else (*NUMERIC, "category")
        table = as_table(data, missing=missing, weights=weights, kinds=kinds, keep=self.covariates)
        if table.p > MAX_COLUMNS:
            raise InputError(
                f"AutoDensity takes at most {MAX_COLUMNS} columns, and the data has {table.p}. "
                "Choose some of them, or use a Gaussian model such as GraphicalLasso."
            )
        return table if groups is False else with_people(table, self.covariates, groups is None)


def _maps(
    table: Table,
    sample: Sample,
    covariates: list[int],
    layers: int,
    rng: np.random.Generator,
    budget: Budget,
) -> tuple[ChainDensity, tuple[Proof, ...], dict[Name, float]]:
    """A chain of full gradient maps, its proofs, and the widths over which ties were spread."""
    order = covariates + [j for j in range(table.p) if j not in covariates]
    names, given = tuple(table.names[j] for j in order), len(covariates)
    require_density(table.values[:, order], names)
    start, ties = untied(replace(sample, values=sample.values[:, order]), names, given, rng)
    chain = transport(start, layers, rng, budget)
    return ChainDensity(table.names, names[:given], chain.layers, None), chain.proofs, ties
