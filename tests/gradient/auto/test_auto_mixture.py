"""The mixing weights and their check, and the Student tails."""

import numpy as np
import pytest
from scipy import stats

from cvxgrad.gradient.auto.mixture.rosenblatt import student_tail
from cvxgrad.gradient.auto.mixture.stacking import Stack, check

# Two candidates that share no row: the best weights are the shares of the rows, 3/4 and 1/4.
LOGS = np.where(np.arange(400) < 300, [[0.0], [-np.inf]], [[-np.inf], [0.0]])
EVEN = np.full(400, 1 / 400)


def test_the_weights_are_the_known_ones_and_a_useless_candidate_goes():
    table = np.vstack([np.maximum(LOGS, -500), np.full(400, -3.0)])[:, None]
    stack = Stack.of(np.array([1, 2, 3]), table, np.ones(400))
    assert stack.sizes.tolist() == [1, 2] and stack.proof.certificate.ok
    assert stack.shares == pytest.approx([0.75, 0.25])


def test_the_check_rejects_other_weights_and_bounds_their_loss():
    best, wrong = (check(LOGS, EVEN, np.array(shares)) for shares in ([0.75, 0.25], [0.7, 0.3]))
    assert best.ok and not wrong.ok
    assert wrong.primal < best.primal < wrong.dual
    assert not check(LOGS, EVEN, np.array([1.5, 0.5])).ok


def test_student_tails_agree_with_scipy():
    df = np.array([[4.0], [9.5], [10], [33.3], [1000]])
    t = np.tile(np.linspace(-50, 50, 1001), (5, 1))
    assert student_tail(df, t) == pytest.approx(stats.t.sf(np.abs(t), df), abs=1e-9)
