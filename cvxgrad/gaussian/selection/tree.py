"""`ChowLiu`: the tree with the highest likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cvxgrad.data.covariance import Covariance
from cvxgrad.gaussian.models import GraphicalModel
from cvxgrad.gaussian.selection.search import Choice, GaussianSearch, SearchFit
from cvxgrad.graphs.edges import Edges
from cvxgrad.graphs.signs import spanning_tree
from cvxgrad.report.blocks import Block


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TreeFit(SearchFit):
    """`tree_optimal` tells whether no tree fits better, which is so unless cells were missing."""

    tree_optimal: bool

    @property
    def title(self) -> str:
        return "Gaussian Chow-Liu tree"

    def findings(self) -> Sequence[Block]:
        proof = (
            "No other tree fits better, by Chow and Liu's theorem."
            if self.tree_optimal
            else "It is the best for the completed data; another may fit the observed cells better."
        )
        return [f"The certificate is for this tree. {proof}", *super().findings()]


@dataclass(frozen=True, eq=False)
class ChowLiu(GaussianSearch[TreeFit]):
    """The Gaussian graphical model on the best spanning tree.

    A tree's objective is −p − Σ log(1 − r²) over its edges, so the best is the maximum spanning
    tree of the absolute correlations.
    """

    def _choose(self, sample: Covariance, observed: bool) -> Choice:
        model = GraphicalModel(tree_edges(sample), **self._shared())
        return Choice(model, partial(TreeFit, tree_optimal=observed))


def tree_edges(sample: Covariance) -> Edges:
    pairs = sorted(map(sorted, spanning_tree(np.abs(sample.correlation()))))
    return tuple((sample.names[i], sample.names[j]) for i, j in pairs)
