"""The default search: which columns get a joint density, and in which order the others follow."""

from dataclasses import replace

import numpy as np

from cvxgrad.data.columns import Column
from cvxgrad.density.budget import Budget
from cvxgrad.density.conditional.features import Features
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
from cvxgrad.util.aliases import Array, Name

# Smooth columns get a joint density if they are this share of all. Fewer gain more from coming
# after the others, whose labels and counts then tell their clusters apart.
SMOOTH_SHARE = 2 / 3
# The density at a rounded row stands for its cell's mean only if they differ by fewer nats.
CELL_TOL = 0.005
CHECKED_ROWS = 1000
# The scores of drawn rows may have this many times the mean square of the real ones'.
WIDEST = 1.35


def assemble(
    columns: tuple[Column, ...],
    sample: Sample,
    covariates: list[int],
    rng: np.random.Generator,
    budget: Budget,
) -> tuple[TableDensity, tuple[Proof, ...]]:
    """The density of the other columns given the `covariates`, and the proofs of its parts."""
    values = sample.values
    margins = [Margin.of(x, sample, c.kind) for x, c in zip(values.T, columns, strict=True)]
    others = [j for j in range(len(columns)) if j not in covariates]
    smooth = [j for j in others if margins[j].is_smooth]
    numeric = all(margins[j].ordered and not margins[j].gaps for j in covariates)
    joint = None
    proofs: list[Proof] = []
    if len(smooth) >= SMOOTH_SHARE * len(others) and numeric:
        own = covariates + smooth
        names = tuple(columns[j].name for j in own)
        alone = len(smooth) == len(others) and not any(margins[j].rounding for j in smooth)
        try:
            joint, proofs = _joint(
                names,
                [margins[j] for j in own],
                values[:, own],
                len(covariates),
                sample,
                rng,
                budget,
            )
        except NoMLEError:
            if alone:
                raise
    first = covariates + smooth if joint else covariates

    def rank(j: int) -> tuple[bool, int]:
        """Labels first, then numbers by how many values they take, so totals follow parts."""
        return margins[j].ordered, len(np.unique(values[:, j]))

    later = sorted((j for j in others if j not in first), key=rank)
    for j in later:
        margins[j] = Margin.of(values[:, j], sample, columns[j].kind, edged=True)
    parts, unstable = _in_turn(margins, first, later, sample, rng, budget)
    if unstable:
        # Put first, a small difference of large columns lets one of those follow from it instead.
        later.sort(key=lambda j: (margins[j].ordered, j not in unstable))
        parts, _ = _in_turn(margins, first, later, sample, rng, budget)
    for j, (_, own_proofs) in zip(later, parts, strict=True):
        proofs += [proof.about(columns[j].name) for proof in own_proofs]
    order, conditionals = (*first, *later), tuple(conditional for conditional, _ in parts)
    density = TableDensity(columns, tuple(margins), order, len(covariates), joint, conditionals)
    return density, tuple(proofs)


def _in_turn(
    margins: list[Margin],
    first: list[int],
    later: list[int],
    sample: Sample,
    rng: np.random.Generator,
    budget: Budget,
) -> tuple[list[tuple[Conditional, list[Proof]]], list[int]]:
    """The laws of the `later` columns, and which of those could not keep an exact relation.

    Such a relation may magnify the errors of earlier laws. Rows drawn along the way show that.
    """
    if not later:
        return [], []
    shares, earlier = sample.weights / sample.weights.sum(), [margins[j] for j in first]
    real = Features.of(earlier, sample.values[:, first])
    made = Features.of(earlier, rng.choice(sample.values, CHECKED_ROWS, p=shares)[:, first])
    parts, unstable = [], []
    for j in later:
        budget.bar.update()
        margin, x, u = margins[j], sample.values[:, j], rng.random(CHECKED_ROWS)
        cells = margin.cells(x)
        for features in (real, replace(real, values=[])):
            law, proofs = fit_conditional(margin, x, features, sample, budget)
            drawn = law.given(margin, made).quantile(u, 1 - u)
            drawn_cells = margin.cells(drawn)
            too_wide = np.mean(drawn_cells.middle**2) > WIDEST * shares @ cells.middle**2
            if not (too_wide and law.has_exact_relation):
                break
            unstable.append(j)
        parts.append((law, proofs))
        real.add(margin, x, cells)
        made.add(margin, drawn, drawn_cells)
    return parts, unstable


def _joint(
    names: tuple[Name, ...],
    margins: list[Margin],
    values: Array,
    given: int,
    sample: Sample,
    rng: np.random.Generator,
    budget: Budget,
) -> tuple[ChainDensity | None, list[Proof]]:
    """The density of smooth columns, unless it has detail as fine as their rounding."""

    def opened(rows: Array) -> Array:
        own = (
            margin.opened(x)[0] for margin, x in zip(margins[given:], rows.T[given:], strict=True)
        )
        return np.column_stack([rows[:, :given], *own])

    require_density(values, names)
    steps = np.array([margin.step * (k >= given) for k, margin in enumerate(margins)])
    shifts = steps * rng.uniform(-0.5, 0.5, values.shape)
    start = PartialChain.begin(opened(values + shifts), sample.weights, sample.groups, names, given)
    chain, mixture = search(start, rng, budget)
    joint = ChainDensity(names, names[:given], chain.layers, mixture)
    if steps.any():
        some = (values[:CHECKED_ROWS] + side * shifts[:CHECKED_ROWS] for side in (-1, 0, 1))
        left, middle, right = (joint.logpdf(opened(rows)) for rows in some)
        if np.mean(middle - (left + right) / 2) > CELL_TOL:
            return None, []
    return joint, list(chain.proofs)
