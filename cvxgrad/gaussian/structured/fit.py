"""Fitted structured Gaussians."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.linalg import partial_correlations
from cvxgrad.gaussian.structured.variogram import covariance_of, fitted_variogram
from cvxgrad.graphs.centrality import off_diagonal
from cvxgrad.graphs.edges import GraphFit
from cvxgrad.report.blocks import Block, Grid
from cvxgrad.report.results import Displayed
from cvxgrad.util.aliases import Array, Name


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GroupFit(GaussianFit):
    """One group of a `JointFit`. Its certificate and objective are those of all the groups."""

    @property
    def biased(self) -> bool:
        return True

    def uncertainty(self, *args: Any, **options: Any) -> NoReturn:
        """Refused, as the usual errors do not apply under these penalties."""
        raise InputError(
            f"The usual errors do not apply under the penalties of {type(self.model).__name__}. "
            "cg.bootstrap shows how the fitted edges vary."
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LatentFit(GroupFit):
    """A sparse graph among the columns, given `rank` factors that were not observed.

    `params` holds `sparse`, `low_rank` and their difference `scaled_precision`. The edges and the
    `partial_correlations` are those of the sparse part: they hold given the factors too. The
    `precision`, `covariance` and density are those of the columns alone.
    """

    rank: int

    @property
    def partial_correlations(self) -> Array:
        return partial_correlations(self.params["sparse"])

    @property
    def sparse_strengths(self) -> Any:
        return off_diagonal(self.strengths)

    @property
    def edge_count(self) -> int:
        return (int(np.count_nonzero(self.params["sparse"])) - len(self.names)) // 2

    @cached_property
    def loadings(self) -> Array:
        """The correlations (p, rank) of the columns with the factors, the strongest factor first.

        The factors are uncorrelated. Any rotation of them fits as well.
        """
        W = np.linalg.inv(self.params["scaled_precision"])
        common = (W - np.linalg.inv(self.params["sparse"])) / np.sqrt(np.outer(*[W.diagonal()] * 2))
        values, vectors = (part[..., ::-1][..., : self.rank] for part in np.linalg.eigh(common))
        return vectors * np.sqrt(values.clip(0)) * np.where(vectors.sum(axis=0) < 0, -1, 1)

    def findings(self) -> Sequence[Block]:
        share = (self.loadings**2).sum() / len(self.names)
        factors = f"Latent factors: {self.rank}, with {share:.1%} of the variance. Given them:"
        return [factors, *super().findings()]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class JointFit(GraphFit):
    """A Gaussian for each of the `groups`, fitted together.

    `params["scaled_precision"]` is (G, p, p). The `edges` are those of any group, and their
    `strengths` are the groups' partial correlations, averaged by size.
    """

    groups: Mapping[Any, GroupFit]

    strength_name: ClassVar[str] = "partial_correlation"
    biased: ClassVar[bool] = True

    @property
    def strengths(self) -> Array:
        fits = self.groups.values()
        return np.average([fit.strengths for fit in fits], 0, [fit.nobs or 0 for fit in fits])

    @property
    def predictability(self) -> Array:
        fits = self.groups.values()
        return np.average([fit.predictability for fit in fits], 0, [fit.nobs or 0 for fit in fits])

    @property
    def shared_edges(self) -> list[tuple[Name, Name]]:
        """The edges that every group has."""
        return self._pairs((self.params["scaled_precision"] != 0).all(axis=0))

    @property
    def differing_edges(self) -> list[tuple[Name, Name]]:
        """Those that only some groups have; with the fused penalty, all whose entries differ."""
        K = self.params["scaled_precision"]
        compared = K if self.model.penalty == "fused" else K != 0
        return self._pairs((compared != compared[0]).any(axis=0))

    def _pairs(self, mask: Array) -> list[tuple[Name, Name]]:
        return [(self.names[i], self.names[j]) for i, j in np.argwhere(np.triu(mask, 1))]

    @property
    def title(self) -> str:
        return self.model.title

    def to_dict(self) -> dict[str, Any]:
        """A row for each edge, with its partial correlation overall and in each group."""
        at = np.nonzero(np.triu(self.strengths, 1))
        own = {f"weight_{label}": fit.strengths[at] for label, fit in self.groups.items()}
        return super().to_dict() | own

    def findings(self) -> Sequence[Block]:
        sizes = [(str(label), fit.nobs, fit.edge_count) for label, fit in self.groups.items()]
        columns = self.to_dict()
        order = np.argsort(-np.abs(columns["partial_correlation"]), kind="stable")
        return [
            Grid(("group", "rows", "edges"), sizes),
            f"Every group has {len(self.shared_edges)} of the {len(order)} edges, and the groups "
            f"differ in {len(self.differing_edges)}. The strongest first:",
            Grid.of({name: [cells[k] for k in order] for name, cells in columns.items()}, most=20),
        ]

    def plot(self, **options: Any) -> Any:
        """The groups' graphs side by side, unless `kind` names another picture."""
        shown: Any = self if "kind" in options else dict(self.groups)
        return Displayed.plot(shown, **options)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LaplacianFit(GraphFit):
    """A graph Laplacian `params["laplacian"]`: the precision of the differences between columns.

    It gives no density to the rows themselves, so there is no `loglik`.
    `multipliers["variogram"]` is the sample's variogram less the fitted one.
    """

    strength_name: ClassVar[str] = "partial_correlation"
    biased: ClassVar[bool] = True

    @property
    def strengths(self) -> Array:
        return partial_correlations(self.params["laplacian"])

    @cached_property
    def variogram(self) -> Array:
        """The fitted variance (p, p) of the difference between each two columns."""
        return fitted_variogram(self.params["laplacian"])

    @property
    def predictability(self) -> Array:
        """R² of each column's difference from the mean of all, on the other columns."""
        variances, p = covariance_of(self.variogram).diagonal(), len(self.names)
        return 1 - (1 - 1 / p) ** 2 / (self.params["laplacian"].diagonal() * variances)

    @property
    def title(self) -> str:
        return self.model.title

    def findings(self) -> Sequence[Block]:
        return self._edge_table()
