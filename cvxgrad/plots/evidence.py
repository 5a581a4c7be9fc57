"""Tests and checks: a statistic against its null law, and the inequalities that fail."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import chdtrc, chdtri

from cvxgrad.graphs.verdict import Verdict
from cvxgrad.inference.ratio_test import RatioTest
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, INK, ORANGE

MAX_ROWS = 20


def null_distribution(test: RatioTest, *, ax: Axes | None = None) -> Figure:
    """A likelihood-ratio statistic, against its law under the hypothesis."""
    canvas.require(test, RatioTest, "the result of a likelihood-ratio test")
    if test.simulated is None:
        df = max(test.df or 0, 1)
        edges = np.linspace(0, chdtri(df, 1e-3), 80)
        shares, label = -np.diff(chdtrc(df, edges)), f"under the hypothesis: χ² on {test.df} df"
    else:
        draws = test.simulated
        bins = int(np.clip(np.sqrt(len(draws)), 5, 40))
        counts, edges = np.histogram(draws.clip(0), bins, (0, max(draws.max(), 1.0)))
        shares, label = counts / len(draws), f"under the hypothesis: {len(draws):,} draws"
    ax = canvas.panel(ax, (5.8, 3.6))
    law = ax.stairs(shares / np.diff(edges), edges, fill=True, color=BLUE, alpha=0.5, label=label)
    line = ax.axvline(test.statistic, color=ORANGE, lw=2, label=f"observed: {test.statistic:.4g}")
    canvas.key(ax, [law, line], loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2)
    title = f"Test of {test.hypothesis}: p = {test.pvalue:.2g}"
    return canvas.dress(ax, "twice the log-likelihood ratio", "density", title)


def violations(verdict: Verdict, *, ax: Axes | None = None) -> Figure:
    """The worst violation of MTP2 for each set of columns that has one."""
    canvas.require(verdict, Verdict, "the result of check_mtp2")
    worst: dict[tuple[object, ...], float] = {}
    for violation in verdict.violations:
        worst.setdefault(violation.columns, violation.size)
    sizes = np.array(list(worst.values())[:MAX_ROWS])
    ax = canvas.named_rows(ax, [canvas.short(canvas.joined(c), 44) for c in worst][:MAX_ROWS])
    if verdict.ok:
        text = f"Inequalities checked: {verdict.checked:,}. None fails."
        ax.text(0.5, 0.5, text, ha="center", va="center", color=INK, transform=ax.transAxes)
        ax.set_axis_off()
    else:
        infinite = ~np.isfinite(sizes)
        longest = 1.2 * sizes[~infinite].max(initial=0.0) or 1.0
        bars = ax.barh(range(len(sizes)), np.where(infinite, longest, sizes), 0.65, color=ORANGE)
        ax.bar_label(bars, np.where(infinite, "∞", ""), padding=3)
    part = f" (the worst {MAX_ROWS})" * (len(worst) > MAX_ROWS)
    return canvas.dress(ax, f"size of the violation{part}", title=verdict.report().title)
