"""Split a wide problem over its components, and solve each as its predicted fill calls for.

    | The component                          | Method                                   |
    |----------------------------------------|------------------------------------------|
    | A single column, a pair or a tree      | The closed form                          |
    | Its factor fills little of the matrix  | `quasi_newton`, on all such at once      |
    | Any other, or if that does not converge | The dense solver, on the whole block    |

The first two see only the listed pairs. So a scan then adds the pairs that are outside their
bounds, and the components that those touch are solved again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian import existence
from cvxgrad.gaussian.bounds import PairBounds, linked
from cvxgrad.gaussian.components import SMALLEST_BLOCK, blocks, components
from cvxgrad.gaussian.limits import MAX_DENSE
from cvxgrad.gaussian.linalg import SINGULAR, among, edges_of
from cvxgrad.gaussian.solver import native
from cvxgrad.gaussian.solver.progress import Progress
from cvxgrad.gaussian.wide import fill
from cvxgrad.gaussian.wide.check import SparseAnswer
from cvxgrad.gaussian.wide.pattern import analyse
from cvxgrad.gaussian.wide.sample import Correlations
from cvxgrad.gaussian.wide.scan import scan, shared_out
from cvxgrad.gaussian.wide.solver import quasi_newton
from cvxgrad.util.aliases import Array, Name

# The dense solver is the quicker from this share of the triangle on, or this many pairs a column.
DENSE_FILL, DENSE_PAIRS = 0.1, 16

# Sparse steps stop after so many if the dense solver can take over, and else after the second.
PATIENCE, LAST_PATIENCE = 300, 3_000

MAX_ROUNDS = 30

# A missing maximum shows in the columns where K has grown most. So many of them are tested.
SUSPECTS = 300


@dataclass(frozen=True, eq=False)
class Block:
    """The problem on some of the columns, with the `graph` of possible edges, and any start K."""

    S: Correlations
    bounds: PairBounds
    names: Array
    graph: Any
    K: Any

    def select(self, columns: Array) -> "Block":
        """The problem among these increasing columns."""
        parts = self.S.select(columns), self.bounds.select(columns), self.names[columns]
        K = None if self.K is None else among(self.K, columns)
        return Block(*parts, among(self.graph, columns).sorted_indices(), K)

    def require_maximum(self) -> None:
        existence.require_maximum(self.S.dense(), self.bounds.dense(), self.names.tolist())


def maximize(
    S: Correlations, bounds: PairBounds, names: Sequence[Name], start: Any, settings: Settings
) -> Progress:
    """K as a CSR array. Raises NoMLEError, or TooDenseError before it takes the memory."""
    fill.require_sparse_pilot(S, bounds)
    p, graph, rest = len(S), bounds.graph, np.zeros(len(S))
    if graph is None:
        i, j, _, rest = scan(S, bounds)
        graph = linked(p, i, j)
    whole = Block(S, bounds, np.array(names, dtype=object), graph, start)
    iterations, changed = 0, np.ones(p, dtype=bool)
    for _ in range(MAX_ROUNDS):
        labels = components(p, *edges_of(whole.graph))
        crowded = int(np.bincount(labels, rest > 0).max())
        if crowded > MAX_DENSE:
            fill.refuse(S, bounds, whole.graph, crowded)
        end, unsure = _solve_components(whole, labels, np.isin(labels, labels[changed]), settings)
        whole, iterations = replace(whole, K=end.K), iterations + end.iterations
        # Where the screen kept only some of a column's pairs, the split itself may be wrong.
        doubtful = np.arange(p) if rest.any() and labels.any() else np.flatnonzero(unsure)
        if not end.converged or bounds.graph is not None or not len(doubtful):
            break
        i, j = _lacking(whole.select(doubtful), settings.tol)
        graph = whole.graph + linked(p, doubtful[i], doubtful[j])
        if not (changed := np.diff(graph.indptr) > np.diff(whole.graph.indptr)).any():
            break
        whole = replace(whole, graph=graph)
    return end._replace(iterations=iterations)


def _lacking(block: Block, tol: float) -> tuple[Array, Array]:
    """The pairs at which the inverse of the block's K is outside its bounds."""
    i, j, excess, _ = scan(block.S, block.bounds, SparseAnswer(block.K).inverted[0])
    return i[excess > native.MARGIN * tol], j[excess > native.MARGIN * tol]


def _solve_components(
    whole: Block, labels: Array, changed: Array, settings: Settings
) -> tuple[Progress, Array]:
    """K with the `changed` components solved, and a mask of those solved on their pairs alone."""
    sizes = np.bincount(labels)[labels]
    pairs = np.bincount(labels, np.diff(whole.graph.indptr) - 1)[labels] / 2
    trees = changed & (pairs < sizes)
    may_be_thin = ((sizes > SMALLEST_BLOCK) & (pairs <= DENSE_PAIRS * sizes)) | (sizes > MAX_DENSE)
    if (thin := changed & ~trees & may_be_thin).any():
        pattern = analyse(among(whole.graph, np.flatnonzero(thin)))
        if pattern.largest_core > MAX_DENSE:
            fill.refuse(whole.S, whole.bounds, whole.graph, pattern.largest_core)
        entries = np.bincount(labels[thin], pattern.counts, len(labels))[labels]
        thin &= (entries < DENSE_FILL * sizes**2 / 2) | (sizes > MAX_DENSE)
    solved = []
    if len(columns := np.flatnonzero(~changed)):
        solved.append((columns, Progress(among(whole.K, columns), 0, True)))
    if len(columns := np.flatnonzero(trees)):
        solved.append((columns, _solve_forest(whole.select(columns))))
    if len(columns := np.flatnonzero(thin)):
        is_last = sizes[thin].max() > MAX_DENSE
        end = _solve_sparse(whole.select(columns), settings, is_last)
        if end.converged or is_last or end.iterations == settings.max_iter:
            solved.append((columns, end))
        else:
            thin[:] = False
    parts = blocks(labels, changed & ~trees & ~thin)
    ends = shared_out(partial(_solve_dense, settings), [whole.select(part) for part in parts])
    return _assembled([*solved, *zip(parts, ends, strict=True)]), (trees & (sizes > 2)) | thin


def _solve_forest(block: Block) -> Progress:
    """On a forest each edge's Wᵢⱼ is the nearest to 0 that its bounds allow."""
    return Progress(_matrix(block, _forest_fit(block, _nearest_zero(block)[1])), 1, True)


def _nearest_zero(block: Block) -> tuple[Array, Array]:
    """Sᵢⱼ on the graph, and the Wᵢⱼ nearest 0 off its diagonal. Raises NoMLEError if that is ±1."""
    i, j = block.graph.nonzero()
    observed, (lower, upper) = np.where(i == j, 1.0, block.S[i, j]), block.bounds.at(i, j)
    r = np.clip(0.0, observed + lower, observed + upper) * (i != j)
    for k in np.flatnonzero(np.abs(r) > 1 - SINGULAR)[:1]:
        block.select(np.array([i[k], j[k]])).require_maximum()
    return observed, r.clip(SINGULAR - 1, 1 - SINGULAR)


def _forest_fit(block: Block, r: Array) -> Array:
    """The entries of the K whose inverse is r on the edges of a forest."""
    (i, j), K = block.graph.nonzero(), -r / (1 - r * r)
    K[i == j] = 1 - np.bincount(i, K * r)
    return K


def _solve_sparse(block: Block, settings: Settings, is_last: bool) -> Progress:
    """`is_last` if a component is too large for the dense solver to take over."""
    (i, j), (observed, r) = block.graph.nonzero(), _nearest_zero(block)
    objective = quasi_newton.Objective(block.graph, observed, *block.bounds.at(i, j))

    # With its edges shrunk until the diagonal dominates, the forest's formula is always definite.
    loads = np.maximum(np.bincount(i, np.abs(r)), 1.0)
    starts = [_forest_fit(block, r), _forest_fit(block, r / np.maximum(loads[i], loads[j]))]
    if block.K is not None:
        starts.insert(0, block.K[i, j])
    steps = settings.max_iter or (LAST_PATIENCE if is_last else PATIENCE)
    end = quasi_newton.maximize(objective, starts, native.MARGIN * settings.tol, steps)
    if is_last and not end.converged:
        block.select(np.sort(np.argsort(end.K[i == j])[-SUSPECTS:])).require_maximum()
    return end._replace(K=_matrix(block, end.K))


def _solve_dense(settings: Settings, block: Block) -> Progress:
    S, bounds = block.S.dense(), block.bounds.dense()
    existence.require_maximum(S, bounds, block.names.tolist())
    start = None if block.K is None else block.K.toarray()
    end = native.maximize(S, bounds, start, settings, compiled=True)
    return end._replace(K=sparse.coo_array(end.K))


def _matrix(block: Block, entries: Array) -> Any:
    return sparse.coo_array((entries, block.graph.nonzero()))


def _assembled(solved: list[tuple[Array, Progress]]) -> Progress:
    """The block-diagonal K of fits to sets of columns that cover them all."""
    parts, ends = zip(*solved, strict=True)
    K = among(sparse.block_diag([end.K for end in ends], "csr"), np.concatenate(parts).argsort())
    K.eliminate_zeros()
    K.sort_indices()
    return Progress(K, max(end.iterations for end in ends), all(end.converged for end in ends))
