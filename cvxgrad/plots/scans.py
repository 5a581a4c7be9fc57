"""The scan for three-way interactions, and one triplet of it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.special import betaincinv

from cvxgrad.gradient.scan.result import LEVEL, Scan, Triplet
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, GREY, ORANGE, PALE
from cvxgrad.plots.densities import scatter_rows
from cvxgrad.plots.law import MAX_ROWS
from cvxgrad.util.arguments import require_count

# The smallest p-values are all drawn. The others lie on a line, and are thinned.
MAX_POINTS = 2000


def scan(result: Scan, *, top: int = 15, axes: Any = None) -> Figure:
    """The `top` triplets by ΔAIC, beside all the p-values against what chance would give.

    Orange marks the triplets that are significant at 5% after Holm's adjustment.
    """
    canvas.require(result, Scan, "the result of scan_three_way")
    require_count("top", top)
    best = result[:top]
    left, right = canvas.panels(axes, 2, (5.6, max(3.6, 1.5 + 0.24 * len(best))))
    colours = [ORANGE if row.adjusted_pvalue <= LEVEL else BLUE for row in best]
    left.barh(range(len(best)), [row.delta_aic for row in best], 0.65, color=colours)
    left.axvline(0, color=GREY, linewidth=0.8)
    canvas.named_rows(left, [canvas.joined(row.columns) for row in best])
    title = f"Lowest {len(best)} of {canvas.counted(len(result), 'triplet')}"
    _pvalues(right, result)
    return canvas.dress(left, "ΔAIC against the normal model", title=title)


def triplet(row: Triplet, *, ax: Axes | None = None) -> Figure:
    """The last two columns, where the first is above and below its mean, with regression lines.

    A three-way interaction shows as two different slopes.
    """
    canvas.require(row, Triplet, "a row of a scan")
    values = row.data.thinned(MAX_ROWS).values
    first, second, third = map(canvas.column_label, row.columns)
    above = values[:, 0] > row.data.mean[0]
    ax = canvas.panel(ax, (5.2, 4.8))
    dots = []
    halves = [(above, ORANGE, "above", row.correlation_above)]
    halves += [(~above, BLUE, "below", row.correlation_below)]
    for half, colour, where, r in halves:
        points = values[half, 1:]
        dots.append(scatter_rows(ax, points, colour, f"{first} {where} its mean: r = {r:.2f}"))
        if len(points) > 1 and np.ptp(points[:, 0]) > 0:
            line = np.polynomial.Polynomial.fit(points[:, 0], points[:, 1], 1)
            ax.plot(*line.linspace(2), color=colour, linewidth=2, zorder=4)
    canvas.key(ax, dots, loc="upper center", bbox_to_anchor=(0.5, -0.13))
    title = f"θ = {row.theta:.3f}, adjusted p = {row.adjusted_pvalue:.2g}"
    return canvas.dress(ax, second, third, title)


def _pvalues(ax: Axes, result: Scan) -> None:
    count = len(result)
    ranks = np.unique(np.geomspace(1, count, MAX_POINTS).round().astype(int))
    rows = np.argsort(result.figures["pvalue"], kind="stable")[ranks - 1]
    observed = -np.log10(result.figures["pvalue"][rows].clip(np.finfo(float).tiny))
    expected = -np.log10(ranks / (count + 1))
    # The k-th smallest of n independent uniforms is Beta(k, n + 1 − k).
    low, high = -np.log10(betaincinv(ranks, count + 1 - ranks, [[0.975], [0.025]]))
    label = "95% of independent null tests"
    band = ax.fill_between(expected, low, high, color=PALE, linewidth=0, label=label)
    ax.plot([0, expected[0]], [0, expected[0]], color=GREY, linewidth=1)
    clear = result.figures["adjusted_pvalue"][rows] <= LEVEL
    ax.scatter(expected, observed, 14, np.where(clear, ORANGE, BLUE), linewidths=0, zorder=3)
    title = f"{len(result.significant()):,} significant at {LEVEL:.0%}, allowing for {count:,}"
    canvas.dress(ax, "expected −log₁₀ p", "observed −log₁₀ p", title)
    colours = Patch(color=ORANGE, label="significant"), Patch(color=BLUE, label="not significant")
    canvas.key(ax, [*colours, band], loc="upper left")
