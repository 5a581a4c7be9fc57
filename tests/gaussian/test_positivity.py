import numpy as np
import pytest

import cvxgrad as cg


def chain(p, r):
    return r ** np.abs(np.subtract.outer(range(p), range(p)))


def test_the_math_grades_fail_at_one_pair_which_chance_explains():
    marks = cg.datasets.math_grades()
    verdict = cg.check_mtp2(marks)
    assert not verdict
    (witness,) = verdict.violations
    assert witness.columns == ("mechanics", "analysis")
    assert witness.size == pytest.approx(0.0116 / np.sqrt(5.2446 * 9.8829), rel=0.01)
    assert "mtp2_test" in verdict.summary()
    fit = cg.MTP2().fit(marks)
    assert cg.check_mtp2(fit)
    test = cg.mtp2_test(marks, draws=99, rng=0)
    assert test.statistic == pytest.approx(fit.deviance, abs=1e-6)
    assert test.pvalue > 0.5


@pytest.mark.parametrize("r", [0.1, 0.9, 0.99999])
def test_rounding_in_a_zero_is_no_violation_but_a_small_true_one_is(r):
    units = 10.0 ** np.linspace(-6, 6, 30)
    assert cg.check_mtp2(cg.Covariance(chain(30, r) * np.outer(units, units)))
    K = np.linalg.inv(chain(30, r))
    K[0, 9] = K[9, 0] = 1e-7 * K[0, 0]
    assert [v.columns for v in cg.check_mtp2(cg.Covariance(np.linalg.inv(K))).violations] == [
        (0, 9)
    ]


def test_a_signed_check_gives_the_signs_or_an_odd_cycle():
    assert cg.check_mtp2(cg.Covariance(chain(4, -0.5)), signed=True).signs.tolist() == [
        1,
        -1,
        1,
        -1,
    ]
    K = np.eye(5) - 0.3 * (np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0))
    K[0, 1] = K[1, 0] = 0.3
    verdict = cg.check_mtp2(cg.Covariance(np.linalg.inv(K)), signed=True)
    assert verdict.signs is None
    assert sorted(verdict.violations[0].columns) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("ask", [cg.check_mtp2, cg.mtp2_test])
def test_a_singular_covariance_is_refused_with_the_reason(ask):
    rows = np.random.default_rng(0).normal(size=(20, 5))
    with pytest.raises(cg.InputError, match="4 rows are too few"):
        ask(rows[:4])
    with pytest.raises(cg.InputError, match="0, 1 and 5 are linearly dependent"):
        ask(np.c_[rows, rows[:, 0] - rows[:, 1]])
    with pytest.raises(cg.InputError, match="Covariance"):
        ask(chain(3, 0.5))


def test_the_statistic_of_two_independent_columns_is_half_a_chi_square():
    simulated = cg.mtp2_test(cg.Covariance(np.eye(2), n=5000), draws=600, rng=0).simulated
    assert np.mean(simulated < 1e-6) == pytest.approx(0.5, abs=0.06)
    assert np.mean(simulated > 2.706) == pytest.approx(0.05, abs=0.025)


def test_the_test_holds_its_level_where_most_constraints_are_tight():
    rng = np.random.default_rng(0)
    samples = rng.multivariate_normal(np.zeros(6), chain(6, 0.6), (200, 100))
    rejected = [cg.mtp2_test(rows, draws=4, rng=rng).pvalue <= 0.2 for rows in samples]
    assert 0.12 < np.mean(rejected) < 0.28


def test_a_reversed_column_is_rejected_unless_the_test_is_signed():
    rows = np.random.default_rng(0).multivariate_normal(np.zeros(4), chain(4, 0.6), 100)
    rows[:, 2] *= -1
    assert cg.mtp2_test(rows, draws=39, rng=0).pvalue == 1 / 40
    assert cg.mtp2_test(rows, signed=True, draws=39, rng=0).pvalue > 0.1
    with pytest.raises(cg.InputError, match="number of rows"):
        cg.mtp2_test(cg.Covariance(np.eye(3)))


def test_rows_go_to_the_family_that_they_belong_to():
    rng = np.random.default_rng(0)
    items = rng.integers(2, size=(50, 3))
    assert "table" in cg.check_mtp2(items).subject
    assert "table" in cg.check_mtp2(np.where(items, "y", "n")).subject
    assert cg.check_mtp2(cg.datasets.eph_gestosis().to_frame())
    assert "covariance" in cg.check_mtp2(items + rng.normal(size=(50, 3))).subject
    assert cg.mtp2_test(cg.datasets.eph_gestosis(), draws=3, rng=0).pvalue == 1
