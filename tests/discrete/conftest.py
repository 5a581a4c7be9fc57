import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import cvxgrad as cg


def _answers(n, p, correlation=0.4, seed=0):
    rng = np.random.default_rng(seed)
    ability = np.sqrt(correlation) * rng.normal(size=(n, 1))
    noise = np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    return (ability + noise > rng.uniform(-0.4, 0.4, p)).astype(int)


def _is_mtp2(table, slack=0):
    """The definition, over every pair of cells, in Python's own numbers."""
    cells = {cell: table[cell].item() for cell in np.ndindex(table.shape)}
    return all(
        cells[x] * cells[y] <= cells[tuple(map(min, x, y))] * cells[tuple(map(max, x, y))] + slack
        for x, y in itertools.combinations([cell for cell in cells if cells[cell]], 2)
    )


def _closure(rows):
    """The rows with all their minima and maxima."""
    cells = set(map(tuple, np.asarray(rows).tolist()))
    while more := {tuple(map(f, x, y)) for x in cells for y in cells for f in (min, max)} - cells:
        cells |= more
    return cells


def _mtp2_table(rng, shape, zeros):
    """Whole counts: powers of two of a supermodular function, if `zeros` on a random lattice."""
    codes, exponents = np.indices(shape), np.zeros(shape, dtype=int)
    for _ in range(rng.integers(4)):
        exponents += np.all(
            [axis >= rng.integers(k) for axis, k in zip(codes, shape, strict=True)], axis=0
        )
    table = 2**exponents
    for axis, size in zip(codes, shape, strict=True):
        table *= rng.integers(1, 4, size)[axis]
    if zeros:
        kept = np.zeros(shape, dtype=bool)
        sample = rng.integers(shape, size=(rng.integers(1, 6), len(shape)))
        kept[tuple(np.array(list(_closure(sample))).T)] = True
        table *= kept
    return table


def _spins(p):
    return np.array(list(itertools.product([-1.0, 1.0], repeat=p)))


@pytest.fixture(scope="session")
def truth():
    """Data, and slow but plain answers to compare with."""
    return SimpleNamespace(
        answers=_answers, is_mtp2=_is_mtp2, closure=_closure, mtp2_table=_mtp2_table, spins=_spins
    )


@pytest.fixture(scope="session")
def items():
    """Five items, the last of them reverse-keyed."""
    return _answers(400, 5) ^ [0, 0, 0, 0, 1]


@pytest.fixture(scope="session")
def reinis(shared):
    return cg.Counts.from_long(cg.read_table(shared("reinis_counts.csv")))
