import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cvxgrad as cg
from cvxgrad.data.alignment import map_codes
from cvxgrad.data.counts import as_counts
from cvxgrad.data.levels import decode

BITS = np.random.default_rng(0).integers(2, size=(200, 3))
TABLE = np.histogramdd(BITS, bins=2)[0]


@pytest.mark.parametrize(
    "levels",
    [
        (0, 1),
        (-1, 1),
        (1, 2),
        (False, True),
        ("n", "y"),
        ("No", "Yes"),
        ("FALSE", "TRUE"),
        ("wrong", "right"),
        ("low", "high"),
        ("disagree", "agree"),
        ("item2", "item10"),
    ],
)
@pytest.mark.parametrize("kind", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame])
def test_any_usual_coding_gives_the_same_table(levels, kind):
    rows = np.array(levels)[BITS]
    counts = cg.Counts.from_rows(kind(rows))
    assert_array_equal(counts.table, TABLE)
    assert counts.levels == (levels,) * 3
    assert_array_equal(map_codes(np.array, kind(rows), counts.names, counts.levels), BITS)
    assert_array_equal(decode(BITS, counts.levels), rows)


def test_spellings_of_one_answer_are_one_level():
    counts = cg.Counts.from_rows({"a": ["Yes", " y", "NO", "yes ", "n"]})
    assert counts.table.tolist() == [2, 3]


def test_words_with_no_evident_order_need_one():
    answers, order = ["tea", "beer", "water", "tea"], ["water", "tea", "beer"]
    with pytest.raises(cg.InputError, match="levels="):
        cg.Counts.from_rows({"drink": answers})
    for counts in (
        cg.Counts.from_rows({"drink": answers}, levels={"drink": order}),
        cg.Counts.from_rows(pd.DataFrame({"d": pd.Categorical(answers, [*order, "gin"], True)})),
        cg.Counts.from_rows(pl.DataFrame({"d": pl.Series(answers, dtype=pl.Enum(order))})),
    ):
        assert counts.levels == (tuple(order),)
        assert counts.table.tolist() == [1, 2, 1]


def test_a_long_table_equals_its_rows():
    long = pd.DataFrame(BITS, columns=list("abc")).value_counts().reset_index()
    assert_array_equal(cg.Counts.from_long(long).table, TABLE)
    assert_array_equal(as_counts(long.rename(columns={"count": "Freq"})).table, TABLE)
    assert_array_equal(cg.Counts.from_long(cg.Counts(TABLE).to_frame()).table, TABLE)


def test_a_crosstab_is_a_table():
    counts = cg.Counts(
        pd.crosstab(pd.Series(BITS[:, 0], name="a"), pd.Series(BITS[:, 1], name="b"))
    )
    assert counts.names == ("a", "b")
    assert_array_equal(counts.table, TABLE.sum(axis=2))


@pytest.mark.parametrize("counts", [cg.Counts(TABLE), cg.Counts.from_rows(BITS)])
def test_marginals_conditionals_and_orders(counts):
    assert_array_equal(counts.marginal([2, 0]).table, TABLE.sum(axis=1).T)
    assert_array_equal(counts.conditional({1: 1}).table, TABLE[:, 1])
    assert_array_equal(counts.reorder({0: [1, 0]}).table, TABLE[::-1])
    assert counts.reorder({0: [1, 0]}).levels[0] == (1, 0)


def test_huge_counts_stay_exact():
    counts = cg.Counts([[2**63 + 1, 1], [2**62, 3]])
    assert counts.n == 2**63 + 2**62 + 5
    near = cg.Counts(np.array([2**61 + 1, 1]))
    assert (near + near + near + near + near).table.tolist() == [5 * 2**61 + 5, 5]


def test_many_items_are_held_by_their_patterns():
    rows = np.random.default_rng(1).integers(2, size=(50, 200))
    counts = cg.Counts.from_chunks([rows, rows[:20], rows[:5]])
    patterns, times = np.unique([*rows, *rows[:20], *rows[:5]], axis=0, return_counts=True)
    assert_array_equal(counts.patterns, patterns)
    assert_array_equal(counts.counts, times)
    with pytest.raises(cg.InputError, match="pseudo"):
        _ = counts.table


def test_missing_answers_are_kept_for_em_or_dropped():
    rows = BITS.astype(float)
    rows[:7, 1] = np.nan
    kept = as_counts(rows, missing="em")
    assert kept.counts[kept.patterns[:, 1] == -1].sum() == 7
    for counts in (as_counts(rows, missing="drop"), as_counts(kept, missing="drop")):
        assert (counts.n, counts.dropped) == (193, 7)
        assert counts.notices == ("Dropped 7 rows with missing values.",)
    with pytest.raises(cg.InputError, match="missing value"):
        as_counts(kept)


@given(st.lists(st.integers(0, 60), max_size=6))
def test_chunks_give_the_same_counts_whichever_levels_each_sees(cuts):
    words = np.array(["low", "medium", "high"])[
        np.sort(BITS[:60, :2] + BITS[:60, 1:], axis=0)[::-1]
    ]
    whole, chunked = (
        cg.Counts.from_rows(words),
        cg.Counts.from_chunks(np.split(words, sorted(cuts))),
    )
    assert chunked.levels == whole.levels == (("low", "medium", "high"),) * 2
    assert_array_equal(chunked.table, whole.table)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cg.Counts([[1, -1], [2, 3]]), r"cell \(0, 1\) holds -1"),
        (lambda: cg.Counts([[1, np.nan], [2, 3]]), r"cell \(0, 1\) holds nan"),
        (lambda: cg.Counts([["a", "b"]]), "no text"),
        (lambda: cg.Counts([0, 0]), "no rows"),
        (lambda: cg.Counts(TABLE, names="aab"), "repeated"),
        (lambda: cg.Counts(pd.DataFrame(BITS)), "from_rows"),
        (lambda: cg.Counts.from_rows([[0, 1], [1, "x"], [0, 0]]), "'x' in row 1"),
        (lambda: cg.Counts.from_rows(BITS[:1]), "one row"),
        (lambda: cg.Counts.from_rows(np.arange(5000)), "too many for an item"),
        (lambda: map_codes(np.array, [[0, 2]], (0, 1), ((0, 1), (0, 1))), "holds 2"),
    ],
)
def test_bad_tables_are_refused(make, message):
    with pytest.raises(cg.InputError, match=message):
        make()


def test_the_gestosis_counts_are_in_the_order_of_the_talk():
    counts = cg.datasets.eph_gestosis()
    assert counts.n == 4649
    assert counts.conditional(edema=0, proteinuria=0).table.tolist() == [3299, 1012]
