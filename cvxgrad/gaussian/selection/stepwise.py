"""`stepwise`: add and drop edges, one at a time, while an information criterion falls."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvxgrad.data.covariance import Covariance
from cvxgrad.errors import InputError
from cvxgrad.gaussian.models import GraphicalModel
from cvxgrad.gaussian.selection.criteria import CRITERIA, chance_edges, edge_price, require_gamma
from cvxgrad.gaussian.selection.moves import Race
from cvxgrad.gaussian.selection.neighbours import Graph, Neighbours
from cvxgrad.gaussian.selection.search import Choice, GaussianSearch, SearchFit
from cvxgrad.gaussian.selection.tree import tree_edges
from cvxgrad.graphs.edges import Edges, adjacency, as_edges
from cvxgrad.report.blocks import Block
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import require_choice, require_count
from cvxgrad.util.parallel import progress_bar

# Each step refits a graph, and there are about as many steps as edges.
MAX_COLUMNS = 500
MAX_INITIAL_EDGES = 5_000
MAX_CHANCE_EDGES = 3_000

# Columns that correlate so closely with another, as in spectra, leave far more pairs to be bounded.
MAX_ALIKE, ALIKE = 200, 0.95

MOVES = {"both": "Adding or dropping", "forward": "Adding", "backward": "Dropping"}


@dataclass(frozen=True)
class Step:
    """An edge that was added or dropped, and the change in the criterion, which is negative."""

    added: bool
    edge: tuple[Name, Name]
    change: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StepwiseFit(SearchFit):
    """`steps` are the moves in order. `max_degree` is None unless that limit was reached."""

    steps: tuple[Step, ...]
    max_degree: int | None

    @property
    def title(self) -> str:
        return f"Gaussian graphical model, chosen stepwise by {CRITERIA[self.search.criterion]}"

    def findings(self) -> Sequence[Block]:
        added = sum(step.added for step in self.steps)
        limit = f", with at most {self.max_degree} at a column," if self.max_degree else ""
        return [
            f"Edges added: {added}; dropped: {len(self.steps) - added}. The certificate is for "
            f"this graph. {MOVES[self.search.direction]} any one edge{limit} does not lower the "
            f"{CRITERIA[self.search.criterion]}, but a graph further away may.",
            *super().findings(),
        ]


@dataclass(frozen=True, eq=False)
class Stepwise(GaussianSearch[StepwiseFit]):
    """A greedy search over all graphs, decomposable or not. Each step is the best single move.

    Attributes:
        criterion: "aic", "bic", or "ebic" for the extended BIC with weight `gamma`.
        direction: "both", "forward" to only add edges, or "backward" to only drop them.
        initial: the first graph, as pairs of names or a networkx graph. By default it is the
            Chow-Liu tree, or for "backward" the complete graph.
        max_degree: no edge is added at a column that has this many. If the covariance is
            singular, dense graphs have unbounded likelihoods, so the default is half its rank.
        progress: whether to show a bar, on a terminal or in a notebook.
    """

    criterion: str = "bic"
    direction: str = "both"
    initial: Edges | None = None
    max_degree: int | None = None
    gamma: float = 0.5
    progress: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("criterion", self.criterion, CRITERIA)
        require_choice("direction", self.direction, MOVES)
        require_gamma(self.gamma)
        if self.max_degree is not None:
            require_count("max_degree", self.max_degree)
        if self.initial is not None:
            vars(self).update(initial=as_edges(self.initial))

    def _choose(self, sample: Covariance) -> Choice:
        price = edge_price(self.criterion, sample.n, sample.p, self.gamma)
        n, R, names = float(sample.n or 0), sample.correlation(), sample.names
        _require_narrow(R)
        mask, rank = self._first_mask(sample), int(np.linalg.matrix_rank(R, hermitian=True))
        most = self.max_degree or (sample.p if rank == sample.p else max(rank // 2, 1))
        self._require_few(chance_edges(price, n, sample.p, most), sample.p)
        graph, steps = Graph.fitted(R, mask, names=names), []
        with progress_bar(None, "Stepwise selection", self.progress) as bar:
            while better := Race(
                Neighbours(R, graph, self._movable(graph.mask, most)), price / n
            ).winner():
                i, j = np.argwhere(better.mask != graph.mask)[0]
                added = bool(better.mask[i, j])
                change = (price if added else -price) - n * (better.objective - graph.objective)
                steps.append(Step(added, (names[i], names[j]), change))
                graph = better
                bar.update()
        edges = [(names[i], names[j]) for i, j in np.argwhere(np.triu(graph.mask, 1))]
        limited = most < sample.p - 1 and graph.mask.sum(axis=1).max() > most
        findings = {"steps": tuple(steps), "max_degree": most if limited else None}
        return Choice(GraphicalModel(tuple(edges), **self._shared()), findings)

    def _first_mask(self, sample: Covariance) -> Array:
        p = sample.p
        if self.initial is None and self.direction == "backward":
            mask = ~np.eye(p, dtype=bool)
        else:
            mask = adjacency(
                tree_edges(sample) if self.initial is None else self.initial, sample.names
            )
        if mask.sum() > 2 * MAX_INITIAL_EDGES:
            raise InputError(
                f"The first graph has {mask.sum() // 2:,} edges; the limit is "
                f"{MAX_INITIAL_EDGES:,}. Use direction='both', or pass a sparser initial=."
            )
        return mask | np.eye(p, dtype=bool)

    def _require_few(self, edges: int, p: int) -> None:
        if edges > MAX_CHANCE_EDGES and self.direction != "backward":
            raise InputError(
                f"Among these {p} columns, the {CRITERIA[self.criterion]} would keep about "
                f"{edges:,} edges by chance alone; the limit for stepwise selection is "
                f"{MAX_CHANCE_EDGES:,}. Use criterion='ebic', or "
                f"max_degree={2 * MAX_CHANCE_EDGES // p}, or penalty_path with GraphicalLasso."
            )

    def _movable(self, mask: Array, max_degree: int) -> Array:
        room = mask.sum(axis=1) <= max_degree
        addable = ~mask & np.outer(room, room)
        return {"both": mask | addable, "forward": addable, "backward": mask}[self.direction]

    def _result(self, completed: bool, **parts: Any) -> StepwiseFit:
        if completed:
            parts["notices"] += ("The steps were scored on the completed data.",)
        return StepwiseFit(**parts)


def _require_narrow(R: Array) -> None:
    p = len(R)
    if p > MAX_COLUMNS:
        raise InputError(
            f"The data has {p:,} columns; the limit for stepwise selection is {MAX_COLUMNS}. "
            "Use penalty_path with GraphicalLasso, or MTP2()."
        )
    alike = np.count_nonzero((np.abs(R) > ALIKE).sum(axis=1) > 1)
    if alike > MAX_ALIKE:
        raise InputError(
            f"{alike} columns have a correlation above {ALIKE} with another; the limit for "
            f"stepwise selection is {MAX_ALIKE}. Average neighbouring columns, or use "
            "penalty_path with GraphicalLasso, or MTP2()."
        )


def stepwise(
    data: Any,
    criterion: str = "bic",
    *,
    direction: str = "both",
    initial: Any = None,
    max_degree: int | None = None,
    gamma: float = 0.5,
    mean: Any = None,
    standardize: bool = True,
    progress: bool = True,
    **options: Any,
) -> StepwiseFit:
    """Select a graph from the Chow-Liu tree by AIC or BIC: `Stepwise(...).fit(data, **options)`."""
    search = Stepwise(
        criterion,
        direction,
        initial,
        max_degree,
        gamma,
        mean=mean,
        standardize=standardize,
        progress=progress,
    )
    return search.fit(data, **options)
