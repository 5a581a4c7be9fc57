"""What `AutoDensity` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cvxgrad.certificate import Certificate
from cvxgrad.density.density import ChainDensity
from cvxgrad.density.layers import Proof
from cvxgrad.gradient.mapped import MappedFit
from cvxgrad.gradient.models import GModel
from cvxgrad.gradient.references.products import Normal
from cvxgrad.report.blocks import Block, Grid
from cvxgrad.util.aliases import Name

PROVEN = (
    "Proven: each convex fit above is the maximum for its own terms, on the rows that reached it; "
    "the objective is the sum of theirs. Not proven: that these terms are the best. Choosing them "
    "is a search, guided by cross-validation."
)
MIXTURE = (
    "The maps end in a mixture of {} Student laws, an average over folds and sizes. Its components "
    "come from EM, a search that is not convex, and they have no certificate. For gradient maps "
    "alone, use layers=1 or more."
)
TIES = (
    "Tied values were spread evenly over these widths before fitting, so that the density has no "
    "spike narrower than the rounding:"
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AutoFit(MappedFit):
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
        """The g-models that the search chose."""
        return tuple(proof.model for proof in self.proofs if proof.model is not None)

    @property
    def certificates(self) -> tuple[Certificate, ...]:
        """The certificate of each of `models`, then that of the mixing weights if there are any."""
        return tuple(proof.certificate for proof in self.proofs)

    @property
    def covariates(self) -> tuple[Name, ...]:
        """The columns that the density is conditional on."""
        return self.distribution.covariates

    @property
    def reference(self) -> Normal:
        """The law that `transform` carries the density to."""
        return Normal()

    @property
    def title(self) -> str:
        given = f", given {', '.join(map(str, self.covariates))}" if self.covariates else ""
        return f"Automatic density{given}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "convex fit": [proof.purpose for proof in self.proofs],
            "parameters": [proof.df for proof in self.proofs],
            "objective": [proof.certificate.primal for proof in self.proofs],
            "gap": [proof.certificate.gap for proof in self.proofs],
        }

    def findings(self) -> Sequence[Block]:
        blocks: list[Block] = [Grid.of(self.to_dict()), PROVEN]
        if (mixture := self.distribution.mixture) is not None:
            blocks.append(MIXTURE.format(len(mixture.weights)))
        if self.ties:
            widths = [(str(name), width) for name, width in self.ties.items()]
            blocks += [TIES, Grid(("column", "width"), widths)]
        if self.solver_stats.status == "time limit":
            blocks.append("The time limit stopped the search. This is the best fit found by then.")
        return blocks
