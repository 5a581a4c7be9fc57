"""The mixing weights and their check, and the Student tails."""

import numpy as np
import pytest
from scipy import stats

from cvxgrad.density.mixture.clusters import Clusters
from cvxgrad.density.mixture.forms import Blocks, Distances
from cvxgrad.density.mixture.stacking import Stack, check
from cvxgrad.density.mixture.tails import Tails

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
    df = np.array([[4.0], [9.5], [10], [33.3], [150], [1063]])
    t = np.append(np.linspace(-40, 40, 1001), np.geomspace(1e-9, 1e20, 99))
    tails, heights = Tails(df)(t / np.sqrt(df))
    assert tails == pytest.approx(stats.t.sf(np.abs(t), df), rel=1e-10, abs=1e-299)
    assert heights * stats.t.pdf(0, df) == pytest.approx(stats.t.pdf(t, df), rel=1e-10, abs=1e-299)


@pytest.mark.parametrize("given", [0, 1])
@pytest.mark.parametrize("thickness", [1, 1e-4])
def test_a_search_scores_rows_as_the_finished_mixture_does(given, thickness):
    """Thin clusters are beyond single precision."""
    labels = np.arange(300) % 2
    rows = np.random.default_rng(0).normal(size=(300, 3)) * [1, 1, thickness] + labels[:, None]
    blocks = Blocks(rows, np.ones(300), np.ones(300))
    clusters = Clusters.of(labels, rows, blocks.weights, given)
    for _ in range(8):
        clusters = clusters.with_fitted_prior().improved(blocks)
    expected = [clusters.with_tails(df).predictive(0.15).logpdf(rows) for df in (1000, 5)]
    assert clusters.scores([1000, 5], 0.15, blocks) == pytest.approx(np.array(expected), abs=1e-3)


def test_no_columns_have_no_distance_and_lapack_stays_silent(capfd):
    forms, log_dets = Distances.of(np.empty((2, 0)), np.empty((2, 0, 0)))
    assert not forms.any() and not log_dets.any()
    assert capfd.readouterr() == ("", "")
