"""Graphical g-models: a regression for each block of columns on its parents."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.data.names import positions
from cvxgrad.data.table import narrowed
from cvxgrad.errors import InputError
from cvxgrad.explanation import Explanation, in_words
from cvxgrad.fit import Fit
from cvxgrad.gradient.compound import CompoundFit, prefixed, starting_parts
from cvxgrad.gradient.references.products import Normal
from cvxgrad.gradient.regression.model import Regression, as_block
from cvxgrad.gradient.terms.quadratic import Quadratic
from cvxgrad.report.text import listing, opening
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import require_no_em

if TYPE_CHECKING:
    import cvxpy as cp
    import networkx as nx


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DAGFit(CompoundFit):
    """The product of the blocks' conditional densities. `parts` holds them, parents first."""

    @property
    def reference(self) -> Normal:
        """The density that `transform` carries the fitted law to."""
        return Normal()

    @property
    def edges(self) -> list[tuple[Name, Name]]:
        """(parent, child) for each pair of columns that an arrow joins."""
        return [e for part in self.parts.values() for e in product(part.covariates, part.variables)]

    @property
    def graph(self) -> "nx.DiGraph":
        """The arrows as a networkx graph. A node's "block" is the label of its part."""
        import networkx as nx

        graph = nx.DiGraph()
        for label, part in self.parts.items():
            graph.add_nodes_from(part.variables, block=label)
        graph.add_edges_from(self.edges)
        return graph

    @property
    def standard_errors(self) -> dict[str, Any]:
        """Keyed like `params`."""
        return prefixed({label: part.standard_errors for label, part in self.parts.items()})

    def forward(self, values: Array) -> tuple[Array, Array]:
        """Each block's residuals given its parents, which together are standard normal."""
        ys, logpdf = np.empty_like(values), np.zeros(len(values))
        for part in self.parts.values():
            own = values[:, self._at(part.names)]
            ys[:, self._at(part.variables)] = part.residuals(own)
            logpdf += part.logpdf(own)
        return ys, logpdf + self.reference.energy(ys.T)

    def backward(self, ys: Array, z: Array) -> Array:
        rows = np.empty_like(ys)
        for part in self.parts.values():
            own, parents = self._at(part.variables), self._at(part.covariates)
            y = part.reference.from_normal(ys[:, own].T).T
            rows[:, own] = part.backward(y, rows[:, parents])
        return rows

    def _at(self, names: Iterable[Name]) -> list[int]:
        return positions(self.names, names)

    @property
    def title(self) -> str:
        return f"Graphical g-model: {len(self.parts)} blocks and {len(self.edges)} arrows"


@dataclass(frozen=True, eq=False, init=False)
class DAG:
    """p(x) = Π p(block | its parents): each block is independent of the earlier rest, given those.

    The blocks share no parameters, so fitting each one maximises the whole likelihood.

    Args:
        blocks: a dictionary from a column, or a tuple of them, to its parents; a list of arrows
            (parent, child); a networkx DiGraph; or a `Regression` for each block. A parent that is
            in no block is a block with no parents. Columns that are never named are left out.
        model: the terms, or the `GModel`, of each block that is not given as a `Regression`.
        shape: whether the parents of such a block change its shape, and not only its location.
    """

    blocks: tuple[Regression, ...]

    def __init__(self, blocks: Any, model: Any = None, *, shape: bool = False) -> None:
        def regression(responses: Any, parents: Any) -> Regression:
            terms: Any = Quadratic() if model is None else model
            return Regression(terms, responses, parents, parents if shape else ())

        given = [
            block if isinstance(block, Regression) else regression(*block)
            for block in _families(blocks)
        ]
        owners = _owners(given)
        for name in dict.fromkeys(name for block in given for name in _parents(block)):
            if name not in owners:
                owners[name] = regression(name, ())
        vars(self)["blocks"] = _parents_first(owners)

    def fit(
        self,
        data: Any,
        *,
        missing: str = "raise",
        weights: Any = None,
        start: Fit | None = None,
        **options: Any,
    ) -> DAGFit:
        """Fit and certify each block. `options`, such as `solver` and `tol`, go to each `fit`."""
        table = self._table(data, missing, weights)
        starts = zip(self.blocks, starting_parts(start, DAGFit, len(self.blocks)), strict=True)
        fits = [block.fit(table, start=earlier, **options) for block, earlier in starts]
        kept = copy.copy(self)
        vars(kept)["blocks"] = tuple(fit.model for fit in fits)
        return DAGFit.of(
            {",".join(map(str, fit.variables)): fit for fit in fits},
            Certificate.claim,
            model=kept,
            names=table.names,
            loglik=sum(fit.loglik for fit in fits),
            nobs=table.n,
            notices=table.notices,
            columns=table.columns,
        )

    def primal(self, data: Any, *, missing: str = "raise", weights: Any = None) -> "cp.Problem":
        """The sum of the blocks' programs, unsolved."""
        table = self._table(data, missing, weights)
        return sum(block.primal(table) for block in self.blocks)

    def dual(self, data: Any, *, missing: str = "raise", weights: Any = None) -> "cp.Problem":
        """The sum of the blocks' duals, unsolved."""
        table = self._table(data, missing, weights)
        return sum(block.dual(table) for block in self.blocks)

    def explain(self) -> Explanation:
        """Each block's primal, dual and conditions in turn. The whole is their sum."""
        labels = [", ".join(map(str, block.responses or ())) for block in self.blocks]
        parts = [block.explain() for block in self.blocks]
        sections = {
            section: tuple(
                rule
                for label, part in zip(labels, parts, strict=True)
                for rule in (in_words("block", label), *getattr(part, section))
            )
            for section in ("primal", "dual", "conditions", "symbols")
        }
        return Explanation("Graphical g-model: the sum of its blocks' programs", **sections)

    def _table(self, data: Any, missing: str, weights: Any) -> Any:
        names = [name for block in self.blocks for name in block.responses or ()]
        require_no_em(missing)
        return narrowed(data, names, missing, weights, keep=names)


def _families(blocks: Any) -> list[Any]:
    """Regressions, or pairs (responses, parents)."""
    if hasattr(blocks, "predecessors"):
        return [
            (node, [p for each in blocks.predecessors(node) for p in as_block(each)])
            for node in blocks
        ]
    if isinstance(blocks, Mapping):
        return list(blocks.items())
    items: list[Any] = list(blocks) if isinstance(blocks, list | tuple | set) else [None]
    if all(isinstance(item, Regression) for item in items):
        return items
    if not all(isinstance(item, list | tuple) and len(item) == 2 for item in items):
        raise InputError(
            "A DAG takes a dictionary from blocks to their parents, a list of (parent, child) "
            f"arrows, a networkx DiGraph or a list of Regressions; got {blocks!r}."
        )
    parents: dict[tuple[Name, ...], dict[Name, None]] = {}
    for parent, child in items:
        parents.setdefault(as_block(child), {}).update(dict.fromkeys(as_block(parent)))
    return list(parents.items())


def _parents(block: Regression) -> tuple[Name, ...]:
    return (*(block.location or ()), *block.shape)


def _owners(blocks: list[Regression]) -> dict[Name, Regression]:
    """The block that each response belongs to."""
    owners: dict[Name, Regression] = {}
    for block in blocks:
        if not block.responses or block.location is None:
            raise InputError(
                "Each Regression in a DAG must give responses= and location=, even if ()."
            )
        if shared := [name for name in block.responses if name in owners]:
            raise InputError(f"{opening(shared)} is in two blocks. A column belongs to one.")
        owners |= dict.fromkeys(block.responses, block)
    if not owners:
        raise InputError("A DAG needs at least one block.")
    return owners


def _parents_first(owners: Mapping[Name, Regression]) -> tuple[Regression, ...]:
    before = {block: [owners[name] for name in _parents(block)] for block in owners.values()}
    try:
        return tuple(TopologicalSorter(before).static_order())
    except CycleError as error:
        cycle = " → ".join(listing(block.responses) for block in error.args[1])
        raise InputError(
            f"The arrows form a cycle: {cycle}. Put those columns in one block."
        ) from None
