"""Fits at the edge of double precision, checked in extended precision by the stress run's judge."""

from fractions import Fraction

import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.gaussian.refinement import refined_inverse
from tests.stress.gaussian import GaussianCase, fine_inverse
from tests.stress.judge import judge
from tests.stress.rows import Rows


def noise(n, p, seed=0):
    return np.random.default_rng(seed).normal(size=(n, p))


def on_a_graph(rows, share):
    p = rows.shape[1]
    upper = np.triu(np.random.default_rng(1).random((p, p)) < share, 1)
    off = np.where(upper | upper.T, 0, np.inf)
    return GaussianCase(cg.GraphicalModel(np.argwhere(upper)), Rows(rows), lower=-off, upper=off)


@pytest.mark.parametrize("seed", [22917, 39872])
@pytest.mark.parametrize("standardize", [True, False])
def test_columns_that_agree_to_eleven_digits_by_chance_are_fitted(seed, standardize):
    rows = noise(3, 50, seed)
    assert 1e-14 < 1 - np.triu(np.corrcoef(rows.T), 1).max() < 1e-11
    end = judge(GaussianCase(cg.MTP2(standardize=standardize), Rows(rows), upper=np.inf))
    assert (end.kind, end.complaint) == ("certified", "")


def test_a_change_in_the_last_digit_of_such_a_fit_fails_its_check():
    sample = cg.Covariance.from_rows(noise(3, 50, 39872))
    K = cg.MTP2().fit(sample).params["scaled_precision"].copy()
    assert cg.MTP2().certify(sample, scaled_precision=K)
    j = K.diagonal().argmax()
    K[j, j] = np.nextafter(K[j, j], np.inf)
    assert not cg.MTP2().certify(sample, scaled_precision=K)


@pytest.mark.parametrize("size", [1e6, 1e10, 1e14])
def test_both_fine_inverses_match_exact_arithmetic(size):
    K = size * np.array([[1.0, -1.0], [-1.0, 1.0]]) + np.diag([0.3, 0.7])
    a, b, _, c = map(Fraction, K.ravel())
    exact = (np.array([[c, -b], [-b, a]]) / (a * c - b * b)).astype(float)
    np.testing.assert_allclose(refined_inverse(K, np.linalg.inv(K)), exact, atol=1e-8)
    np.testing.assert_allclose(fine_inverse(K).astype(float), exact, atol=1e-8)


@pytest.mark.parametrize("n", [3, 10_000])
@pytest.mark.parametrize("factor", [1, 2.54, 1e-9 / 3])
def test_a_proportional_column_is_still_refused(n, factor):
    rows = noise(n, 6)
    rows[:, 2] = factor * (rows[:, 0] + 100)
    with pytest.raises(cg.NoMLEError, match="correlation 1") as error:
        cg.MTP2().fit(rows)
    assert error.value.columns == (0, 2)


def test_so_is_a_copy_in_single_precision():
    rows = (170 + 10 * noise(200, 5)).astype(np.float32)
    rows[:, 3] = rows[:, 1] / np.float32(2.54)
    with pytest.raises(cg.NoMLEError, match="1 and 3 have correlation 1 to 11 digits"):
        cg.MTP2().fit(rows)


WILD = noise(200, 70) + 2e4 * np.eye(200, 1) * noise(1, 70, seed=1)
COPIED = noise(5, 130)[:, [0, *range(129)]] + 1e-3 * noise(5, 130, seed=1)
HARD = {
    "half the pairs, with one wild row": (on_a_graph(WILD, 0.5), "certified"),
    "most pairs, on smooth curves": (
        on_a_graph(noise(200, 70).cumsum(1).cumsum(1), 0.8),
        "certified",
    ),
    "five rows and a near copy": (on_a_graph(COPIED, 0.03), "certified"),
    "five rows and too many edges": (on_a_graph(noise(5, 130), 0.1), "no maximum"),
}


@pytest.mark.parametrize(("case", "kind"), HARD.values(), ids=HARD)
def test_a_hard_graph_ends_well(case, kind):
    end = judge(case)
    assert (end.kind, end.complaint) == (kind, "")


def test_the_judge_confirms_no_margin_that_is_larger():
    case, columns = on_a_graph(noise(5, 30), 0.1), list(range(30))
    least = np.linalg.eigvalsh(np.linalg.inv(case.fit().standardized_precision))[0]
    assert not case.has_margin_below(least / 2, columns)


def test_the_judge_confirms_no_collapse_that_the_bounds_forbid():
    x = noise(20, 1)
    rows = Rows(np.r_[x * [1, -1], [[np.nan, 1.0]]])
    error = cg.NoMLEError("No maximum.", [0, 1])
    assert GaussianCase(cg.GraphicalLasso(0), rows).has_no_maximum(error)
    assert not GaussianCase(cg.MTP2(), rows, upper=np.inf).has_no_maximum(error)


def test_mixing_saves_most_sweeps_on_spectra():
    peaks = np.exp(-50 * (np.linspace(0, 1, 120) - np.linspace(0, 1, 8)[:, None]) ** 2)
    rows = noise(200, 8) @ peaks + 30 * noise(200, 1, seed=1) + 0.1 * noise(200, 120, seed=2)
    assert on_a_graph(rows, 0.5).fit().solver_stats.iterations < 40
