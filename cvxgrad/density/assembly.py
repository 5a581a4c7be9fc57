"""The default search: which columns get a joint density, and in which order the others follow."""

from dataclasses import replace

import numpy as np

from cvxgrad.data.columns import Column
from cvxgrad.density.budget import Budget
from cvxgrad.density.conditional.features import Features, Form
from cvxgrad.density.conditional.fitting import fit_conditional
from cvxgrad.density.conditional.law import Conditional
from cvxgrad.density.conditional.margin import Margin
from cvxgrad.density.density import ChainDensity
from cvxgrad.density.existence import require_density
from cvxgrad.density.layers import Proof
from cvxgrad.density.partial import PartialChain
from cvxgrad.density.people import Sample
from cvxgrad.density.search import search
from cvxgrad.density.table import TableDensity
from cvxgrad.errors import NoMLEError
from cvxgrad.util.aliases import Array

# Smooth columns get a joint density if they are this share of all. Fewer gain more from coming
# after the others, whose labels and counts then tell their clusters apart.
SMOOTH_SHARE = 2 / 3
# The density at a rounded row stands for its cell's mean only if they differ by fewer nats.
CELL_TOL = 0.005
CHECKED_ROWS = 1000
# Drawn values may have this many times the variance of the real ones. So may their scores.
WIDEST = 1.35


def assemble(
    columns: tuple[Column, ...],
    sample: Sample,
    covariates: list[int],
    rng: np.random.Generator,
    budget: Budget,
) -> tuple[TableDensity, tuple[Proof, ...]]:
    """The density of the other columns given the `covariates`, and the proofs of its parts."""
    values, given = sample.values, len(covariates)
    margins = [Margin.of(x, sample, c.kind) for x, c in zip(values.T, columns, strict=True)]
    others = [j for j in range(len(columns)) if j not in covariates]
    smooth = [j for j in others if margins[j].is_smooth]
    numeric = all(margins[j].ordered and not margins[j].gaps for j in covariates)
    joint = None
    proofs: list[Proof] = []
    if len(smooth) >= SMOOTH_SHARE * len(others) and numeric:
        blank = TableDensity(columns, tuple(margins), (*covariates, *smooth), given, None, ())
        try:
            joint, proofs = _joint(blank, sample, rng, budget)
        except NoMLEError:
            if smooth == others and not blank.steps:
                raise
    first = covariates + smooth if joint else covariates
    later = [j for j in others if j not in first]
    for j in later:
        margins[j] = Margin.of(values[:, j], sample, columns[j].kind, edged=True)
    # Labels first, then numbers by how many values they take, so that totals follow their parts.
    later.sort(key=lambda j: (margins[j].ordered, len(np.unique(values[:, j]))))
    conditionals, own, unstable = _in_turn(margins, first, later, sample, rng, budget)
    if unstable:
        # Put first, a small difference of large columns lets one of those follow from it instead.
        later.sort(key=lambda j: (margins[j].ordered, j not in unstable))
        conditionals, own, _ = _in_turn(margins, first, later, sample, rng, budget)
    proofs += [proof.about(columns[j].name) for j in later for proof in own[j]]
    order = (*first, *later)
    density = TableDensity(columns, tuple(margins), order, given, joint, tuple(conditionals))
    return density, tuple(proofs)


def _in_turn(
    margins: list[Margin],
    first: list[int],
    later: list[int],
    sample: Sample,
    rng: np.random.Generator,
    budget: Budget,
) -> tuple[list[Conditional], dict[int, list[Proof]], list[int]]:
    """The laws of the `later` columns, their proofs, and those that lost an exact relation.

    Such a relation may magnify the errors of earlier laws. Rows drawn along the way show that.
    """
    if not later:
        return [], {}, []
    some = rng.choice(sample.values, CHECKED_ROWS, p=sample.weights / sample.weights.sum())
    earlier = [margins[j] for j in first]
    real, made = (Features.of(earlier, rows[:, first]) for rows in (sample.values, some))
    laws, proofs, unstable = [], {}, []
    for j in later:
        budget.bar.update()
        margin, x, u = margins[j], sample.values[:, j], rng.random(CHECKED_ROWS)
        for features in (real, replace(real, values=[])):
            law, proofs[j] = fit_conditional(margin, x, features, sample, budget)
            drawn = law.given(margin, made).quantile(u, 1 - u)
            if not (law.has_exact_relation and _too_wide(margin, drawn, some[:, j])):
                break
            unstable.append(j)
        laws.append(law)
        real.add(margin, x, margin.cells(x))
        made.add(margin, drawn, margin.cells(drawn))
    return laws, proofs, unstable


def _too_wide(margin: Margin, drawn: Array, real: Array) -> bool:
    """By both values and scores: heavy tails upset the first test, and bounds the second."""
    views = Form(margin, logged=False).of, lambda x: margin.cells(x).middle
    return all(np.var(view(drawn)) > WIDEST * np.var(view(real)) for view in views)


def _joint(
    blank: TableDensity, sample: Sample, rng: np.random.Generator, budget: Budget
) -> tuple[ChainDensity | None, list[Proof]]:
    """The `joint` for a table that has none, unless it has detail as fine as the rounding."""
    values, names = sample.values, tuple(blank.names[j] for j in blank.order)
    require_density(values[:, blank.order], names)
    shifts = blank.jitter(rng.random(values.shape))
    opened, _ = blank.opened(values + shifts)
    start = PartialChain.begin(opened, sample.weights, sample.groups, names, blank.given)
    chain, mixture = search(start, rng, budget)
    joint = ChainDensity(names, blank.covariates, chain.layers, mixture)
    if blank.steps:
        some = (values[:CHECKED_ROWS] + side * shifts[:CHECKED_ROWS] for side in (-1, 0, 1))
        left, middle, right = (joint.logpdf(blank.opened(rows)[0]) for rows in some)
        if np.mean(middle - (left + right) / 2) > CELL_TOL:
            return None, []
    return joint, list(chain.proofs)
