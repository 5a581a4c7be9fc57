from itertools import permutations

import numpy as np
import pytest
from scipy.stats import kstest

import cvxgrad as cg

ROWS = np.random.default_rng(0).standard_normal((200, 2)) @ [[2, 1], [0, 30]] + [5, -100]


def test_outlier_scores_of_the_normal_model_are_mahalanobis_distances():
    fit, centred = cg.GModel(cg.Quadratic()).fit(ROWS), ROWS - ROWS.mean(axis=0)
    squares = np.vecdot(centred @ np.linalg.inv(np.cov(ROWS.T, bias=True)), centred)
    np.testing.assert_allclose(fit.outlier_scores(ROWS), np.sqrt(squares))
    assert 1e100 < fit.outlier_scores([1e200, 0])[0] < np.inf


@pytest.mark.parametrize(
    "reference", [cg.Normal(), cg.Logistic(), cg.Hyperbolic(), cg.StudentT()], ids=str
)
def test_ranks_are_uniform_and_contours_have_their_level(reference):
    model = cg.GModel(cg.Quadratic() + cg.Radial(1, centers=[1, 0]), reference)
    law = model.distribution(quadratic=[[1, 0.3], [0.3, 0.5]], radial=2)
    rows = law.sample(3000, rng=0)
    assert kstest(law.ranks(rows), "uniform").pvalue > 0.01
    assert kstest(law.ranks(1.2 * rows), "uniform").pvalue < 1e-6
    curve = law.contour(0.8)
    np.testing.assert_allclose(law.ranks(curve), 0.8, atol=1e-6)
    np.testing.assert_allclose(curve[0], curve[-1], atol=1e-9)


def test_a_contour_in_one_column_is_the_central_interval():
    law = cg.GModel(cg.Quadratic()).distribution(quadratic=[[0.5]])
    np.testing.assert_allclose(law.contour(0.95).ravel(), [-3.919928, 3.919928])
    with pytest.raises(cg.InputError, match="between 0 and 1"):
        law.contour(95)


def test_the_pairing_is_the_best_of_all():
    a, b = ROWS[:6], ROWS[6:12]
    least = min(
        np.sum(((a - order) / b.std(axis=0)) ** 2) for order in map(np.array, permutations(b))
    )
    assert cg.quantile_quantile(a, b).distance == pytest.approx(np.sqrt(least / 6))


def test_in_one_column_the_pairing_sorts():
    pairs = cg.quantile_quantile(ROWS[:, 0])
    assert np.array_equal(pairs.observed.argsort(axis=0), pairs.expected.argsort(axis=0))
    assert len(pairs.to_frame()) == len(ROWS)


def test_the_plot_tells_a_right_model_from_a_wrong_one():
    law = cg.GModel(cg.Quadratic() + cg.Radial(0.1)).distribution(quadratic=np.eye(2), radial=15)
    rows = law.sample(300, rng=0)
    right, wrong = law.qq(rows), cg.quantile_quantile(rows, cg.GModel(cg.Quadratic()).fit(rows))
    assert right.distance < 0.7 * wrong.distance
    assert "300 rows" in str(right)
