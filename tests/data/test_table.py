import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cvxgrad as cg
from cvxgrad.data.alignment import align, map_rows
from cvxgrad.data.table import as_table

X = np.random.default_rng(0).normal(size=(20, 3))
NAMES = ("a", "b", "c")
FRAME = pd.DataFrame(X, columns=NAMES)


@pytest.mark.parametrize(
    "data",
    [
        FRAME,
        FRAME.astype(object),
        FRAME.convert_dtypes(),
        pl.from_pandas(FRAME),
        pl.from_pandas(FRAME).lazy(),
        pl.from_pandas(FRAME).to_arrow(),
        FRAME.to_dict("list"),
        FRAME.to_dict("records"),
        FRAME.to_records(index=False),
        cg.Table(X, NAMES),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_kind_of_frame_gives_the_same_table(data):
    table = as_table(data)
    assert table.names == NAMES
    assert_array_equal(table.values, X)


def test_an_array_is_not_copied_and_its_columns_are_numbered():
    table = as_table(X)
    assert np.shares_memory(table.values, X)
    assert table.names == as_table(X.tolist()).names == (0, 1, 2)


def with_cell(value):
    frame = FRAME.astype(object)
    frame.loc[4, "b"] = value
    return frame


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (with_cell(np.nan), "'b' has a missing value .* row 4"),
        (with_cell(None), "'b' has a missing value .* row 4"),
        (with_cell(pd.NA), "'b' has a missing value .* row 4"),
        (with_cell(-np.inf), "'b' has -inf in row 4"),
        (with_cell("oops"), "'b' holds the text 'oops' in row 4"),
        (with_cell(10**400), "'b'.* row 4"),
        (np.ma.masked_equal([[1, 2], [3, 9], [5, 7]], 9), "Column 1 has a missing value .* row 1"),
        (pl.DataFrame({"a": [1, None, 3], "b": [1, 2, 4]}), "'a' has a missing value .* row 1"),
        (FRAME.set_axis(["a", "b", "a"], axis=1), "'a' is repeated"),
        (FRAME[:0], "no rows"),
        ([], "no rows"),
        (X[:1], "one row"),
        (X[:, :0], "no columns"),
        (X + 1j, "not real numbers"),
        ([[1, 2], [3]], "different lengths"),
        (np.ones((2, 2, 2)), "Counts"),
        ("marks.csv", "read_table"),
        (None, "NoneType"),
        (np.cov(X.T), "cg.Covariance"),
        (FRAME.corr().round(2), "cg.Covariance"),
        (cg.datasets.carcass(), "rows themselves"),
    ],
)
def test_bad_input_is_refused_with_its_place(data, message):
    with pytest.raises(cg.InputError, match=message):
        as_table(data)


def test_dropping_reports_how_many_rows_went():
    table = as_table(with_cell(np.nan), missing="drop", weights=np.arange(1, 21))
    assert table.notices[0] == "Dropped 1 row with missing values."
    assert table.n == 210 - 5
    assert_array_equal(table.values, np.delete(X, 4, axis=0))


def test_a_weight_is_the_row_repeated():
    weights = np.arange(20) % 4
    table, repeated = as_table(FRAME.assign(w=weights), weights="w"), np.repeat(X, weights, axis=0)
    assert table.n == len(repeated)
    assert_allclose(table.mean, repeated.mean(axis=0))
    assert_allclose(table.scale, repeated.std(axis=0))


@pytest.mark.parametrize("weights", [-np.ones(20), np.full(20, np.nan), np.ones(3), "w", [0] * 20])
def test_bad_weights_are_refused(weights):
    with pytest.raises(cg.InputError):
        as_table(X, weights=weights)


def test_scales_survive_a_large_offset_and_find_constants():
    noise = np.random.default_rng(1).integers(-512, 512, 10_000) / 256
    noisy_constant = np.where(noise > 0, 0.1 + 0.2, 0.3)
    table = as_table(
        np.column_stack([1e9 + noise, np.full(10_000, 0.1), noisy_constant, 0 * noise])
    )
    assert_allclose(table.scale[0], noise.std(), rtol=1e-13)
    assert table.constant == (1, 2, 3)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_spread_that_cannot_be_squared_is_not_mistaken_for_a_constant(unit):
    with pytest.raises(cg.InputError, match="'b' is outside"):
        cg.Covariance.from_rows(FRAME * [1, unit, 1])


def test_a_vanishing_spread_about_zero_is_no_constant():
    with pytest.raises(cg.InputError, match="'b' is outside"):
        cg.MTP2().fit(FRAME.assign(b=[0, 0, 1e-170, -1e-170] * 5))


def test_integers_of_128_bits_are_read_beside_words():
    frame = pl.DataFrame({"a": pl.Series([1, 5, 2], dtype=pl.Int128), "b": ["no", "yes", "no"]})
    assert as_table(frame)["a"].tolist() == [1, 5, 2]


def test_blocks_add_up_to_the_whole():
    table = as_table(X, weights=np.arange(1, 21))
    total, products = table.reduce(lambda x, w: (w.sum(), x.T * w @ x), size=3)
    assert total == 210
    assert_allclose(products, X.T * np.arange(1, 21) @ X)
    assert_allclose(map_rows(lambda x: x.sum(axis=1), X, NAMES, size=3), X.sum(axis=1))


def test_new_rows_match_by_name_or_else_by_position():
    shuffled = FRAME[["c", "a", "b"]]
    for rows in (shuffled.assign(note="text"), as_table(shuffled), X, pd.DataFrame(X)):
        assert_array_equal(align(rows, NAMES), X)
    for row in (X[0], list(X[0]), shuffled.iloc[0], shuffled.iloc[0].to_dict()):
        assert_array_equal(align(row, NAMES), X[:1])
    assert_array_equal(align(FRAME, (0, 1, 2)), X)
    assert align(FRAME["a"], ["a"]).shape == (20, 1)
    with pytest.raises(cg.InputError, match="no column 'c'"):
        align(FRAME.rename(columns={"c": "d"}), NAMES)
    with pytest.raises(cg.InputError, match="2 columns, but the model has 3"):
        align(X[:, :2], NAMES)
