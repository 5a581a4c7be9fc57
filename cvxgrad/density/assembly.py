"""The default search: which columns get a joint density, and in which order the others follow."""

from itertools import compress

import numpy as np

from cvxgrad.data.columns import Column
from cvxgrad.data.matrices import correlation
from cvxgrad.density.budget import Budget
from cvxgrad.density.conditional.features import Features, Form
from cvxgrad.density.conditional.fitting import NEARLY_EXACT, fit_conditional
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
# A column is a small difference of others if its regression on them, all standardised, has
# coefficients this large. The ridge keeps them small where the others are collinear themselves.
MAGNIFYING, RIDGE = 4.0, 1e-4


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
    later, conditionals = _in_order(later, margins, values), []
    features = Features(len(values))
    for j in first + later if later else ():
        if j in later:
            budget.bar.update()
            conditional, own = fit_conditional(margins[j], values[:, j], features, sample, budget)
            conditionals.append(conditional)
            proofs += [proof.about(columns[j].name) for proof in own]
        features.add(margins[j], values[:, j], margins[j].cells(values[:, j]))
    order = (*first, *later)
    density = TableDensity(columns, tuple(margins), order, given, joint, tuple(conditionals))
    return density, tuple(proofs)


def _in_order(columns: list[int], margins: list[Margin], values: Array) -> list[int]:
    """Labels first, then numbers by how many values they take, so that totals follow their parts.

    But a small difference of large columns, or of their logarithms, would magnify their errors. Put
    before them, it lets one of those follow from it instead.
    """
    columns = sorted(columns, key=lambda j: len(np.unique(values[:, j])))
    numbers = [j for j in columns if margins[j].ordered]
    early: set[int] = set()
    for which in (0, -1) if len(numbers) > 2 else ():
        Z = np.array([Form.all(margins[j])[which].of(values[:, j]) for j in numbers])
        R = correlation(np.cov(Z)) + RIDGE * np.eye(len(Z))
        # Row j is (−β, 1, 0, ...) / σ, for the regression of column j on those before it.
        inverse = np.linalg.inv(np.linalg.cholesky(R))
        sizes = np.linalg.norm(np.tril(inverse, -1), axis=1) / inverse.diagonal()
        nearly_exact = inverse.diagonal() ** -2 < NEARLY_EXACT
        early.update(compress(numbers, nearly_exact & (sizes > MAGNIFYING)))
    return sorted(columns, key=lambda j: (margins[j].ordered, j not in early))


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
