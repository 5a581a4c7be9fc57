"""Whether an Ising likelihood has a maximum, and which items are to blame if it has none.

With a penalty on the couplings there is one unless an item is constant. Otherwise
there is none exactly when some direction of θ, a direction of recession, raises the likelihood
for ever. That depends only on which patterns occur. Most such directions involve one item or one
pair, and for the ferromagnetic likelihood those are all there are (Lauritzen, Uhler and Zwiernik,
"Total positivity in exponential families with application to binary variables").
"""

from collections.abc import Sequence

import numpy as np

from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.newton import newton_step
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.data.counts import Counts
from cvxgrad.discrete.ising import solver, walsh
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.likelihood import Likelihood
from cvxgrad.errors import NoMLEError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.dense import gram, tiles

# Patterns compared in one matrix product.
CHUNK = 2**12

# The search stops when a step would gain less than this. That is far above the rounding error of
# the curvature, and far below the share of any one pattern.
LAST_GAIN = 1e-10

# Cone programs resolve less. What lies beyond is probed by one step, so many times as long.
LAST_CONIC_GAIN, FAR = 1e-8, 1e4

# At a maximum Newton's step changes no probability. On a direction of recession it takes, to
# first order, all of some. Anything in between separates the two.
RUNAWAY_SHRINKAGE = 0.5

# A parameter is blamed if it runs away at least this fast, compared with the fastest.
BLAMED_SPEED = 0.05

REMEDY = "A penalty, Ising(alpha=...), also gives a fit, as does DiscreteMTP2() for few items."


def require_two_levels(counts: Counts) -> None:
    """Raise `NoMLEError` for items with one level. No penalty helps: it may be low or high."""
    if (single := np.array(counts.shape) < 2).any():
        raise _constant_error(counts, single)


def _constant_error(counts: Counts, constant: Array) -> NoMLEError:
    names = [counts.names[i] for i in np.flatnonzero(constant)]
    return NoMLEError(
        f"Every row gives the same answer to {listing(names)}, so the Ising likelihood has no "
        f"maximum. Drop {'it' if len(names) == 1 else 'them'}, or use DiscreteMTP2().",
        names,
    )


def pair_error(counts: Counts, couplings: Couplings) -> NoMLEError | None:
    """The error to raise if an item is constant, or nothing bounds a pair's coupling."""
    p, i, j = couplings.p, couplings.first, couplings.second
    varies = (counts.patterns == 0).any(axis=0) & (counts.patterns == 1).any(axis=0)
    if not varies.all():
        return _constant_error(counts, ~varies)
    if couplings.alpha:
        return None
    seen = pair_tables(counts.patterns, np.ones(len(counts.patterns))) > 0
    # Answers that disagree keep a coupling from +∞, and those that agree from −∞.
    needed = np.where(np.eye(2, dtype=bool)[..., None], couplings.signs <= 0, couplings.signs >= 0)
    lacking = np.argwhere((needed & ~seen[:, :, i, j]).transpose(2, 0, 1))
    if not len(lacking):
        return None
    pair, a, b = lacking[0]
    first, second = couplings.items(p + pair)
    blamed = [(counts.names[i[k]], counts.names[j[k]]) for k in np.unique(lacking[:, 0])]
    others = f"The same goes for {listing(blamed[1:], 4)}. " if blamed[1:] else ""
    return NoMLEError(
        f"No row answers {counts.levels[first][a]!r} to item {blamed[0][0]!r} and "
        f"{counts.levels[second][b]!r} to item {blamed[0][1]!r}, so nothing keeps their coupling "
        f"finite, and the Ising likelihood has no maximum. {others}Drop one of the two, or leave "
        f"the pair out of graph=. {REMEDY}",
        dict.fromkeys(name for both in blamed for name in both),
    )


def pair_tables(patterns: Array, weights: Array) -> Array:
    """[a, b, i, j]: the weight of the rows that give the answer a to item i and b to item j."""
    p = patterns.shape[1]
    tables = np.zeros((2 * p, 2 * p))
    for rows in tiles(0, len(patterns), CHUNK):
        answers = np.hstack([patterns[rows] == 0, patterns[rows] == 1])
        tables += gram(answers * np.sqrt(weights[rows, None]))
    return tables.reshape(2, p, 2, p).transpose(0, 2, 1, 3)


def spans(patterns: Array, couplings: Couplings) -> bool:
    """Whether the statistics of the patterns that occur lie in no plane, which proves a maximum."""
    masks = np.append(0, couplings.masks)
    occurs = np.bincount(walsh.indices(patterns), minlength=2**couplings.p)
    products = walsh.moments(occurs.astype(float))[masks[:, None] ^ masks]
    return np.linalg.matrix_rank(products, hermitian=True) == len(masks)


def require_no_runaway(
    likelihood: Likelihood, names: Sequence[Name], forms: Sequence[ConicForm] = ()
) -> Array:
    """Raise `NoMLEError` if there is a direction of recession, and otherwise return the maximum.

    Newton's step gives a point of the dual program. If its probabilities are all positive, no
    direction of recession exists. Otherwise the steps do not shrink, and show the direction.
    """
    couplings = likelihood.couplings
    settings = Settings(LAST_CONIC_GAIN if forms else LAST_GAIN)
    theta = solver.solve(likelihood, None, settings, forms).theta
    local = likelihood.at(theta)
    if local.predicts_all and not forms:
        raise runaway_error(theta, couplings, names)
    if forms:
        step = newton_step(theta, local, couplings.nonnegative, forms)[0]
    else:
        step = local.newton_step(local.gradient, ~couplings.nonnegative | (theta > 0))
    if local.dual_point(step).shrinkage < RUNAWAY_SHRINKAGE or _is_blocked(theta, step, forms):
        return theta
    raise runaway_error(step, couplings, names)


def _is_blocked(theta: Array, direction: Array, forms: Sequence[ConicForm]) -> bool:
    """Whether a user's constraints end the direction, too far out for the search to have seen."""
    if not forms:
        return False
    pull = Quadratic(0.0, direction, np.eye(len(theta)) / FAR)
    missed = newton_step(theta, pull, None, forms)[0] / FAR - direction
    return np.abs(missed).max() > np.abs(direction).max() / 2


def runaway_error(direction: Array, couplings: Couplings, names: Sequence[Name]) -> NoMLEError:
    """The error for a direction of recession, which blames the items that it moves."""
    running = np.flatnonzero(np.abs(direction) >= BLAMED_SPEED * np.abs(direction).max()).tolist()
    blamed = [names[i] for i in sorted({i for k in running for i in couplings.items(k)})]
    return NoMLEError(
        f"Too few patterns of {listing(blamed)} occur: their parameters can grow for ever and fit "
        "ever better, so the objective has no maximum. Use more rows, fewer items or a sparser "
        f"graph=. {REMEDY}",
        blamed,
    )
