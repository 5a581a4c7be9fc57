import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import cvxgrad as cg
from cvxgrad.data import ranks
from cvxgrad.data.covariance import as_covariance

X = np.random.default_rng(0).normal(size=(300, 4)) @ np.triu(np.ones((4, 4)))
R = np.array([[1, 0.5, 0.25], [0.5, 1, 0.4], [0.25, 0.4, 1]])
INDEFINITE = np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]])


def test_rows_give_the_covariance_with_divisor_n():
    weights = np.arange(300) % 3
    found = cg.Covariance.from_rows(X, weights=weights)
    assert_allclose(found.matrix, np.cov(X.T, fweights=weights, bias=True))
    assert_array_equal(found.matrix, found.matrix.T)
    assert found.n == 300


def test_a_known_mean_replaces_the_sample_mean():
    for data in (X, cg.Covariance.from_rows(X)):
        found = as_covariance(data, mean=1)
        assert_allclose(found.matrix, (X - 1).T @ (X - 1) / 300)
        assert_array_equal(found.mean, np.ones(4))


@pytest.mark.parametrize(
    "given",
    [
        np.tril(R),
        np.triu(R),
        np.where(np.tri(3), R, np.nan),
        [[1], [0.5, 1], [0.25, 0.4, 1]],
        [[1, 0.5, 0.25], [1, 0.4], [1]],
        R + 0.005 * np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 0]]) * 1e-5,
        pd.DataFrame(R, index=list("abc"), columns=list("abc")).loc[["c", "a", "b"]],
        cg.Table(R),
        stats.Covariance.from_precision(np.linalg.inv(R)),
    ],
)
def test_a_matrix_may_come_as_it_is_printed(given):
    assert_allclose(cg.Covariance(given).matrix, R)


def test_triangles_that_differ_in_the_last_digit_are_averaged():
    assert cg.Covariance([[1, 0.34], [0.35, 1]]).matrix[0, 1] == pytest.approx(0.345)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((INDEFINITE,), r"eigenvalue -0\.8.*repair=True"),
        ((1e-12 * INDEFINITE,), r"eigenvalue -0\.8"),
        (([[1, 0.2], [0.5, 1]],), "not symmetric"),
        (([[4, 1], [2, 4]],), "not symmetric"),
        (([[1, 0], [0, -1]],), "variance of 1 is negative"),
        (([[0, 0.1], [0.1, 1]],), "variance of 0 is 0"),
        (([[1, np.nan], [np.nan, 1]],), "nan at"),
        (([[1, np.inf], [np.inf, 1]],), "inf at"),
        (([[np.inf, 0], [0, 1]],), "inf at"),
        (([[np.nan, 0], [0, 1]],), "nan at"),
        ((X,), "from_rows"),
        ((R, -3), "number of rows"),
        ((R, 10, "ab"), "2 names for 3"),
        ((R, 10, None, [1, 2]), "mean"),
    ],
)
def test_a_bad_matrix_is_refused(arguments, message):
    with pytest.raises(cg.InputError, match=message):
        cg.Covariance(*arguments)


def test_the_repair_keeps_the_variances():
    repaired = cg.Covariance(4 * INDEFINITE, repair=True)
    assert_allclose(repaired.matrix, 4 * np.where(np.eye(3), 1, INDEFINITE / 1.8))
    assert "-0.8" in repaired.notices[0]


def test_a_wide_matrix_is_the_same_in_strips():
    rows = np.random.default_rng(1).normal(size=(20, 600))
    merged = cg.Covariance.from_rows(rows[:8]) + cg.Covariance.from_rows(rows[8:])
    assert_allclose(cg.Covariance(merged.matrix).correlation(), np.corrcoef(rows.T), atol=1e-12)


def test_a_singular_matrix_is_accepted():
    wide = np.random.default_rng(1).normal(size=(3, 200))
    assert cg.Covariance(np.cov(wide.T)).p == 200


@pytest.mark.parametrize("method", ["kendall", "spearman"])
def test_rank_correlations_agree_with_scipy_under_ties_and_weights(method):
    rows, weights = X.round(1), np.arange(300) % 3
    rows[:, 0] = X[:, 0]
    rho = pd.DataFrame(np.repeat(rows, weights, axis=0)).corr(method).to_numpy()
    expected = np.sin(np.pi * rho / 2) if method == "kendall" else 2 * np.sin(np.pi * rho / 6)
    found = cg.Covariance.from_rows(np.exp(rows), method, weights=weights)
    assert_allclose(found.matrix, expected, atol=1e-12)


@pytest.mark.parametrize("n", [2, 65, 300])
def test_kendall_agrees_with_scipy_under_ties(n):
    rows = np.random.default_rng(n).normal(size=(n, 12))
    rows[2:, ::2] = rows[2:, ::2].round(2)
    tau = pd.DataFrame(rows).corr("kendall").to_numpy()
    assert_allclose(ranks.kendall(cg.Table(rows)), np.sin(np.pi * tau / 2), atol=1e-12)


def test_indefinite_rank_correlations_are_repaired_with_a_notice():
    found = cg.Covariance.from_rows(np.random.default_rng(2).normal(size=(6, 20)), "kendall")
    assert np.linalg.eigvalsh(found.matrix)[0] > -1e-12
    assert_allclose(found.matrix.diagonal(), 1)
    assert "indefinite" in found.notices[-1]


@given(st.lists(st.integers(1, 149), min_size=1, max_size=5, unique=True))
def test_chunks_and_merging_lose_no_digits_near_1e9(cuts):
    shifted = X + 1e9
    exact = np.cov((shifted - 1e9).T, bias=True)
    chunks = np.split(shifted, 2 * np.sort(cuts))
    first, *rest = map(cg.Covariance.from_rows, chunks)
    for found in (cg.Covariance.from_chunks(iter(chunks)), first.merge(*rest)):
        assert_allclose(found.matrix, exact, rtol=1e-13)
        assert found.n == 300


def test_chunks_match_by_name_and_may_be_empty_or_single_rows():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(zero=0.0)
    frame.loc[[0, 7], "b"] = np.nan
    chunks = [frame[:1], frame[:0], frame[1:2], frame[2:].iloc[:, ::-1]]
    found = cg.Covariance.from_chunks(chunks, missing="drop")
    assert_allclose(found.matrix, frame.dropna().cov(ddof=0), atol=1e-14)
    assert found.notices == ("Dropped 2 rows with missing values.",)
    with pytest.raises(cg.InputError, match=r"part 1 .* columns are"):
        cg.Covariance.from_chunks([frame[10:20], frame[20:].drop(columns="a")])
    with pytest.raises(cg.InputError, match="needs its n and its mean"):
        cg.Covariance(R) + cg.Covariance(R)


def test_the_bundled_matrices_are_those_of_the_data(shared):
    marks, pigs = (pd.read_csv(shared(name)) for name in ("mathmarks.csv", "carcass.csv"))
    assert_allclose(cg.datasets.math_grades().to_frame(), marks.cov(), atol=5e-5)
    assert_allclose(cg.datasets.carcass().matrix, pigs.iloc[:, :6].cov(ddof=0), atol=5e-3)
