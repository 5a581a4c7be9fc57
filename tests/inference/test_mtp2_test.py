import numpy as np
import pytest

import cvxgrad as cg

ROOT = np.linalg.cholesky(0.5 ** np.abs(np.subtract.outer(range(6), range(6)))).T


def rejected(tests):
    """At the 10% level, with the draws of all the tests pooled."""
    tests = list(tests)
    limit = np.quantile([test.simulated for test in tests], 0.9)
    return np.mean([test.statistic > limit + 1e-6 for test in tests])


def test_heavy_tails_do_not_reject_mtp2_unless_the_rows_are_hidden():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(70, 300, 6)) @ ROOT / np.sqrt(rng.chisquare(5, (70, 300, 1)))
    assert rejected(cg.mtp2_test(x, draws=2, rng=rng) for x in samples) < 0.2
    matrices = map(cg.Covariance.from_rows, samples)
    assert rejected(cg.mtp2_test(S, draws=2, rng=rng) for S in matrices) > 0.3


def test_with_few_rows_for_each_column_the_statistic_is_like_its_own_draws():
    """Pooled draws would hide a bias, as the tails move both from sample to sample."""
    rng = np.random.default_rng(0)
    root = np.linalg.cholesky(0.5 ** np.abs(np.subtract.outer(range(25), range(25)))).T
    samples = rng.normal(size=(200, 140, 25)) @ root / np.sqrt(rng.chisquare(5, (200, 140, 1)))
    assert np.mean([cg.mtp2_test(x, draws=4, rng=rng).pvalue <= 0.2 for x in samples]) < 0.3


def test_survey_weights_do_not_count_as_people():
    rng = np.random.default_rng(0)
    items, weights = rng.integers(2, size=(60, 300, 2)), rng.lognormal(6, 1, 300)
    assert 0.02 < rejected(cg.mtp2_test(x, weights=weights, draws=2, rng=rng) for x in items) < 0.2


@pytest.mark.parametrize(
    "options",
    [{"method": "polychoric"}, {"method": "kendall"}, {"weights": np.full(200, 10**6)}],
)
def test_a_negative_edge_is_found(options):
    rows = np.digitize(np.random.default_rng(0).normal(size=(200, 6)) @ ROOT, [-1, 0, 1])
    reversed_column = rows * [1, 1, -1, 1, 1, 1]
    assert cg.mtp2_test(reversed_column, draws=19, rng=0, **options).pvalue == 0.05
    if "method" in options:
        assert cg.mtp2_test(rows, draws=19, rng=0, **options).pvalue > 0.1
