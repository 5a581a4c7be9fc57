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
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian import existence
from cvxgrad.gaussian.bounds import PairBounds
from cvxgrad.gaussian.components import SMALLEST_BLOCK, blocks, components
from cvxgrad.gaussian.limits import MAX_DENSE
from cvxgrad.gaussian.linalg import SINGULAR
from cvxgrad.gaussian.solver import native
from cvxgrad.gaussian.solver.progress import Progress
from cvxgrad.gaussian.wide import fill
from cvxgrad.gaussian.wide.check import Inverse, entries_at
from cvxgrad.gaussian.wide.pattern import analyse
from cvxgrad.gaussian.wide.sample import Correlations
from cvxgrad.gaussian.wide.scan import scan, worker_count
from cvxgrad.gaussian.wide.solver import quasi_newton
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.parallel import parallel_map

# The dense solver is the quicker from this share of the triangle on, or this many pairs a column.
DENSE_FILL, DENSE_PAIRS = 0.1, 16

# Sparse steps stop after so many if the dense solver can take over, and else after the second.
PATIENCE, LAST_PATIENCE = 300, 3_000

MAX_ROUNDS = 30

# A missing maximum shows in the columns where K has grown most. So many of them are tested.
SUSPECTS = 300


@dataclass(frozen=True, eq=False)
class Block:
    """The problem on some of the columns, with the pairs i > j that may be edges, and a start."""

    S: Correlations
    bounds: PairBounds
    names: Array
    i: Array
    j: Array
    K: Any

    def select(self, columns: Array) -> "Block":
        """The problem among these increasing columns."""
        ranks = np.full(len(self.S), -1)
        ranks[columns] = np.arange(len(columns))
        within = (ranks[self.i] >= 0) & (ranks[self.j] >= 0)
        pairs = ranks[self.i[within]], ranks[self.j[within]]
        K = None if self.K is None else self.K[columns][:, columns]
        parts = self.S.select(columns), self.bounds.select(columns), self.names[columns]
        return Block(*parts, *pairs, K)


def maximize(
    S: Correlations, bounds: PairBounds, names: Sequence[Name], start: Any, settings: Settings
) -> Progress:
    """K as a CSR array. Raises NoMLEError, or TooDenseError before it takes the memory."""
    fill.require_sparse_pilot(S, bounds)
    p, labelled = len(S), np.array(names, dtype=object)
    if bounds.graph is None:
        i, j, _, rest = scan(S, bounds)
    else:
        (i, j), rest = bounds.pairs, np.zeros(p)
    K, iterations, changed = start, 0, np.ones(p, dtype=bool)
    for _ in range(MAX_ROUNDS):
        labels = components(p, i, j)
        crowded = int(np.bincount(labels, rest > 0).max())
        if crowded > MAX_DENSE:
            fill.refuse(S, bounds, i, j, crowded)
        changed = np.isin(labels, labels[changed])
        whole = Block(S, bounds, labelled, i, j, K)
        end, partial = _solve_components(whole, labels, changed, settings)
        K, iterations = end.K, iterations + end.iterations
        # Where the screen kept only some of a column's pairs, the split itself may be wrong.
        doubtful = np.arange(p) if rest.any() and labels.any() else np.flatnonzero(partial)
        if not end.converged or bounds.graph is not None or not len(doubtful):
            break
        a, b = _lacking(Block(S, bounds, labelled, i, j, K).select(doubtful), settings.tol)
        keys = np.setdiff1d(doubtful[a] * p + doubtful[b], i * p + j)
        if not len(keys):
            break
        a, b = np.divmod(keys, p)
        i, j, changed = np.append(i, a), np.append(j, b), np.isin(np.arange(p), [a, b])
    return Progress(K, iterations, end.converged)


def _lacking(block: Block, tol: float) -> tuple[Array, Array]:
    """The pairs at which the inverse of the block's K is outside its bounds."""
    inverse = Inverse.of(block.K)
    if inverse is None:
        return block.i, block.j
    i, j, excess, _ = scan(block.S, block.bounds, inverse.factor)
    return i[excess > native.MARGIN * tol], j[excess > native.MARGIN * tol]


def _solve_components(
    whole: Block, labels: Array, changed: Array, settings: Settings
) -> tuple[Progress, Array]:
    """K with the `changed` components solved, and a mask of those solved on their pairs alone."""
    sizes = np.bincount(labels)[labels]
    pairs = np.bincount(labels[whole.i], minlength=len(labels))[labels]
    trees = changed & (pairs < sizes)
    thin = changed & ~trees & _is_thin(whole, labels, changed & ~trees, sizes, pairs)
    solved = []
    if len(columns := np.flatnonzero(~changed)):
        solved.append((columns, Progress(whole.K[columns][:, columns], 0, True)))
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
    ends = parallel_map(
        _solve_dense,
        [(_dense_block(whole, part), settings) for part in parts],
        description="Blocks",
        n_jobs=worker_count(),
        progress=False,
        prefer="threads",
    )
    return _assembled([*solved, *zip(parts, ends, strict=True)]), (trees & (sizes > 2)) | thin


def _is_thin(whole: Block, labels: Array, chosen: Array, sizes: Array, pairs: Array) -> Array:
    """A mask of the chosen columns whose component should, or must, have a sparse factor."""
    may_be = (sizes > SMALLEST_BLOCK) & (pairs <= DENSE_PAIRS * sizes)
    chosen = chosen & (may_be | (sizes > MAX_DENSE))
    if not chosen.any():
        return chosen
    within = chosen[whole.i]
    pattern = analyse(len(labels), whole.i[within], whole.j[within])
    if pattern.largest_core > MAX_DENSE:
        fill.refuse(whole.S, whole.bounds, whole.i, whole.j, pattern.largest_core)
    entries = np.bincount(labels, pattern.counts)[labels]
    return chosen & ((entries < DENSE_FILL * sizes**2 / 2) | (sizes > MAX_DENSE))


def _solve_forest(block: Block) -> Progress:
    """On a forest each edge's Wᵢⱼ is the nearest to 0 that its bounds allow."""
    return Progress(_symmetric(block, _forest_fit(block, _nearest_zero(block)[1])), 1, True)


def _nearest_zero(block: Block) -> tuple[Array, Array]:
    """Sᵢⱼ on the pairs, and the Wᵢⱼ nearest 0. Raises NoMLEError if that is ±1."""
    observed, (lower, upper) = block.S.at(block.i, block.j), block.bounds.at(block.i, block.j)
    r = np.clip(0.0, observed + lower, observed + upper)
    for k in np.flatnonzero(np.abs(r) > 1 - SINGULAR)[:1]:
        _require_maximum(block.select(np.array([block.j[k], block.i[k]])))
    return observed, r.clip(SINGULAR - 1, 1 - SINGULAR)


def _forest_fit(block: Block, r: Array) -> Array:
    """The diagonal and the edges of the K whose inverse is r on the edges of a forest."""
    p, edges = len(block.S), -r / (1 - r * r)
    explained = np.bincount(block.i, edges * r, p) + np.bincount(block.j, edges * r, p)
    return np.concatenate([1 - explained, edges])


def _solve_sparse(block: Block, settings: Settings, is_last: bool) -> Progress:
    """`is_last` if a component is too large for the dense solver to take over."""
    p, every, (observed, r) = len(block.S), np.arange(len(block.S)), _nearest_zero(block)
    i, j = np.concatenate([every, block.i]), np.concatenate([every, block.j])
    lower, upper = (np.append(np.zeros(p), side) for side in block.bounds.at(block.i, block.j))
    pattern = analyse(p, block.i, block.j)
    problem = quasi_newton.Problem(pattern, i, j, np.append(np.ones(p), observed), lower, upper)

    # With its edges shrunk until the diagonal dominates, the forest's formula is always definite.
    loads = np.maximum(np.bincount(i[p:], np.abs(r), p) + np.bincount(j[p:], np.abs(r), p), 1.0)
    shrunk = r / np.maximum(loads[block.i], loads[block.j])
    starts = [_forest_fit(block, r), _forest_fit(block, shrunk)]
    if block.K is not None:
        starts.insert(0, entries_at(block.K, i, j))
    steps = settings.max_iter or (LAST_PATIENCE if is_last else PATIENCE)
    K, iterations, converged = quasi_newton.maximize(
        problem, starts, native.MARGIN * settings.tol, steps
    )
    if is_last and not converged:
        _require_maximum(block.select(np.sort(np.argsort(K[:p])[-SUSPECTS:])))
    return Progress(_symmetric(block, K), iterations, converged)


def _dense_block(whole: Block, columns: Array) -> Block:
    """As `select`, without the pairs, which the dense solver finds for itself."""
    none = whole.i[:0]
    K = None if whole.K is None else whole.K[columns][:, columns]
    parts = whole.S.select(columns), whole.bounds.select(columns), whole.names[columns]
    return Block(*parts, none, none, K)


def _solve_dense(task: tuple[Block, Settings]) -> Progress:
    block, settings = task
    S, bounds = block.S.dense(), block.bounds.dense()
    existence.require_maximum(S, bounds, block.names.tolist())
    start = None if block.K is None else block.K.toarray()
    end = native.maximize(S, bounds, start, settings, compiled=True)
    return end._replace(K=sparse.coo_array(end.K))


def _require_maximum(block: Block) -> None:
    existence.require_maximum(block.S.dense(), block.bounds.dense(), block.names.tolist())


def _symmetric(block: Block, entries: Array) -> Any:
    """The matrix with this diagonal, followed by these entries at the block's pairs."""
    p, every = len(block.S), np.arange(len(block.S))
    at = np.concatenate([every, block.i, block.j]), np.concatenate([every, block.j, block.i])
    return sparse.coo_array((np.concatenate([entries, entries[p:]]), at), shape=(p, p))


def _assembled(solved: list[tuple[Array, Progress]]) -> Progress:
    """The block-diagonal K of fits to sets of columns that cover them all."""
    parts = [(columns, end.K.tocoo()) for columns, end in solved]
    i = np.concatenate([columns[K.row] for columns, K in parts])
    j = np.concatenate([columns[K.col] for columns, K in parts])
    K = sparse.csr_array((np.concatenate([K.data for _, K in parts]), (i, j)))
    K.eliminate_zeros()
    ends = [end for _, end in solved]
    return Progress(K, max(end.iterations for end in ends), all(end.converged for end in ends))
