"""What `AutoDensity` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cvxgrad.aliases import Array, Name, Seed
from cvxgrad.certificate import Certificate, Condition
from cvxgrad.display import Block, Grid
from cvxgrad.fit import Fit
from cvxgrad.gradient.auto.density import ChainDensity
from cvxgrad.gradient.auto.layers import Proof
from cvxgrad.gradient.diagnostics import Diagnostics
from cvxgrad.gradient.model import GModel
from cvxgrad.gradient.references.products import Normal

CLAIM = "each convex fit is the maximum for its own terms and rows"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AutoFit(Fit, Diagnostics):
    """A density chosen by `AutoDensity`: exact to evaluate, and exact to sample.

    Attributes:
        distribution: the layers and the reference.
        proofs: the convex fits inside, in order. `params` holds theirs, as "0.linear" and so on.
        ties: column → the width over which its tied values were spread before fitting.
        df: the number of parameters. Shrinkage and averaging make them count for far fewer, so
            compare such fits on held-out rows, and not by AIC or BIC.
    """

    distribution: ChainDensity
    proofs: tuple[Proof, ...]
    ties: Mapping[Name, float]

    @property
    def models(self) -> tuple[GModel, ...]:
        """The convex models that the search chose."""
        return tuple(proof.model for proof in self.proofs)

    @property
    def certificates(self) -> tuple[Certificate, ...]:
        """The certificate of each of `models`."""
        return tuple(proof.certificate for proof in self.proofs)

    @property
    def covariates(self) -> tuple[Name, ...]:
        return self.distribution.covariates

    @property
    def variables(self) -> tuple[Name, ...]:
        return self.distribution.variables

    @property
    def reference(self) -> Normal:
        """The law that `transform` carries the density to."""
        return Normal()

    def logpdf(self, rows: Any) -> Array:
        """The log-density at each row, in the data's units; given the row's covariates, if any."""
        return self.distribution.logpdf(rows)

    def sample(self, n: int, rng: Seed = None, *, given: Any = None) -> Array:
        """`n` exact draws of `variables`. `given` has the covariates: one row, or n of them."""
        return self.distribution.sample(n, rng, given)

    def transform(self, rows: Any) -> Array:
        """The rows carried to the standard normal, one column for each of `variables`."""
        return self.distribution.transform(rows)

    def inverse_transform(self, ys: Any, *, given: Any = None) -> Array:
        """The values of `variables` that `transform` takes to `ys`, at the covariates `given`."""
        return self.distribution.inverse_transform(ys, given)

    def _title(self) -> str:
        given = f", given {', '.join(map(str, self.covariates))}" if self.covariates else ""
        return f"Automatic density{given}"

    def _columns(self) -> Mapping[str, Any]:
        return {
            "convex fit": [proof.purpose for proof in self.proofs],
            "parameters": [proof.df for proof in self.proofs],
            "objective": [proof.certificate.primal for proof in self.proofs],
            "gap": [proof.certificate.gap for proof in self.proofs],
        }

    def _findings(self) -> Sequence[Block]:
        columns = self._columns()
        blocks: list[Block] = [Grid(list(columns), list(zip(*columns.values(), strict=True)))]
        if (mixture := self.distribution.mixture) is not None:
            blocks.append(
                f"The maps end in a mixture of {len(mixture.weights)} Student laws, an average over "
                "folds and sizes. It was fitted by EM, which is not convex, and it has no certificate."
            )
        if self.ties:
            blocks.append(
                "Tied values were spread evenly over these widths before fitting, so that the "
                "density has no spike narrower than the rounding:"
            )
            blocks.append(Grid(("column", "width"), [(str(k), w) for k, w in self.ties.items()]))
        if self.solver_stats.status == "time limit":
            blocks.append("The time limit stopped the search. This is the best fit found by then.")
        blocks.append(
            "Proven: each convex fit above is the maximum for its own terms, on the rows that reached "
            "it. Not proven: that these terms are the best. Choosing them is a search, guided by "
            "cross-validation. The objective is the mean of those of the convex fits."
        )
        return blocks


def joined_certificate(proofs: Sequence[Proof]) -> Certificate:
    """One certificate for all the fits: the worst residual of each condition, and where it is."""
    worst: dict[str, Condition] = {}
    for proof in proofs:
        for condition in proof.certificate.conditions:
            if condition.name not in worst or condition.residual > worst[condition.name].residual:
                where = proof.purpose if condition.residual else ""
                worst[condition.name] = replace(condition, where=where)
    primal = sum(proof.certificate.primal for proof in proofs) / len(proofs)
    gap = sum(proof.certificate.gap for proof in proofs) / len(proofs)
    return Certificate(tuple(worst.values()), primal, primal + gap, claim=CLAIM)
