"""The certificate, the gap and the penalty path."""

import numpy as np
import pytest

import cvxgrad as cg


def matrices(figure):
    return [ax.images[0].get_array().filled(0.0) for ax in figure.axes]


def test_the_certificate_shows_complementary_slackness(carcass):
    S = cg.datasets.carcass()
    figure = cg.plots.certificate(carcass)
    K, excess = matrices(figure)
    apart, units = ~np.eye(6, dtype=bool), np.outer(S.scale, S.scale)
    np.testing.assert_allclose(K[apart], (carcass.precision * units)[apart])
    np.testing.assert_allclose(excess, (carcass.covariance - S.matrix) / units, atol=1e-7)
    assert ((K < 0) ^ (excess > 0))[apart].all()
    assert "no cell is coloured in both" in figure.get_suptitle()


def test_the_certificate_does_not_depend_on_the_models_scale(carcass):
    raw = cg.MTP2(standardize=False).fit(cg.datasets.carcass())
    pictures = [matrices(cg.plots.certificate(fit)) for fit in (raw, carcass)]
    np.testing.assert_allclose(*pictures, atol=1e-5)


def test_under_a_penalty_the_edges_are_marked_at_the_bound():
    figure = cg.plots.certificate(cg.GraphicalLasso(0.1).fit(cg.datasets.carcass()))
    K, excess = matrices(figure)
    np.testing.assert_allclose(np.abs(excess[K != 0]), 0.1, atol=1e-6)
    dots = np.floor(figure.axes[1].collections[-1].get_offsets()).astype(int)
    assert dots.tolist() == np.argwhere(K != 0).tolist()
    assert "no cell" not in figure.get_suptitle()


def test_a_wrong_answer_is_not_drawn_as_a_pass():
    S = cg.datasets.carcass()
    with pytest.raises(cg.NotCertifiedError) as caught:
        cg.MTP2().fit(S, solver_options={"max_iter": 1})
    assert "FAILED" in cg.plots.certificate(caught.value.fit).get_suptitle()
    for precision in (np.linalg.inv(S.matrix), -np.eye(6)):
        figure = cg.MTP2().certify(S, precision=precision).plot()
        figure.canvas.draw()
        assert "FAILED" in figure.axes[0].get_title()


def test_the_gap_is_the_dual_bound_less_each_objective(carcass):
    polished = cg.MTP2().fit(cg.datasets.carcass(), solver="SCS")
    native, scs, *_ = cg.plots.gap([carcass, polished]).axes[0].lines
    expected = carcass.certificate.dual - np.array(carcass.solver_stats.values)
    np.testing.assert_allclose(native.get_ydata(), expected, atol=1e-9)
    stats = polished.solver_stats
    assert scs.get_xydata()[0].tolist() == [stats.iterations, stats.gap_before_polish]
    assert scs.get_ydata()[-1] < 1e-7


def test_the_gap_of_em_closes_step_by_step(rows):
    values = np.where(np.eye(3)[np.arange(300) % 3] * (np.arange(300) % 2)[:, None], np.nan, rows)
    gaps = cg.plots.gap(cg.MTP2().fit(values, missing="em")).axes[0].lines[0].get_ydata()
    assert gaps[0] > 1e-5 > gaps[-2]


@pytest.mark.parametrize("alphas", [8, [0.5, 0.1, 0], [0], [2.0]])
def test_the_path_shows_the_strongest_edge_and_the_choice(alphas):
    path = cg.penalty_path(cg.GraphicalLasso(), cg.datasets.math_grades(), alphas)
    figure = path.plot()
    figure.canvas.draw()
    left, right, _ = figure.axes
    assert right.lines[0].get_xdata()[0] == path.alpha
    np.testing.assert_allclose(right.lines[1].get_ydata(), path.scores)
    if path.edge_counts.any():
        assert left.get_legend().get_texts()[0].get_text() == "algebra – analysis"
        strongest = [fit.partial_correlations[2, 3] for fit in path.fits]
        np.testing.assert_allclose(left.lines[2].get_ydata(), strongest, atol=1e-12)
