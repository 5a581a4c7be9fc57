"""`stepwise`: add and drop edges, one at a time, while an information criterion falls."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.covariance import Covariance
from cvxgrad.errors import InputError, NoMLEError, NotCertifiedError
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.missing.completion import Completion
from cvxgrad.gaussian.missing.em import stationary_fit, with_deviance
from cvxgrad.gaussian.models import GraphicalModel
from cvxgrad.gaussian.selection.moves import NewtonSteps, best_move
from cvxgrad.gaussian.selection.neighbours import Graph, Neighbours
from cvxgrad.gaussian.selection.search import Choice, GaussianSearch, SearchFit
from cvxgrad.gaussian.selection.tree import tree_edges
from cvxgrad.graphs.edges import Edges, adjacency, as_edges
from cvxgrad.inference.criteria import CRITERIA, prices, require_gamma
from cvxgrad.report.blocks import Block
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import require_choice, require_count
from cvxgrad.util.dense import tiles
from cvxgrad.util.parallel import progress_bar

# Each step refits a graph, and there are about as many steps as edges.
MAX_COLUMNS = 500
MAX_INITIAL_EDGES = 5_000
MAX_CHANCE_EDGES = 3_000

# Columns that correlate so closely with another, as in spectra, leave far more pairs to be bounded.
MAX_ALIKE, ALIKE = 200, 0.95

# With missing cells, candidates are fitted to this tolerance. Their likelihood errs by its square.
ROUGH_TOL = 1e-6

# Keeps a pair that no row observes from dividing by zero.
LEAST_SHARE = 1e-3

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
        move = "one of the likeliest edges" if self.incomplete else "any one edge"
        return [
            f"Edges added: {added}; dropped: {len(self.steps) - added}. The certificate is for "
            f"this graph. {MOVES[self.search.direction]} {move}{limit} does not lower the "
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

    def _choose(self, sample: Covariance, observed: bool) -> Choice:
        mask, price, most = self._plan(sample)
        n, R, names = float(sample.n or 0), sample.correlation(), sample.names
        graph, steps = Graph.fitted(R, mask, names=names), []
        with progress_bar(None, "Stepwise selection", self.progress) as bar:
            while better := best_move(Neighbours(R, graph, self._movable(mask, most)), price / n):
                gain = n * (better.objective - graph.objective)
                steps.append(_step(mask, better.mask, gain, price, names))
                graph, mask = better, better.mask
                bar.update()
        return self._choice(mask, names, steps, most)

    def _choose_incomplete(
        self, rows: Completion, options: dict[str, Any]
    ) -> tuple[Choice, GaussianFit]:
        """The completed data propose each move, and the observed cells decide on it."""
        mask, price, most = self._plan(self._first_completion(rows))
        names, steps = rows.table.names, []

        def fitted(mask: Array, start: Any = None) -> Any:
            return stationary_fit(rows.under(self._model(mask, names)), start=start, tol=ROUGH_TOL)

        fit = fitted(mask)
        with progress_bar(None, "Stepwise selection", self.progress) as bar:
            while True:
                for trial in _promising(rows, fit, mask, self._movable(mask, most), price):
                    try:
                        found = fitted(trial, fit)
                    except (NoMLEError, NotCertifiedError):
                        continue
                    step = _step(mask, trial, 2 * (found.loglik - fit.loglik), price, names)
                    if step.change < -ROUGH_TOL:
                        break
                else:
                    break
                mask, fit = trial, found
                steps.append(step)
                bar.update()
        choice = self._choice(mask, names, steps, most)
        fit = stationary_fit(rows.under(choice.model), **options | {"start": fit})
        return choice, with_deviance(rows, fit)

    def _plan(self, sample: Covariance) -> tuple[Array, float, int]:
        """The first graph, the price of an edge, and the most edges at a column."""
        price = sum(prices(self.criterion, sample.n, sample.p, self.gamma))
        _require_narrow(R := sample.correlation())
        mask, rank = self._first_mask(sample), int(np.linalg.matrix_rank(R, hermitian=True))
        most = self.max_degree or (sample.p if rank == sample.p else max(rank // 2, 1))
        self._require_few(chance_edges(price, float(sample.n or 0), sample.p, most), sample.p)
        return mask, price, most

    def _model(self, mask: Array, names: Sequence[Name]) -> GraphicalModel:
        edges = tuple((names[i], names[j]) for i, j in np.argwhere(np.triu(mask, 1)))
        return GraphicalModel(edges, **self._shared())

    def _choice(self, mask: Array, names: Sequence[Name], steps: list[Step], most: int) -> Choice:
        limited = most < len(mask) - 1 and mask.sum(axis=1).max() > most
        result = partial(StepwiseFit, steps=tuple(steps), max_degree=most if limited else None)
        return Choice(self._model(mask, names), result)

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


def _step(before: Array, after: Array, gain: float, price: float, names: Sequence[Name]) -> Step:
    """The move between two graphs, by which 2 loglik rises by `gain`."""
    i, j = np.argwhere(before != after)[0]
    added = bool(after[i, j])
    return Step(added, (names[i], names[j]), (price if added else -price) - gain)


def _promising(
    rows: Completion, fit: GaussianFit, mask: Array, movable: Array, price: float
) -> Iterator[Array]:
    """The neighbouring graphs that may lower the criterion of the observed cells, likeliest first.

    The completed data understate what an edge gains, and overstate what it costs to drop one, by
    about the share of the rows that observe its pair. The square of that share allows for more.
    """
    sample = rows.completed(fit)
    graph = Graph(mask, fit.standardized_precision, fit.objective)
    near = Neighbours(sample.correlation(), graph, movable)
    steps, change = NewtonSteps(near), np.zeros(len(near.i))
    for batch in tiles(0, len(change)):
        change[batch] = rows.table.n * steps.statistics(batch)
    share = np.maximum(rows.together[near.i, near.j], LEAST_SHARE)
    likely, hoped = (
        np.where(near.adds, change / part - price, price - change * part)
        for part in (share, share**2 / 2)
    )
    return (near.mask(k) for k in np.argsort(-likely).tolist() if hoped[k] > 0)


def chance_edges(price: float, n: float, p: int, max_degree: int) -> int:
    """About how many edges are worth their `price` among independent columns.

    An edge gains about χ²₁ times n / (n − 1 − d), where d is the degree that such edges lead to.
    """
    degree = 0.0
    for _ in range(30):  # The fixed point settles in far fewer.
        threshold = price * max(1 - (degree + 1) / n, 0.0)
        degree = min((p - 1) * math.erfc(math.sqrt(threshold / 2)), max_degree)
    return round(p * degree / 2)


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
