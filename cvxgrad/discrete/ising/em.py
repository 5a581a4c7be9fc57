"""The Ising model with missing answers, by expectation and maximisation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.convex.conic.form import Witnessed
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.discrete.inputs import shares_of
from cvxgrad.discrete.ising import existence, walsh
from cvxgrad.discrete.ising.check import IsingPoint
from cvxgrad.discrete.ising.fit import IsingFit
from cvxgrad.discrete.ising.instance import IsingInstance
from cvxgrad.discrete.ising.likelihood import RIDGE, ExactLikelihood
from cvxgrad.discrete.ising.solver import lasso
from cvxgrad.errors import InputError
from cvxgrad.fit import SolverStats
from cvxgrad.inference.em import STATIONARY_CLAIM, STATIONARY_NOTE, expectation_maximisation
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

# A row with m answers missing has 2ᵐ completions. All rows together may have this many, which
# take about a gigabyte.
MAX_COMPLETIONS = 2**25

# EM stops when no parameter moves by this share of `tol`: moments move less than p times that.
MARGIN = 1e-2

MAX_STEPS = 2000

# EM has run away if, after this many steps, some statistic has a variance under this share of one
# row: the fit then puts next to no mass on one side of it.
SEARCH_STEPS, VANISHED = 200, 1e-3


@dataclass(frozen=True)
class IncompleteInstance(IsingInstance):
    """The objective is the mean log-probability of the answers that were given.

    Its gradient is that of the likelihood of the expected table, so a stationary point is a θ
    that maximises the likelihood of its own expected table.
    """

    @cached_property
    def _completions(self) -> tuple[Array, Array, Array]:
        """All rows' completions as pattern indices; how many each row has; the rows' shares."""
        patterns = self.counts.patterns
        gaps = np.count_nonzero(patterns < 0, axis=1)
        if (total := int(np.sum(2**gaps))) > MAX_COMPLETIONS:
            raise InputError(
                f"The missing answers can be filled in {total:,} ways, and the limit is "
                f"{MAX_COMPLETIONS:,}. Leave out the rows or the items with the most missing."
            )
        masks, blocks = walsh.item_masks(self.counts.p), []
        for count in np.unique(gaps):
            rows = patterns[gaps == count]
            filled = walsh.indices(rows)[:, None]
            for items in np.nonzero(rows < 0)[1].reshape(len(rows), count).T:
                filled = np.hstack([filled, filled | masks[items, None]])
            blocks.append(filled.ravel())
        order = np.argsort(gaps, kind="stable")
        return np.concatenate(blocks), 2 ** gaps[order], shares_of(self.counts)[order]

    def _expected(self, theta: Array) -> tuple[ExactLikelihood, float]:
        """The likelihood of the table expected under θ, and the objective at θ."""
        completions, sizes, shares = self._completions
        starts = np.cumsum(sizes) - sizes
        energies = self.couplings.energies(theta)
        energies -= energies.max()
        weights = energies[completions]
        highest = np.maximum.reduceat(weights, starts)
        weights = np.exp(weights - highest.repeat(sizes))
        totals = np.add.reduceat(weights, starts)
        table = np.bincount(completions, weights * (shares / totals).repeat(sizes), len(energies))
        value = shares @ (highest + np.log(totals)) - np.log(np.exp(energies).sum())
        return ExactLikelihood.of(self.couplings, table), float(value)

    def likelihood_near(self, point: IsingPoint) -> ExactLikelihood:
        return self._expected(self.couplings.pack(point.field, point.coupling))[0]

    def mean_loglik(self, field: Array, coupling: Array) -> float:
        return self._expected(self.couplings.pack(field, coupling))[1]

    def require_maximum(self) -> None:
        """Rows that answer both items of every pair in both ways keep a ferromagnet finite,
        and so does a penalty.

        Where that proof fails, incomplete rows may still do it, so see where EM goes.
        """
        counts, couplings = self.counts, self.couplings
        existence.require_two_levels(counts)
        lacking = existence.pair_error(counts, couplings)
        if lacking is None and (couplings.alpha or couplings.signs.all()):
            return
        point = self.solve(None, Settings(max_iter=SEARCH_STEPS))[0]
        theta = couplings.pack(point.field, point.coupling)
        free = ~couplings.nonnegative | (theta > 0)
        curvature = self._expected(theta)[0].at(theta).curvature
        variances, directions = np.linalg.eigh(curvature[np.ix_(free, free)])
        if variances[0] < max(VANISHED * shares_of(counts).min(), 2 * RIDGE):
            direction = np.zeros(couplings.size)
            direction[free] = directions[:, 0]
            raise lacking or existence.runaway_error(direction, couplings, counts.names)

    def _require_small_program(self) -> NoReturn:
        raise InputError(
            "With missing answers the likelihood is not concave, so there is no CVXPY program. "
            "Fit with solver='auto', or use missing='drop'."
        )

    def solve(
        self, start: IsingPoint | None, settings: Settings
    ) -> tuple[IsingPoint, Sequence[float]]:
        couplings, inner = self.couplings, Settings(settings.tol)

        def step(theta: Array) -> tuple[Array, float]:
            theta = couplings.clipped(theta)
            likelihood, value = self._expected(theta)
            end = lasso.solve(likelihood, theta, inner, self.forms)
            cost = Witnessed(end.theta, self.forms, end.witnesses).cost
            return end.theta, value - cost - couplings.penalty(theta)

        theta = np.zeros(couplings.size)
        if start is not None:
            theta = couplings.pack(start.field, start.coupling)
        theta, values = expectation_maximisation(
            step, theta, tol=MARGIN * settings.tol, max_steps=settings.max_iter or MAX_STEPS
        )
        end = lasso.solve(self._expected(theta)[0], theta, inner, self.forms)
        return IsingPoint(*couplings.unpack(end.theta), end.witnesses), values

    def check(self, point: IsingPoint, tol: float) -> Certificate:
        certificate = super().check(point, tol)
        theta = self.couplings.pack(point.field, point.coupling)
        expected, observed = self._expected(theta)
        shift = observed - expected.at(theta).value
        primal, dual = certificate.primal + shift, certificate.dual + shift
        notes = (*certificate.notes, STATIONARY_NOTE)
        return replace(certificate, primal=primal, dual=dual, claim=STATIONARY_CLAIM, notes=notes)

    def report(self, point: IsingPoint, certificate: Certificate, stats: SolverStats) -> IsingFit:
        counts, couplings = self.counts, self.couplings
        share = shares_of(counts) @ (counts.patterns < 0).mean(axis=1)
        notices = [f"{share:.1%} of the answers are missing. EM takes them as missing at random."]
        together = existence.pair_tables(counts.patterns, shares_of(counts)).sum(axis=(0, 1))
        if len(apart := np.flatnonzero(together[couplings.first, couplings.second] == 0)):
            pair = listing(counts.names[i] for i in couplings.items(counts.p + apart[0]))
            notices.append(
                f"Pairs of items that no row answers together: {len(apart)}, such as {pair}. The "
                "data say next to nothing about their couplings; graph= can leave them out."
            )
        fit = super().report(point, certificate, stats)
        return replace(fit, notices=(*fit.notices, *notices))
