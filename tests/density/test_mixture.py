"""The mixture's law and its sizes' shares, and the Student tails."""

import numpy as np
import pytest
from scipy import stats

from cvxgrad.density.mixture.rosenblatt import sweep
from cvxgrad.density.mixture.stacking import check, stacked
from cvxgrad.density.mixture.student import StudentMixture
from cvxgrad.density.mixture.tails import Tails


def test_the_shares_are_the_known_ones_and_a_useless_size_goes():
    """Of two candidates that share no row, the best weights are the shares of the rows."""
    logs = np.where(np.arange(400) < 300, [[0.0], [-500], [-3]], [[-500], [0.0], [-3]])
    shares, _, proof = stacked(logs, np.ones(400))
    assert shares == pytest.approx([0.75, 0.25, 0], abs=1e-12) and proof.certificate.ok


def test_the_check_rejects_other_shares_and_bounds_their_loss():
    logs = np.where(np.arange(400) < 300, [[0.0], [-np.inf]], [[-np.inf], [0.0]])
    even = np.full(400, 1 / 400)
    best, wrong = (check(logs, even, np.array(shares)) for shares in ([0.75, 0.25], [0.7, 0.3]))
    assert best.ok and not wrong.ok
    assert wrong.primal < best.primal < wrong.dual
    assert not check(logs, even, np.array([1.5, 0.5])).ok


def test_student_tails_agree_with_scipy():
    df = np.array([[4.0], [9.5], [10], [33.3], [150], [1063]])
    t = np.append(np.linspace(-40, 40, 1001), np.geomspace(1e-9, 1e20, 99))
    expected = stats.t.sf(np.abs(t), df)
    assert Tails(df)(t / np.sqrt(df)) == pytest.approx(expected, rel=1e-10, abs=1e-299)


@pytest.mark.parametrize("given", [0, 1])
def test_a_mixture_is_scipys_and_its_scores_invert(given):
    rng = np.random.default_rng(0)
    weights, centers, df = np.array([0.3, 0.7]), rng.normal(0, 9, (2, 3)), np.array([4.0, 200])
    roots, rows = rng.standard_normal((2, 3, 3)), rng.normal(0, 9, (50, 3))
    mixture = StudentMixture(weights, centers, roots @ roots.mT, df, given)

    def density(m):
        parts = zip(centers[:, :m], mixture.scales[:, :m, :m], df, strict=True)
        return weights @ [stats.multivariate_t(*part).pdf(rows[:, :m]) for part in parts]

    assert mixture.logpdf(rows) == pytest.approx(np.log(density(3) / (density(1) if given else 1)))
    assert sweep(mixture, sweep(mixture, rows), inverse=True) == pytest.approx(rows, abs=1e-7)
    far = np.array([[0, 37.1, 0], [0, -40, 36], [1, 1e6, -1e300]])
    assert np.isfinite(sweep(mixture, far, inverse=True)).all()
