"""The exact check of MTP2 for tables, fitted discrete models and pairwise models."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from cvxgrad.data.counts import Counts
from cvxgrad.discrete.inequalities.density import check_density
from cvxgrad.discrete.inequalities.minors import FLOAT_TIE, Products
from cvxgrad.discrete.inequalities.orders import TwoWayTables, signed_verdict
from cvxgrad.discrete.inequalities.witnesses import Entries, Tally
from cvxgrad.discrete.ising.fit import IsingFit
from cvxgrad.discrete.pairwise import PairwiseModel
from cvxgrad.discrete.table.fit import TableFit
from cvxgrad.discrete.table.lattice import CellIndex, Generators, Lattice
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
    cells, index = counts.patterns, CellIndex(counts.patterns, counts.shape)
    products = Products(counts.counts, tie)
    entries = Entries(
        counts.names,
        counts.levels,
        "n" if products.exact else "p",
        cells,
        lambda four: [counts.counts[row] if row >= 0 else 0 for row in index.find(four)],
    )
    notes = () if products.exact else (f"The table holds floats: products within {tie:g} tie.",)
    tally, support = Tally(), _support(counts, products.logs, index)
    if isinstance(support, Lattice):
        _tally_diamonds(tally, support, products, entries)
        return tally.verdict(counts.names, "the table", sample=products.exact, notes=notes)
    # The verdict is settled. The rest only finds the witnesses that a reader would look for.
    x, y = support[:, np.argsort(-products.logs[support].sum(axis=0), kind="stable")]
    if math.prod(counts.shape) <= MAX_SCANNED_CELLS:
        full, dense = Lattice.full(counts.shape), Products(counts.table.ravel(), tie)
        _tally_diamonds(tally, full, dense, replace(entries, cells=full.cells))
        apart = np.abs(cells[x] - cells[y]).sum(axis=1) > 2
        x, y = x[apart], y[apart]
    tally.add(np.full(len(x), -np.inf), x, y, entries)
    return tally.verdict(counts.names, "the table", sample=products.exact, notes=(SUPPORT_NOTE,))


def _tally_diamonds(tally: Tally, lattice: Lattice, products: Products, entries: Entries) -> None:
    for x, y, meet, join in lattice.diamonds_by_pair():
        tally.add(products.log_ratio(meet, join, x, y), x, y, entries)


def _support(counts: Counts, logs: Array, index: CellIndex) -> Lattice | Array:
    """The cells as a lattice; or, if they are none, (2, k) rows whose meet or join is absent."""
    cells, shape = counts.patterns, counts.shape
    if len(cells) == math.prod(shape) and np.array_equal(
        (full := Lattice.full(shape)).cells, cells
    ):
        return full
    generators = Generators(cells)
    found = (_open_pairs(cells, generators, index, i) for i in range(len(shape)))
    pairs = np.hstack([_heaviest(each, logs) for each in found])
    if not pairs.size:
        return Lattice.of(cells, generators, index)
    flat = np.sort(pairs.min(axis=0) * len(cells) + pairs.max(axis=0))  # `unique` is far slower.
    return np.array(np.divmod(flat[np.diff(flat, prepend=-1) > 0], len(cells)))


def _heaviest(pairs: Array, logs: Array) -> Array:
    if pairs.shape[1] <= MAX_OPEN_PAIRS:
        return pairs
    return pairs[:, np.argpartition(-logs[pairs].sum(axis=0), MAX_OPEN_PAIRS)[:MAX_OPEN_PAIRS]]


def _open_pairs(cells: Array, generators: Generators, index: CellIndex, i: int) -> Array:
    """The cells are closed if they hold each generator, and its join with each of them."""
    lacking = np.flatnonzero(index.find(generators.least[i]) < 0)
    if not len(lacking):
        rows, lifts = generators.lift(cells, i)
        leaving = index.find(np.maximum(cells[rows], lifts)) < 0
        return np.array([rows[leaving], index.find(lifts[leaving])])
    # Meets taken one row at a time lead to the absent generator, so one of them is the first out.
    rows = np.flatnonzero(cells[:, i] >= lacking[-1])
    meets = index.find(np.minimum.accumulate(cells[rows]))
    step = np.argmax(meets < 0)
    return np.array([[meets[step - 1]], [rows[step]]])


def check_pairwise(model: PairwiseModel, signed: bool = False) -> Verdict:
    """Whether every edge potential is MTP2: as it is, or under some order of the levels."""
    if not signed:
        return _check_potentials(model, [np.arange(size) for size in model.shape])
    used = [np.ones(size, dtype=bool) for size in model.shape]
    potentials = TwoWayTables(used, list(model.tables), lambda i, j: model.tables[i, j], FLOAT_TIE)
    return signed_verdict(partial(_check_potentials, model), model.levels, potentials)


def _check_potentials(model: PairwiseModel, orders: Sequence[Array]) -> Verdict:
    names, tally = model.names, Tally()
    levels = [[item[k] for k in order] for item, order in zip(model.levels, orders, strict=True)]
    for (i, j), given in model.tables.items():
        potential = given[np.ix_(orders[i], orders[j])]
        lattice, symbol = Lattice.full(potential.shape), f"ψ[{names[i]}, {names[j]}]"
        values = partial(lambda table, four: table[tuple(four.T)], potential)
        entries = Entries(
            (names[i], names[j]), (levels[i], levels[j]), symbol, lattice.cells, values
        )
        _tally_diamonds(tally, lattice, Products(potential.ravel()), entries)
    return tally.verdict(names, "the model", notes=(PAIRWISE_NOTE,))
