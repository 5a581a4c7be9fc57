"""The pictures of a network study: centralities, their stability, and their differences."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cvxgrad.data.names import positions
from cvxgrad.graphs.centrality import BRIDGES, MEASURES, Centrality
from cvxgrad.graphs.edges import GraphFit
from cvxgrad.graphs.stability import Stability
from cvxgrad.inference.differences import Differences
from cvxgrad.inference.resampling import Bootstrap
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import GREY, INK, MARKERS, MAX_NAMED_ROWS, PALE, PLAIN, SERIES


def centrality(result: Any, *, measures: Any = None, axes: Any = None) -> Figure:
    """A panel for each of `measures`, and a row for each of the 60 columns highest in the first.

    `result` is a graph fit, its `centrality()`, or a bootstrap, which adds 95% ranges. Several
    of them, as in a comparison of groups, get a marker each. By default the measures are strength,
    expected influence, closeness and betweenness, and with groups, bridge strength.
    """
    labels, results = zip(*canvas.labelled(result), strict=True)
    tables = [_centrality_of(each) for each in results]
    if measures is None:
        measures = MEASURES if tables[0].groups is None else (*MEASURES, BRIDGES[0])
    measures = [measures] if isinstance(measures, str) else list(measures)
    values = [{name: table[name] for name in measures} for table in tables]
    highest = np.argsort(-values[0][measures[0]], kind="stable")[:MAX_NAMED_ROWS]
    names = [tables[0].names[j] for j in highest]
    size = (1.45 + 1.2 / len(measures), canvas.height_of(len(names)))
    found = canvas.panels(axes, len(measures), size, across=len(measures))
    for k, (each, table, value) in enumerate(zip(results, tables, values, strict=True)):
        order, colour = positions(table.names, names), SERIES[k % len(SERIES)]
        marker, label = MARKERS[k % len(MARKERS)], labels[k] or f"fit {k + 1}"
        rows = np.arange(len(names)) + 0.4 * (k - (len(results) - 1) / 2) / len(results)
        ranges = each.intervals() if isinstance(each, Bootstrap) else {}
        for ax, name in zip(found, measures, strict=True):
            if name in ranges:
                ax.hlines(rows, *np.array(ranges[name])[:, order], color=colour, alpha=0.45)
            ax.plot(value[name][order], rows, marker, color=colour, markersize=4, label=label)
    for ax, name in zip(found, measures, strict=True):
        canvas.named_rows(ax, canvas.shortened(names, 24))
        figure = canvas.dress(ax, name.replace("_", " "))
        ax.tick_params(labelleft=ax is found[0])
        ax.locator_params(axis="x", nbins=3)
    if len(results) > 1:
        dots, across = found[0].lines[-len(results) :], 1 + len(results) // 3
        canvas.key(found[0], dots, loc="lower left", bbox_to_anchor=(0, 1), ncols=across)
    if axes is None:
        part = f": the highest {len(names)}" * (len(names) < len(tables[0].names))
        title = "Centrality" + ", with 95% bootstrap ranges" * bool(ranges) + part
        figure.suptitle(title, fontsize=canvas.TITLE_SIZE, color=INK)
    return figure


def _centrality_of(result: Any) -> Centrality:
    result = result.fit if isinstance(result, Bootstrap) else result
    canvas.require(result, Centrality | GraphFit, "a graph fit, its centrality or its bootstrap")
    return result if isinstance(result, Centrality) else result.centrality()


def stability(result: Stability, *, ax: Axes | None = None) -> Figure:
    """Each measure's mean correlation with the full fit's, and its 95% range, by rows dropped."""
    canvas.require(result, Stability, "the result of stability")
    ax, lines = canvas.panel(ax, (6.6, 4.2)), []
    styles = zip(result.correlations.items(), SERIES, MARKERS, strict=False)
    for (name, values), colour, marker in styles:
        lower, upper = np.quantile(values, [0.025, 0.975], axis=1)
        ax.fill_between(result.dropped, lower, upper, color=colour, alpha=0.1, linewidth=0)
        label = f"{name.replace('_', ' ')}: {result.coefficients[name]:.2f}"
        lines += ax.plot(result.dropped, values.mean(1), c=colour, marker=marker, ms=5, label=label)
    ax.axhline(result.threshold, color=GREY, linestyle="--", linewidth=1)
    ax.set_ylim(min(0.0, ax.get_ylim()[0]), 1.02)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    canvas.key(ax, lines, loc="lower left", title="coefficient", alignment="left")
    return canvas.dress(ax, "rows dropped", "correlation with the full fit", "Stability")


def differences(result: Differences, *, ax: Axes | None = None) -> Figure:
    """Which of the 60 largest edges or centralities differ in the bootstrap: dark where two do."""
    canvas.require(result, Differences, "the differences of a bootstrap")
    labels = result.labels[:MAX_NAMED_ROWS]
    names = [canvas.joined(x, " – ") if isinstance(x, tuple) else canvas.short(x) for x in labels]
    count = len(names)
    ax = canvas.panel(ax, (2.6 + 0.12 * count, 2.8 + 0.12 * count))
    cells = np.ma.masked_array(result.differs[:count, :count] * 1.0, np.eye(count, dtype=bool))
    ax.pcolormesh(cells, cmap=ListedColormap([PALE, INK]), vmin=0, vmax=1, ec="white", lw=0.5)
    ax.set_xticks(np.arange(count) + 0.5, names, rotation=90, fontsize=7, **PLAIN)
    ax.set_yticks(np.arange(count) + 0.5, names, fontsize=7, **PLAIN)
    ax.set(aspect="equal", ylim=(max(count, 1), 0), frame_on=False)
    ax.tick_params(length=0)
    part = f" (the largest {count})" * (count < len(result.labels))
    reading = f"Dark where the {100 * result.level:g}% range leaves out zero"
    canvas.entitle(ax, f"Differences in {result.quantity.replace('_', ' ')}{part}", reading)
    return canvas.figure_of(ax)
