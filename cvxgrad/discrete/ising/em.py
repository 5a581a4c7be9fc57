"""The Ising model with missing answers, by expectation and maximisation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.convex.own_terms import OwnTerms
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.discrete.inputs import shares_of
from cvxgrad.discrete.ising import existence, solver, walsh
from cvxgrad.discrete.ising.check import IsingPoint
from cvxgrad.discrete.ising.fit import IsingFit
from cvxgrad.discrete.ising.instance import IsingInstance
from cvxgrad.discrete.ising.likelihood import RIDGE, ExactLikelihood, Expansion, Likelihood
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
class IncompleteLikelihood(Likelihood):
    """The mean log-probability of the answers that were given. It is not concave.

    At each θ it is touched from below by the likelihood of the table that θ expects, plus the
    entropy of the missing answers. So a stationary point is a θ that maximises its own minorant.
    `completions` are the patterns that each row may be: `sizes` of them for each row in turn.
    """

    completions: Array
    sizes: Array
    shares: Array

    claim = STATIONARY_CLAIM

    def minorant(self, theta: Array) -> ExactLikelihood:
        sizes, starts = self.sizes, np.cumsum(self.sizes) - self.sizes
        energies = self.couplings.energies(theta)
        weights = energies[self.completions]
        highest = np.maximum.reduceat(weights, starts)
        weights = np.exp(weights - highest.repeat(sizes))
        totals = np.add.reduceat(weights, starts)
        weights *= (self.shares / totals).repeat(sizes)
        table = np.bincount(self.completions, weights, len(energies))
        entropy = self.shares @ (highest + np.log(totals)) - table @ energies
        return ExactLikelihood.of(self.couplings, table, float(entropy))

    def at(self, theta: Array) -> Expansion:
        return self.minorant(theta).at(theta)


class IncompleteInstance(IsingInstance):
    """An Ising model together with rows in which some answers are missing."""

    @cached_property
    def likelihood(self) -> IncompleteLikelihood:
        patterns, shares = self.counts.patterns, shares_of(self.counts)
        sizes = 2 ** np.count_nonzero(patterns < 0, axis=1)
        if sizes.sum() > MAX_COMPLETIONS:
            raise InputError(
                f"The missing answers can be filled in {sizes.sum():,} ways, and the limit is "
                f"{MAX_COMPLETIONS:,}. Leave out the rows or the items with the most missing."
            )
        completions, rows = walsh.indices(patterns), np.arange(len(patterns))
        for lacking, mask in zip(patterns.T < 0, walsh.item_masks(self.counts.p), strict=True):
            doubled = lacking[rows]
            completions = np.append(completions, completions[doubled] | mask)
            rows = np.append(rows, rows[doubled])
        means = shares @ np.where(patterns < 0, 0, 2 * patterns - 1)
        by_row = completions[np.argsort(rows, kind="stable")]
        return IncompleteLikelihood(self.couplings, means, by_row, sizes, shares)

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
        curvature = self.likelihood.at(theta).curvature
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
            minorant = self.likelihood.minorant(theta)
            end = solver.solve(minorant, theta, inner, self.forms)
            cost = OwnTerms.at(end.theta, self.forms, end.witnesses).cost
            return end.theta, minorant.at(theta).value - cost - couplings.penalty(theta)

        theta = np.zeros(couplings.size)
        if start is not None:
            theta = couplings.pack(start.field, start.coupling)
        theta, values = expectation_maximisation(
            step, theta, tol=MARGIN * settings.tol, max_steps=settings.max_iter or MAX_STEPS
        )
        end = solver.solve(self.likelihood.minorant(theta), theta, inner, self.forms)
        return IsingPoint(*couplings.unpack(end.theta), end.witnesses), values

    def check(self, point: IsingPoint, tol: float) -> Certificate:
        certificate = super().check(point, tol)
        return replace(certificate, notes=(*certificate.notes, STATIONARY_NOTE))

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
