import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.inference.folds import by_chance, splits

RNG = np.random.default_rng(0)
FACTOR = RNG.normal(size=(2000, 1)) + RNG.normal(size=(2000, 16))
SEPARATE = {
    "few binary items": FACTOR[:, :5] > 0,
    "many binary items": FACTOR > 0,
    "rare symptoms": FACTOR[:, :12] > 2,
    "likert items": FACTOR[:, :6].round().clip(-2, 2),
    "items and total": np.column_stack([FACTOR[:, :3].round(), FACTOR[:, :3].round().sum(axis=1)]),
    "counts": RNG.poisson(np.exp(FACTOR[:, :3] / 2)),
    "rounded": np.column_stack([FACTOR[:, 0], FACTOR[:, 0] + FACTOR[:, 1] / 3]).round(1),
    "one rounded column": FACTOR[:, :1].round(2),
    "rows of zeros": FACTOR[:, :4] * (FACTOR[:, 5:6] > 0),
}
MEASURED = {
    "one column": FACTOR[:300, :1],
    "three columns": FACTOR[:300, :3],
    "two decimals": FACTOR[:300, :3].round(2),
    "beside an item": np.column_stack([FACTOR[:300, 0] > 0, FACTOR[:300, 1]]),
    "many likert items": RNG.integers(5, size=(300, 10)),
    "with gaps": np.where(RNG.random((300, 8)) < 0.1, np.nan, FACTOR[:300, :8]),
}


@pytest.mark.parametrize("kind", SEPARATE)
def test_patterns_that_chance_repeats_are_separate_people(kind):
    assert by_chance(SEPARATE[kind].astype(float)).all()


@pytest.mark.parametrize("kind", MEASURED)
@pytest.mark.parametrize("copied", [300, 30])
def test_rows_entered_twice_stay_together(kind, copied):
    rows = MEASURED[kind].astype(float)
    twice = cg.Table(np.vstack([rows, rows[:copied]]))
    parts = [test.values for _, test in splits(twice, 298, rng=0)]
    together = sum(len(part) - len(set(map(bytes, part))) for part in parts)
    assert together > 0.95 * copied


def test_the_people_in_a_counted_pattern_are_dealt_apart():
    patterns, counts = np.unique(FACTOR[:, :3] > 0, axis=0, return_counts=True)
    parts = list(splits(cg.Table(patterns, weights=counts.astype(float)), 4, rng=0))
    assert all(len(train) == len(test) == 8 for train, test in parts)
    assert all(np.array_equal(train.weights + test.weights, counts) for train, test in parts)
    assert np.array_equal(sum(test.weights for _, test in parts), counts)


def test_cross_validation_treats_copies_as_it_does_weights():
    noise = np.random.default_rng(1).normal(size=(60, 10))
    options = {"alphas": 8, "criterion": "cv", "rng": 0}
    twice = cg.penalty_path(cg.GraphicalLasso(), np.tile(noise, (2, 1)), **options)
    weighted = cg.penalty_path(cg.GraphicalLasso(), noise, weights=np.full(60, 2), **options)
    assert twice.scores == pytest.approx(weighted.scores)
    assert len(twice.best.edges) <= 3
