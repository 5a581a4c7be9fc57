"""Fits at the edge of double precision, checked in extended precision by the stress run's judge."""

from fractions import Fraction

import numpy as np
import pytest

import cvxgrad as cg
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


def test_three_rows_are_fitted_unless_two_columns_agree_to_seven_digits():
    for seed in range(40):
        rows = noise(3, 50, seed)
        end = judge(GaussianCase(cg.MTP2(), Rows(rows), upper=np.inf))
        close = 1 - np.triu(np.corrcoef(rows.T), 1).max() < 1e-7
        assert end.kind == "certified" or (close and end.kind == "beyond doubles")


@pytest.mark.parametrize("size", [1e6, 1e8, 1e10])
def test_the_check_covers_the_rounding_of_its_own_inverse(size):
    K = size * np.array([[1.0, -1.0], [-1.0, 1.0]]) + np.diag([0.3, 0.7])
    a, b, _, c = map(Fraction, K.ravel())
    exact = (np.array([[c, -b], [-b, a]]) / (a * c - b * b)).astype(float)
    np.testing.assert_allclose(fine_inverse(K).astype(float), exact, atol=1e-8)
    computed = cg.Covariance(np.linalg.inv(K))  # K fits this, but for rounding.
    found = cg.GraphicalLasso(0).certify(computed, precision=K)
    assert found.conditions[2].residual >= np.abs(exact - computed.matrix).max()
    assert found.ok == (size <= 1e8)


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
PEAKS = np.exp(-50 * (np.linspace(0, 1, 120) - np.linspace(0, 1, 8)[:, None]) ** 2)
SPECTRA = noise(200, 8) @ PEAKS + 30 * noise(200, 1, seed=1) + 0.1 * noise(200, 120, seed=2)
HARD = {
    "half the pairs, on spectra": (on_a_graph(SPECTRA, 0.5), "certified"),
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
