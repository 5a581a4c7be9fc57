import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal, norm

import cvxgrad as cg
from cvxgrad.data import ranks
from cvxgrad.data.polychoric import mixed_correlations

RNG = np.random.default_rng(0)
LATENT = RNG.multivariate_normal(np.zeros(4), 0.6 + 0.4 * np.eye(4), 30_000)
CUT = np.c_[np.digitize(LATENT[:, 0], [-1, 0, 1]), LATENT[:, 1] > 1, LATENT[:, 2:]]
ORDERED = [True, True, False, False]


def of_counts(counts):
    cells = np.argwhere(np.asarray(counts) > 0)
    table = cg.Table(cells, weights=np.asarray(counts, dtype=float)[tuple(cells.T)])
    return mixed_correlations(table, [True, True])[0][0, 1]


@pytest.mark.parametrize(
    "counts",
    [
        [[30, 10, 2], [9, 25, 12], [0, 8, 31]],
        [[1, 0, 40], [3, 50, 2], [60, 4, 0]],
        [[9, 4], [4, 9]],
    ],
)
def test_a_polychoric_correlation_maximises_the_likelihood_of_its_table(counts):
    counts = np.array(counts)
    a, b = (np.r_[-9, norm.ppf(counts.sum(k).cumsum()[:-1] / counts.sum()), 9] for k in (1, 0))

    def loss(rho):
        below = multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(np.dstack(np.meshgrid(b, a)))
        return -(counts * np.log(np.diff(np.diff(below, axis=0)).clip(1e-300))).sum()

    best = minimize_scalar(loss, bounds=(-0.99, 0.99)).x
    assert of_counts(counts) == pytest.approx(best, abs=1e-4)


def test_an_empty_cell_gives_no_perfect_correlation_but_a_copy_does():
    assert of_counts([[50, 40], [0, 8]]) == pytest.approx(of_counts([[49.5, 40.5], [0.5, 7.5]]))
    assert -0.7 < of_counts([[128, 151, 1], [7, 0, 0]]) < -0.4
    assert of_counts([[5, 0, 0], [0, 7, 0], [0, 0, 9]]) == 1


def test_every_estimate_finds_the_latent_correlation_under_ties_and_gaps():
    gaps = np.where(RNG.random(CUT.shape) < 0.1, np.nan, CUT)
    inflated = np.c_[CUT[:, :2], CUT[:, 2].clip(0), np.exp(CUT[:, 3])]
    found = [mixed_correlations(cg.Table(gaps), ORDERED)[0]]
    found += [f(cg.Table(x)) for f in (ranks.kendall, ranks.spearman) for x in (gaps, inflated)]
    for R in found:
        assert pytest.approx(0.6 + 0.4 * np.eye(4), abs=0.02) == R


def test_a_weight_of_two_is_the_row_twice():
    rows, weights = CUT[:200], RNG.integers(1, 4, 200)
    weighted = mixed_correlations(cg.Table(rows, weights=weights.astype(float)), ORDERED)[0]
    repeated = mixed_correlations(cg.Table(rows.repeat(weights, axis=0)), ORDERED)[0]
    assert weighted == pytest.approx(repeated, abs=1e-9)


def test_pairwise_covariances_are_those_of_pandas():
    frame = pd.DataFrame(np.where(RNG.random((60, 4)) < 0.2, np.nan, LATENT[:60]))
    expected = frame.cov().to_numpy() / np.outer(frame.std(), frame.std())
    assert mixed_correlations(cg.Table(frame.to_numpy()), [False] * 4)[0] == pytest.approx(expected)


@pytest.mark.parametrize("ordered", [[True, True], [True, False], [False, False]])
def test_a_pair_that_nobody_answers_together_is_named(ordered):
    rows = np.where(np.arange(40)[:, None] % 2 == [0, 1], np.nan, CUT[:40, :1])
    R, (notice,) = mixed_correlations(cg.Table(rows, ("a", "b")), ordered)
    assert R.tolist() == [[1, 0], [0, 1]] and "'a' and 'b'" in notice


def test_real_questionnaires_give_the_values_of_lavaan(shared):
    traits, ability = (pd.read_csv(shared(f"{name}.csv")) for name in ("personality", "ability"))
    R = mixed_correlations(cg.Table(traits.to_numpy()), [True] * 32)[0]
    assert R[0, 1:4] == pytest.approx([-0.4512, 0.1989, -0.1756], abs=1e-4)
    R = mixed_correlations(cg.Table(ability.to_numpy()), [True] * 16)[0]
    assert R[0, 1:4] == pytest.approx([0.4508, 0.6142, 0.4623], abs=1e-4)
