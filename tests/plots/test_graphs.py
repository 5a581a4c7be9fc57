from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex

import cvxgrad as cg
from cvxgrad.plots.canvas import BLUE, ORANGE


def drawn_edges(ax):
    """{pair of names: (width, colour)}, read back from the picture."""
    names = {tuple(text.xy): text.get_text() for text in ax.texts}
    lines = ax.collections[0]
    strokes = zip(lines.get_segments(), lines.get_linewidths(), lines.get_colors(), strict=True)
    return {
        frozenset(names[tuple(end)] for end in ends): (width, to_hex(colour))
        for ends, width, colour in strokes
    }


def blocks(p, size, n=200):
    rng = np.random.default_rng(1)
    values = rng.standard_normal((n, p)) + 1.5 * rng.standard_normal((n, p // size)).repeat(size, 1)
    return cg.Table(values, tuple(f"variable_{j}" for j in range(p)))


def test_widths_follow_the_partial_correlations_and_colours_their_signs():
    fit = cg.GraphicalLasso(0.005).fit(cg.datasets.carcass())
    drawn = drawn_edges(fit.plot().axes[0])
    weights = {frozenset((a, b)): w for a, b, w in fit.graph.edges(data="weight")}
    assert sorted(drawn, key=drawn.get) == sorted(weights, key=lambda edge: abs(weights[edge]))
    assert {(weights[edge] > 0, drawn[edge][1]) for edge in drawn} == {
        (True, BLUE),
        (False, ORANGE),
    }


def test_signs_and_groups_can_be_told_apart_in_grey():
    fit = cg.GraphicalLasso(0.005).fit(cg.datasets.carcass())
    ax = fit.plot(groups={"fat": fit.names[::2], "meat": fit.names[1::2]}).axes[0]
    lines = ax.collections[0]
    colours = [to_hex(colour) for colour in lines.get_colors()]
    assert [dashes is not None for _, dashes in lines.get_linestyles()] == [
        c == ORANGE for c in colours
    ]
    opacity = lines.get_colors()[:, 3]
    assert (np.diff(opacity) >= 0).all() and opacity[0] < 0.5 * opacity[-1]
    fat, meat = ax.get_legend().legend_handles
    assert fat.get_marker() != meat.get_marker()
    assert len({fat.get_color(), meat.get_color(), BLUE, ORANGE}) == 4


def test_side_by_side_shares_positions_and_widths_whatever_the_column_order(rows):
    fits = {"one": cg.MTP2().fit(rows), "other": cg.MTP2().fit(rows.select(["c", "a", "b"]))}
    fits["shrunk"] = cg.MTP2(0.3).fit(rows)
    axes = cg.plots.side_by_side(fits).axes
    layout = cg.plots.layout(fits)
    for ax, label in zip(axes, fits, strict=True):
        assert ax.get_title().startswith(label)
        assert {text.get_text(): tuple(text.xy) for text in ax.texts} == layout
    one, other, shrunk = (drawn_edges(ax)[frozenset("ab")][0] for ax in axes)
    assert one == pytest.approx(other, rel=1e-4)
    assert shrunk < 0.9 * one


@pytest.mark.parametrize("p", [5, 20, 60])
def test_names_do_not_overlap_or_leave_the_figure(p):
    figure = cg.MTP2(0.2).fit(blocks(p, 5)).plot()
    figure.canvas.draw()
    boxes = [text.get_bbox_patch().get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) == p
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_long_names_stay_distinct():
    ends = ["tea", "coffee", "a long walk in the morning", "a long walk in the evening", "sleep"]
    ends += [f"a long walk {k} times every morning" for k in range(3)]
    table = cg.Table(blocks(8, 4).values, tuple(f"How much do you like {end}" for end in ends))
    labels = [text.get_text() for text in cg.MTP2().fit(table).plot().axes[0].texts]
    assert labels[:2] == ["…tea", "…coffee"]
    assert len(set(labels)) == 8
    assert max(map(len, labels)) <= 24


def test_a_large_graph_keeps_blocks_together_and_names_only_hubs():
    table = blocks(120, 20)
    fit = cg.ChowLiu().fit(table)
    xy = np.array(list(cg.plots.layout(fit).values()))
    apart, same = (
        np.linalg.norm(xy[:, None] - xy, axis=2),
        np.kron(np.eye(6), np.ones((20, 20))) > 0,
    )
    assert apart[same].mean() < 0.5 * apart[~same].mean()
    assert 5 <= len(fit.plot(groups=np.arange(120) // 20).axes[0].texts) <= 40
    assert [t.get_text() for t in fit.plot(labels=["variable_7"]).axes[0].texts] == ["variable_7"]


@pytest.mark.parametrize("p", [1, 2, 3, 70])
def test_a_graph_with_no_edges(p):
    fit = cg.MTP2().fit(cg.Covariance(np.eye(p), n=100))
    for figure in (fit.plot(), fit.plot(kind="certificate")):
        figure.canvas.draw()
    assert len(set(cg.plots.layout(fit).values())) == p


def test_a_dag_has_its_arrows(rows):
    ax = cg.DAG([("a", "b"), ("a", "c")]).fit(rows).plot().axes[0]
    names = {tuple(text.xy): text.get_text() for text in ax.texts if text.get_text()}
    arrows = [(names[tuple(t.xyann)], names[tuple(t.xy)]) for t in ax.texts if t.arrow_patch]
    assert sorted(arrows) == [("a", "b"), ("a", "c")]


def test_it_draws_into_given_axes_at_given_positions(carcass):
    figure = plt.figure()
    ax = figure.subfigures(1, 2)[1].subplots()
    positions = {name: (j, j * j) for j, name in enumerate(carcass.names)}
    assert carcass.plot(ax=ax, positions=positions) is figure
    assert {text.get_text(): tuple(text.xy) for text in ax.texts} == positions
    assert len(plt.get_fignums()) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positions": {"Fat11": (0, 0)}}, "nothing for 'Meat11'"),
        ({"positions": [1, 2, 3, 4, 5, 6]}, "pair of numbers"),
        ({"groups": ["x"]}, "each of the 6"),
        ({"labels": ["fat11"]}, "no column 'fat11'"),
        ({"ax": "left"}, "axes"),
    ],
)
def test_bad_options_are_named(carcass, options, message):
    with pytest.raises(cg.InputError, match=message):
        carcass.plot(**options)
