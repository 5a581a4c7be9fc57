"""The exact check of MTP2 for tables, fitted discrete models and pairwise models."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, combinations
from typing import Any

import numpy as np

from cvxgrad.data.counts import Counts
from cvxgrad.discrete.inequalities.density import check_density
from cvxgrad.discrete.inequalities.minors import FLOAT_TIE, Products
from cvxgrad.discrete.inequalities.orders import TwoWayTables, signed_verdict
from cvxgrad.discrete.inequalities.witnesses import Entries, Inequalities, tally
from cvxgrad.discrete.ising.fit import IsingFit
from cvxgrad.discrete.pairwise import PairwiseModel
from cvxgrad.discrete.table.fit import TableFit
from cvxgrad.discrete.table.lattice import Lattice
from cvxgrad.errors import InputError
from cvxgrad.graphs.verdict import Verdict
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

# 24 binary items, whose covers take about two gigabytes.
MAX_CELLS = 2**24

# A table with zeros in the wrong places has failed already. Up to this size, its adjacent minors
# are examined all the same.
MAX_SCANNED_CELLS = 2**18

# Of the pairs that show such zeros, each item gives at most so many: those with the most mass.
MAX_OPEN_PAIRS = 2**15

SUPPORT_NOTE = "Where two cells are not zero, their minimum and maximum must not be zero either."
PAIRWISE_NOTE = "A pairwise model is MTP2 exactly when each of its edge potentials ψ is."


def check_mtp2(x: Any, *, signed: bool = False, **options: Any) -> Verdict:
    """Check `Counts`, a discrete fit or a `PairwiseModel`. Anything else is a density function."""
    if not isinstance(x, Counts | TableFit | IsingFit | PairwiseModel):
        return check_density(x, signed=signed, **options)
    if options:
        raise InputError(f"A table is checked exactly, and takes no {listing(options)}.")
    if isinstance(x, Counts):
        return check_table(x, signed)
    if isinstance(x, TableFit):
        verdict = check_table(x.to_counts(), signed, tie=x.certificate.tol)
        return replace(verdict, subject="the fitted table", sample=False)
    return check_pairwise(x.to_pairwise() if isinstance(x, IsingFit) else x, signed)


def check_table(counts: Counts, signed: bool = False, tie: float = FLOAT_TIE) -> Verdict:
    """Whether the table is MTP2: as it is, or if `signed`, under some order of each item's levels.

    Integer counts are compared exactly. Products of floats tie if they agree to the share `tie`.
    """
    if len(counts.counts) > MAX_CELLS:
        raise InputError(
            f"The table has {len(counts.counts):,} cells that are not zero, and the limit is "
            f"{MAX_CELLS:,}. Check its margins: each must be MTP2 if the whole is."
        )
    if counts.patterns.min() < 0:
        raise InputError('A table has no cell for a missing answer. Use missing="drop".')
    if not signed:
        return _check_cells(counts, tie)
    columns, shape = np.ascontiguousarray(counts.patterns.T), counts.shape

    def margin(i: int, j: int) -> Array:
        table = np.zeros(shape[i] * shape[j], dtype=counts.counts.dtype)
        np.add.at(table, columns[i].astype(np.intp) * shape[j] + columns[j], counts.counts)
        return table.reshape(shape[i], shape[j])

    used = [np.isin(np.arange(size), codes) for size, codes in zip(shape, columns, strict=True)]
    margins = TwoWayTables(used, list(combinations(range(counts.p), 2)), margin, tie)
    return signed_verdict(
        lambda orders: _check_cells(counts.reorder(list(map(list, orders))), tie),
        counts.levels,
        margins,
    )


def _check_cells(counts: Counts, tie: float) -> Verdict:
    products, lattice = Products(counts.counts, tie), Lattice(counts.patterns, counts.shape)
    symbol = "n" if products.exact else "p"
    entries = Entries(counts.names, counts.levels, symbol, lattice, counts.counts)
    verdict = partial(tally, names=counts.names, subject="the table", sample=products.exact)
    x, y = np.empty((2, 0), dtype=int) if lattice.is_full else _open_pairs(lattice, products.logs)
    if not len(x):
        notes = () if products.exact else (f"The table holds floats: products within {tie:g} tie.",)
        return verdict(entries.diamonds(products.log_ratio), notes=notes)
    # The verdict is settled. The rest only finds the witnesses that a reader would look for.
    minors: Iterable[Inequalities] = ()
    if math.prod(counts.shape) <= MAX_SCANNED_CELLS:
        dense = replace(entries, lattice=Lattice.full(counts.shape), values=counts.table.ravel())
        minors = dense.diamonds(Products(dense.values, tie).log_ratio)
        apart = np.abs(lattice.cells[x] - lattice.cells[y]).sum(axis=1) > 2
        x, y = x[apart], y[apart]
    unclosed = entries, x, y, np.full(len(x), -np.inf)
    return verdict(chain(minors, [unclosed]), notes=(SUPPORT_NOTE,))


def _open_pairs(lattice: Lattice, logs: Array) -> Array:
    """(2, k) rows whose meet or join is absent, with the most mass first. A lattice has none."""
    found = []
    for pairs in map(lattice.open_pairs, range(len(lattice.shape))):
        if pairs.shape[1] > MAX_OPEN_PAIRS:
            heaviest = np.argpartition(-logs[pairs].sum(axis=0), MAX_OPEN_PAIRS)[:MAX_OPEN_PAIRS]
            pairs = pairs[:, heaviest]
        found.append(pairs.min(axis=0) * len(logs) + pairs.max(axis=0))
    pairs = np.array(np.divmod(np.unique(np.concatenate(found)), len(logs)))
    return pairs[:, np.argsort(-logs[pairs].sum(axis=0), kind="stable")]


def check_pairwise(model: PairwiseModel, signed: bool = False) -> Verdict:
    """Whether every edge potential is MTP2: as it is, or under some order of the levels."""

    def check(orders: Sequence[Array]) -> Verdict:
        return tally(_edge_minors(model, orders), model.names, "the model", notes=(PAIRWISE_NOTE,))

    if not signed:
        return check([np.arange(size) for size in model.shape])
    used = [np.ones(size, dtype=bool) for size in model.shape]
    potentials = TwoWayTables(used, list(model.tables), lambda i, j: model.tables[i, j], FLOAT_TIE)
    return signed_verdict(check, model.levels, potentials)


def _edge_minors(model: PairwiseModel, orders: Sequence[Array]) -> Iterator[Inequalities]:
    names = model.names
    levels = [[item[k] for k in order] for item, order in zip(model.levels, orders, strict=True)]
    for (i, j), given in model.tables.items():
        potential = given[np.ix_(orders[i], orders[j])].ravel()
        lattice, symbol = Lattice.full(given.shape), f"ψ[{names[i]}, {names[j]}]"
        entries = Entries((names[i], names[j]), (levels[i], levels[j]), symbol, lattice, potential)
        yield from entries.diamonds(Products(potential).log_ratio)
