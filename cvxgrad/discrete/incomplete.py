"""The Ising model with missing answers, by expectation and maximisation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.certificate import Certificate
from cvxgrad.discrete import existence, native, walsh
from cvxgrad.discrete.check import Extra, IsingPoint
from cvxgrad.discrete.inputs import shares_of
from cvxgrad.discrete.ising import IsingInstance
from cvxgrad.discrete.likelihood import ExactLikelihood
from cvxgrad.errors import InputError
from cvxgrad.missing import STATIONARY_CLAIM, expectation_maximisation
from cvxgrad.solvers import Settings

# A row with m answers missing has 2ᵐ completions. All rows together may have this many, which
# take about a gigabyte.
MAX_COMPLETIONS = 2**25

# EM stops when no parameter moves by this share of `tol`: moments move less than p times that.
MARGIN = 1e-2

MAX_STEPS = 2000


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

    def _require_plain_maximum(self) -> None:
        existence.require_pairs(self.counts, self.couplings)
        if not self.couplings.signs.all():
            self._require_no_runaway()

    def _require_extended_maximum(self) -> None:
        self._require_no_runaway()

    def _require_no_runaway(self) -> None:
        """Search with every completion of every row counted as seen."""
        likelihood = self._expected(np.zeros(self.couplings.size))[0]
        existence.require_no_runaway(likelihood, self.counts.names, self.forms)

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
            end = native.solve_ising(likelihood, theta, inner, self.forms)
            return end.theta, value - Extra(end.theta, self.forms, end.witnesses).cost

        theta = np.zeros(couplings.size)
        if start is not None:
            theta = couplings.pack(start.field, start.coupling)
        theta, values = expectation_maximisation(
            step, theta, tol=MARGIN * settings.tol, max_steps=settings.max_iter or MAX_STEPS
        )
        end = native.solve_ising(self._expected(theta)[0], theta, inner, self.forms)
        return IsingPoint(*couplings.unpack(end.theta), end.witnesses), values

    def check(self, point: IsingPoint, tol: float) -> Certificate:
        certificate = super().check(point, tol)
        theta = self.couplings.pack(point.field, point.coupling)
        expected, observed = self._expected(theta)
        shift = observed - expected.at(theta).value
        primal, dual = certificate.primal + shift, certificate.dual + shift
        return replace(certificate, primal=primal, dual=dual, claim=STATIONARY_CLAIM)
