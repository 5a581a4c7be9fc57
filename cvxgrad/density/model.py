"""`AutoDensity`: a density with nothing to tune."""

import math
import numbers
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from cvxgrad.data.matrices import correlation
from cvxgrad.data.moments import Moments
from cvxgrad.data.names import positions
from cvxgrad.data.table import Table, as_table
from cvxgrad.density.budget import Budget
from cvxgrad.density.density import ChainDensity
from cvxgrad.density.draft import Draft
from cvxgrad.density.fit import AutoFit
from cvxgrad.density.layers import Affine
from cvxgrad.density.maps.transport import transport
from cvxgrad.density.search import STAGES, search
from cvxgrad.density.ties import untie
from cvxgrad.errors import InputError, NoMLEError
from cvxgrad.fit import SolverStats
from cvxgrad.gradient.compound import joined_certificate
from cvxgrad.gradient.recession import INVOLVED, SINGULAR
from cvxgrad.model import Search, certified
from cvxgrad.report.text import opening
from cvxgrad.util.aliases import Name, Seed
from cvxgrad.util.arguments import as_generator, require_count, require_no_em
from cvxgrad.util.parallel import progress_bar
from cvxgrad.util.threads import one_thread

# The work for each row grows as m² for a mixture, and as m⁴ for the search for bends.
MAX_COLUMNS = 64
CLAIM = "each convex fit is the maximum for the terms that a search chose"


@dataclass(frozen=True, eq=False)
class AutoDensity(Search):
    """A search for a chain of g-models that suits the data, guided by cross-validation.

    Args:
        layers: None lets validation choose the maps, and the reference that ends them. A number
            asks for at most that many full gradient maps from the whitened data to the normal; 1
            gives a smooth estimate of the optimal transport map.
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
    def fit(self, data: Any, *, missing: str = "raise", weights: Any = None) -> AutoFit:
        """Search for the density of the rows.

        Args:
            data: an array of rows, a pandas or polars frame, or the result of `read_table`.
            missing: "raise", or "drop" to leave out incomplete rows.
            weights: frequencies, one for each row: a weight of 2 is the row twice.

        Raises:
            InputError: if the data is bad, or has more than 64 columns.
            NoMLEError: if a column is constant or a linear function of others, as one is whenever
                there are no more rows than columns.
        """
        began = time.monotonic()
        require_no_em(missing)
        table = as_table(data, missing=missing, weights=weights)
        order, given = self._order(table)
        arranged = table.select([table.names[j] for j in order])
        _require_density(arranged)
        rng = as_generator(self.rng)
        values, few = arranged.values, self.layers is not None
        rows, shares, widths = untie(values, arranged.frequencies, given, rng, few=few)
        scaling = Affine(np.median(rows, axis=0), np.diag(1 / arranged.scale))
        start = Draft(rows, shares, arranged.names, given).then(scaling)
        with progress_bar(None if self.layers else STAGES, "AutoDensity", self.progress) as bar:
            budget = Budget(began + (self.time_limit or math.inf), bar)
            if self.layers is None:
                draft, mixture = search(start, rng, budget)
            else:
                draft, mixture = transport(start, self.layers, rng, budget), None
        density = ChainDensity(table.names, arranged.names[:given], draft.layers, mixture)
        status = "time limit" if budget.spent else "optimal"
        claim = CLAIM + (", but the mixture's components are a search too" if mixture else "")
        fit = AutoFit(
            model=self,
            names=table.names,
            params={f"{i}.{k}": v for i, p in enumerate(draft.proofs) for k, v in p.params.items()},
            multipliers={},
            loglik=float(table.frequencies @ density.logpdf(table)),
            df=sum(proof.df for proof in draft.proofs) + (mixture.size if mixture else 0),
            nobs=table.n,
            certificate=joined_certificate({p.purpose: p.certificate for p in draft.proofs}, claim),
            solver_stats=SolverStats("native", status, len(draft.proofs), time.monotonic() - began),
            notices=table.notices,
            distribution=density,
            proofs=draft.proofs,
            ties={name: float(w) for name, w in zip(arranged.names, widths, strict=True) if w},
        )
        return certified(fit)

    def _order(self, table: Table) -> tuple[list[int], int]:
        """The columns with the covariates first, and how many those are."""
        if table.p > MAX_COLUMNS:
            raise InputError(
                f"AutoDensity takes at most {MAX_COLUMNS} columns, and the data has {table.p}. "
                "Choose some of them, or use a Gaussian model such as GraphicalLasso."
            )
        first = list(dict.fromkeys(positions(table.names, self.covariates)))
        if len(first) == table.p:
            raise InputError("Every column is a covariate. Leave at least one to be modelled.")
        return first + [j for j in range(table.p) if j not in first], len(first)


def _require_density(table: Table) -> None:
    """Raise NoMLEError if the rows lie in a hyperplane.

    Far rows are weighted down. That changes no exact relation, but one row that is wild in two
    columns no longer passes for one.
    """
    blamed, fault = table.constant, f"{'is' if len(table.constant) == 1 else 'are'} constant"
    if not blamed:
        offsets = np.abs(table.values - np.median(table.values, axis=0))
        distances = (offsets / [np.median(column[column > 0]) for column in offsets.T]).max(axis=1)
        moments = Moments.of(table.values, 1 / np.maximum(distances, 1) ** 2, full=True)
        variances, axes = np.linalg.eigh(correlation(moments.scatter))
        shares = np.linalg.norm(axes[:, variances <= SINGULAR * variances[-1]], axis=1)
        blamed = tuple(compress(table.names, shares > INVOLVED))
        fault = "are collinear" + (" (there are too few rows)" if len(table) <= table.p else "")
    if blamed:
        message = f"{opening(blamed)} {fault}, so the rows have no density. Drop a column."
        raise NoMLEError(message, blamed)
