"""An Ising model together with its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.convex.conic.form import ConicForm, degrees_of_freedom
from cvxgrad.convex.extension import Extension
from cvxgrad.convex.own_terms import OwnTerms
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.newton import witnesses_at
from cvxgrad.data.counts import Counts
from cvxgrad.discrete.inputs import number_array, shares_of
from cvxgrad.discrete.ising import existence, solver, walsh
from cvxgrad.discrete.ising.check import IsingPoint, IsingRules, check_ising
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.fit import IsingFit
from cvxgrad.discrete.ising.likelihood import ExactLikelihood, Likelihood
from cvxgrad.discrete.ising.pseudo import PseudoExpansion, PseudoLikelihood
from cvxgrad.errors import InputError, NoMLEError
from cvxgrad.fit import SolverStats
from cvxgrad.model import Model
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

if TYPE_CHECKING:
    import cvxpy as cp

# CVXPY's programs hold a design matrix. This allows 16 items exactly.
MAX_PROGRAM_ENTRIES = 10_000_000

# With a user's constraints each Newton step is a dense cone program. This allows 64 items.
MAX_EXTENDED_SIZE = 2080

# Far from the origin Newton's method converges linearly, and stops only just inside its tolerance.
MARGIN = 0.01

# The solver's tolerance is at most this share of the rarest pattern, so that huge counts do not
# hide a parameter that rests on a few rows; but it stays above the moments' rounding error.
RARE_SHARE = 1e-3
FINEST_TOL = 1e-14


@dataclass(frozen=True)
class IsingInstance:
    """`exact` is False for the pseudo-likelihood. `extension` holds the user's terms."""

    model: Model[IsingFit]
    counts: Counts
    couplings: Couplings
    exact: bool
    rules: IsingRules
    extension: Extension

    @cached_property
    def likelihood(self) -> Likelihood:
        return self._weighted(shares_of(self.counts))

    def mean_loglik(self, field: Array, coupling: Array) -> float:
        """The objective at h and J, without any penalty."""
        return self.likelihood.at(self.couplings.pack(field, coupling)).value

    def _weighted(self, shares: Array) -> Likelihood:
        if not self.exact:
            spins = 2.0 * self.counts.patterns - 1
            return PseudoLikelihood(self.couplings, shares @ spins, spins, shares)
        table = np.bincount(walsh.indices(self.counts.patterns), shares, 2**self.counts.p)
        return ExactLikelihood.of(self.couplings, table)

    @cached_property
    def forms(self) -> tuple[ConicForm, ...]:
        if not self.extension:
            return ()
        if self.couplings.size > MAX_EXTENDED_SIZE:
            raise InputError(
                f"Constraints and penalties work with up to {MAX_EXTENDED_SIZE} parameters, and "
                f"this model has {self.couplings.size}. Use fewer items, or a sparser graph=."
            )
        from cvxgrad.discrete.ising.program import ising_view

        view = partial(ising_view, self.couplings, self.counts.names)
        return (self.extension.compile(self.couplings.size, view),)

    def require_maximum(self) -> None:
        existence.require_two_levels(self.counts)
        try:
            _ = self._first_guess
        except NoMLEError:
            if not self.forms:
                raise
            try:
                existence.require_no_runaway(self.likelihood, self.counts.names, self.forms)
            except NoMLEError:
                # A maximum that rests on rare patterns looks the same. Directions of recession do
                # not depend on the weights, unless a user's term rewards them, so even ones tell.
                existence.require_no_runaway(self._even(), self.counts.names, self.forms)

    def _even(self) -> Likelihood:
        """The likelihood that gives the same weight to each pattern that occurs."""
        return self._weighted(np.full(len(self.counts.patterns), 1 / len(self.counts.patterns)))

    @cached_property
    def _first_guess(self) -> Array | None:
        """Decide existence without a user's terms. Where that takes a search, its last θ."""
        if error := existence.pair_error(self.counts, self.couplings):
            raise error
        if self.couplings.alpha or (self.exact and self.couplings.signs.all()):
            return None
        if self.exact and existence.spans(self.counts.patterns, self.couplings):
            return None
        return existence.require_no_runaway(self._even(), self.counts.names)

    def primal(self) -> "cp.Problem":
        from cvxgrad.discrete.ising.program import ising_primal

        self._require_small_program()
        return ising_primal(self.likelihood, self.extension, self.counts.names)

    def dual(self) -> "cp.Problem":
        from cvxgrad.discrete.ising.program import ising_dual

        self._require_small_program()
        return ising_dual(self.likelihood, self.forms)

    def _require_small_program(self) -> None:
        p, k = self.counts.p, len(self.counts.patterns)
        entries = 2**p * self.couplings.size if self.exact else k * p * p
        if entries > MAX_PROGRAM_ENTRIES:
            raise InputError(
                f"The CVXPY program would hold {entries:,} numbers, and the limit is "
                f"{MAX_PROGRAM_ENTRIES:,}. Use fewer items, or fit with solver='auto'."
            )

    def read(self, problem: "cp.Problem") -> IsingPoint:
        from cvxgrad.discrete.ising.program import ising_answer

        return self._witnessed(*ising_answer(problem, self.couplings))

    def given(self, params: Mapping[str, Any]) -> IsingPoint:
        if set(params) != {"field", "coupling"}:
            got = listing(params) or "neither"
            raise InputError(f"Give an Ising model as field= and coupling=; got {got}.")
        p = self.counts.p
        field = number_array(params["field"], "field", (p,))
        return self._witnessed(field, number_array(params["coupling"], "coupling", (p, p)))

    def _witnessed(self, field: Array, coupling: Array) -> IsingPoint:
        point = IsingPoint(field, coupling)
        if not self.forms:
            return point
        theta = self.couplings.pack(field, coupling)
        local = self.likelihood.at(theta)
        witnesses = witnesses_at(theta, local, self.forms, self.couplings.nonnegative)
        return replace(point, witnesses=witnesses)

    def resume(self, fit: Any) -> IsingPoint:
        if not isinstance(fit, IsingFit) or fit.names != self.counts.names:
            raise InputError("start must be an Ising fit of the same items, in the same order.")
        return IsingPoint(fit.params["field"], fit.params["coupling"])

    def solve(
        self, start: IsingPoint | None, settings: Settings
    ) -> tuple[IsingPoint, Sequence[float]]:
        if start is None:
            theta = None if self.forms else self._first_guess
        else:
            theta = self.couplings.pack(start.field, start.coupling)
        rarest = max(RARE_SHARE * shares_of(self.counts).min(), FINEST_TOL)
        settings = replace(settings, tol=min(MARGIN * settings.tol, rarest))
        end = solver.solve(self.likelihood, theta, settings, self.forms)
        return IsingPoint(*self.couplings.unpack(end.theta), end.witnesses), end.values

    def check(self, point: IsingPoint, tol: float) -> Certificate:
        return check_ising(self.likelihood, point, self.rules, self.counts.names, self.forms, tol)

    def report(self, point: IsingPoint, certificate: Certificate, stats: SolverStats) -> IsingFit:
        couplings, counts = self.couplings, self.counts
        theta = couplings.pack(point.field, point.coupling)
        extra = OwnTerms.at(theta, self.forms, point.witnesses)
        every = Couplings.free(counts.p)
        unbounded = replace(self.likelihood, couplings=every)
        local = unbounded.at(every.pack(point.field, point.coupling))
        misfit = every.unpack(-local.gradient)[1]
        excess = misfit + couplings.unpack(extra.tilt)[1]
        held = couplings.has_kink & (couplings.clipped(theta) == 0)
        explained = None
        if isinstance(local, PseudoExpansion):
            means = unbounded.means
            explained = 1 - local.squared_errors / np.maximum(1 - means**2, np.finfo(float).eps)
        mean_loglik = certificate.primal + extra.cost + couplings.penalty(theta)
        return IsingFit(
            model=self.model,
            names=counts.names,
            columns=counts.columns,
            levels=counts.levels,
            params={"field": point.field, "coupling": point.coupling} | extra.variables,
            multipliers={"coupling": excess} | extra.labelled,
            # Each pair appears in two of the pseudo-likelihood's regressions.
            misfit=misfit if self.exact else misfit / 2,
            loglik=counts.n * mean_loglik if self.exact else None,
            explained=explained,
            df=degrees_of_freedom(theta, self.forms, point.witnesses, held),
            nobs=counts.n,
            certificate=certificate,
            solver_stats=stats,
            notices=counts.notices,
        )
