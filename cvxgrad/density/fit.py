"""What `AutoDensity` returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.data.alignment import align, map_rows
from cvxgrad.data.names import positions
from cvxgrad.density.conditional.margin import Margin
from cvxgrad.density.density import ChainDensity
from cvxgrad.density.layers import Proof
from cvxgrad.density.table import BLOCK_ROWS, TableDensity
from cvxgrad.errors import InputError
from cvxgrad.fit import Density, Fit, Sampler
from cvxgrad.gradient.diagnostics import Diagnostics
from cvxgrad.gradient.models import GModel
from cvxgrad.gradient.references.products import Normal
from cvxgrad.report.blocks import Block, Grid
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.arguments import as_generator, require_count
from cvxgrad.util.threads import one_thread

PROVEN = (
    "Proven: each of {} convex fits is the maximum for its own terms, on the rows that reached it. "
    "They hold {:,} of the {:,} parameters, and the objective is the sum of theirs. Not proven: "
    "that these terms are the best. Choosing them is a search, guided by cross-validation."
)
TREES = (
    "The columns are modelled in the order above, each given the earlier ones. Their margins and "
    "their boosted trees have no certificate."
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
# More point masses than this are counted, and not listed.
LISTED_POINTS = 3
# New rows keep their gaps, and an unknown label becomes a number that is no label's code.
READING: dict[str, Any] = {"missing": "keep", "unknown": -1.0}


def claim(proven: int, df: int) -> str:
    """What the certificate of a search proves."""
    if proven == df:
        return "each convex fit is the maximum for the terms that a search chose"
    return (
        f"the convex fits, with {proven:,} of {df:,} parameters, are each at their maximum; "
        "the rest were searched for"
    )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AutoFit(Fit, Density, Sampler, Diagnostics):
    """A density chosen by `AutoDensity`: exact to evaluate, and exact to sample.

    `logpdf` is log(P(the row's cell) / the cell's volume). A rounded value's cell is its rounding
    step. Labels, ordered items, missing cells and the `point_masses` have volume 1.

    Attributes:
        proofs: the convex fits inside, in order. `params` holds theirs, as "0.linear" and so on.
        ties: column → its rounding step; with `layers`, the width over which its ties were spread.
        df: the number of parameters. Shrinkage and averaging make them count for far fewer, so
            compare such fits on held-out rows, and not by AIC or BIC.
    """

    distribution: TableDensity | ChainDensity
    proofs: tuple[Proof, ...]
    ties: Mapping[Name, float]

    @property
    def models(self) -> tuple[GModel, ...]:
        """The g-models that the search chose."""
        return tuple(proof.model for proof in self.proofs if proof.model is not None)

    @property
    def certificates(self) -> tuple[Certificate, ...]:
        """The certificate of each of `proofs`. Those of the `models` come first."""
        return tuple(proof.certificate for proof in self.proofs)

    @property
    def variables(self) -> tuple[Name, ...]:
        """The columns that the density is of."""
        return self.distribution.variables

    @property
    def covariates(self) -> tuple[Name, ...]:
        """The columns that the density is conditional on."""
        return self.distribution.covariates

    @property
    def point_masses(self) -> dict[Name, Array]:
        """For each measurement that has any, the values at which `logpdf` counts a probability."""
        return {
            column.name: margin.points
            for column, margin in zip(self.columns, self._margins, strict=False)
            if column.kind == "measurement" and len(margin.points)
        }

    @property
    def is_continuous(self) -> bool:
        """Whether the law has a density everywhere within its bounds, and no grid or labels."""
        return all(margin.is_smooth and not margin.rounding for margin in self._modelled)

    @property
    def reference(self) -> Normal:
        """The law that `transform` carries the density to."""
        return Normal()

    def logpdf(self, rows: Any) -> Array:
        """The log-density at each row, given its covariates. It is low for an impossible row."""
        return self._read(self.distribution.logpdf, rows)

    def transform(self, rows: Any, rng: Seed = 0) -> Array:
        """The rows as independent standard normal scores, of shape (n, m).

        A tied value owns an interval of scores, and `rng` draws one from it. `inverse_transform`
        gives the row back whichever it is.
        """
        law = self.distribution
        if isinstance(law, TableDensity):
            return self._read(partial(law.transform, rng=as_generator(rng)), rows)
        return self._read(law.transform, rows)

    @one_thread()
    def inverse_transform(self, ys: Any, covariates: Any = None) -> Array:
        """The values of `variables` that `transform` carries to `ys`, given one row or n."""
        ys = align(ys, self.variables)
        return self.distribution.inverse_transform(ys, self._given(covariates, len(ys)))

    @one_thread()
    def _draw(self, n: int, rng: Seed = None, covariates: Any = None) -> Array:
        require_count("n", n, 0)
        return self.distribution.sample(n, as_generator(rng), self._given(covariates, n))

    def _read(self, function: Callable[[Array], Array], rows: Any) -> Array:
        options = READING if isinstance(self.distribution, TableDensity) else {}
        return map_rows(function, rows, self.columns or self.names, BLOCK_ROWS, **options)

    def _given(self, covariates: Any, n: int) -> Array:
        """A user's covariates as numbers, for each of n rows."""
        if (covariates is None) == bool(self.covariates):
            wanted = f"Give covariates= for {listing(self.covariates)}."
            raise InputError(wanted if self.covariates else "There are no covariates.")
        if covariates is None:
            return np.empty((n, 0))
        columns: list[Any] = [
            (self.columns or self.names)[j] for j in positions(self.names, self.covariates)
        ]
        z = align(covariates, columns, "keep" if self._margins else "raise")
        if len(z) not in (1, n):
            raise InputError(f"Give one row of covariates or {n}, not {len(z)}.")
        return np.broadcast_to(z, (n, z.shape[1]))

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
        law = self.distribution
        blocks: list[Block] = [Grid.of(self.to_dict())]
        if isinstance(law, TableDensity):
            blocks = [_column_grid(law), *([TREES] if law.conditionals else blocks)]
        elif self.ties:
            blocks += [TIES, Grid(("column", "width"), [(str(k), v) for k, v in self.ties.items()])]
        blocks.append(PROVEN.format(len(self.proofs), self._proven, self.df))
        joint = law.joint if isinstance(law, TableDensity) else law
        if joint and joint.mixture:
            blocks.append(MIXTURE.format(len(joint.mixture.weights)))
        if self.solver_stats.status == "time limit":
            blocks.append("The time limit stopped the search. This is the best fit found by then.")
        return blocks

    def __repr__(self) -> str:
        verdict = "certified" if self.certificate.ok else "FAILED their check"
        return (
            f"<AutoFit: {len(self.names)} columns, found by a search; "
            f"{self._proven:,} of {self.df:,} parameters {verdict}>"
        )

    @property
    def _proven(self) -> int:
        return sum(proof.df for proof in self.proofs)

    @property
    def _margins(self) -> tuple[Margin, ...]:
        return self.distribution.margins if isinstance(self.distribution, TableDensity) else ()

    @property
    def _modelled(self) -> list[Margin]:
        named = zip(self.names, self._margins, strict=False)
        return [margin for name, margin in named if name in self.variables]


def _column_grid(law: TableDensity) -> Grid:
    lines = []
    for j in law.order[law.given :]:
        column, margin = law.columns[j], law.margins[j]
        if column.kind == "measurement":
            low, high = margin.bounds
            values = f"{low:g} to {high:g}" if np.isfinite(margin.bounds).any() else "any"
            values += f", by {margin.step:g}" * bool(margin.rounding)
            points = ", ".join(f"{point:g}" for point in margin.points)
            if len(margin.points) > LISTED_POINTS:
                points = f"{len(margin.points)} values"
        else:
            values, points = f"{len(margin.atoms)} levels", ""
        gaps = f"{margin.gaps:.1%}" if margin.gaps else ""
        lines.append((str(column.name), column.kind, values, points, gaps))
    return Grid(("column", "kind", "values", "point masses", "missing"), lines, most=len(lines))
