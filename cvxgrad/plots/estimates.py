"""Estimates with their intervals, fits by their scores, and a fitted table."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cvxgrad.discrete.table.fit import TableFit
from cvxgrad.errors import InputError
from cvxgrad.gradient.inference.uncertainty import Uncertainty
from cvxgrad.inference.comparison import HEADINGS, Comparison
from cvxgrad.inference.resampling import Bootstrap
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, GREY, INK
from cvxgrad.plots.densities import scatter_rows

MAX_ROWS = 32


def intervals(result: Uncertainty | Bootstrap, *, ax: Axes | None = None) -> Figure:
    """Estimates and their 95% intervals. Of more than 32, those most standard errors from 0."""
    canvas.require(result, Uncertainty | Bootstrap, "fit.uncertainty() or a bootstrap")
    columns = result.to_dict()
    if "estimate" not in columns:
        raise InputError("This bootstrap is of a graph: draw it with cg.plots.graph.")
    estimate, error, lower, upper = (
        np.asarray(columns[name], dtype=float)
        for name in ("estimate", "standard_error", "lower_95", "upper_95")
    )
    clarity = np.divide(np.abs(estimate), error, out=np.zeros_like(error), where=error > 0)
    shown = np.sort(np.argsort(-clarity, kind="stable")[:MAX_ROWS])
    parts = [columns[name] for name in ("parameter", "entry") if name in columns]
    labels = [canvas.short(" ".join(str(part[k]) for part in parts), 44) for k in shown]
    ax = canvas.rows_panel(ax, len(shown))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(range(len(shown)), lower[shown], upper[shown], color=BLUE, linewidth=2)
    ax.plot(estimate[shown], range(len(shown)), "o", color=BLUE, markersize=5)
    canvas.name_rows(ax, labels)
    part = f": the clearest {len(shown)} of {len(error):,}" * (len(shown) < len(error))
    canvas.dress(ax, "estimate", title=f"95% intervals{part}")
    return canvas.figure_of(ax)


def criteria(result: Comparison, *, by: str | None = None, ax: Axes | None = None) -> Figure:
    """How far each fit is behind the best, `by` "aic", "bic" or "held_out".

    The default is the held-out score, with its paired standard errors, or else BIC.
    """
    canvas.require(result, Comparison, "the result of compare")
    by = by or ("held_out" if result[0].held_out is not None else "bic")
    best = getattr(result[result.winner(by)], by)
    scores = [getattr(entry, by) for entry in result.entries]
    behind = [abs(score - best) if np.isfinite(score) else np.nan for score in scores]
    errors = [(entry.held_out_error or 0) * (by == "held_out") for entry in result.entries]
    ax = canvas.rows_panel(ax, len(result))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.errorbar(behind, range(len(result)), xerr=errors, fmt="o", color=BLUE)
    for k in np.flatnonzero(np.isnan(behind)).tolist():
        ax.text(1, k, "∞", ha="right", va="center", transform=ax.get_yaxis_transform())
    canvas.name_rows(ax, [canvas.short(entry.model, 40) for entry in result.entries])
    measure = "mean held-out log-density" if by == "held_out" else HEADINGS[by]
    canvas.dress(ax, f"behind the best, in {measure}", title="Comparison of fits")
    return canvas.figure_of(ax)


def table(fit: TableFit, *, ax: Axes | None = None) -> Figure:
    """Each cell's count in the sample and in the fit: by name, or for many cells as points."""
    canvas.require(fit, TableFit, "a fit of DiscreteMTP2")
    counts: Any = float(fit.nobs or 1) * np.column_stack(
        [np.exp(fit.log_probabilities), fit.shares]
    )
    title = f"MTP2 table: deviance {fit.deviance:.4g}"
    if len(counts) > MAX_ROWS:
        ax = canvas.panel(ax, (5.0, 4.8))
        ax.plot([0, counts.max()], [0, counts.max()], color=GREY, linewidth=1)
        scatter_rows(ax, counts, BLUE)
        ax.set_yscale("symlog", linthresh=1)
        canvas.dress(ax, "fitted count", "observed count", title)
    else:
        order = np.lexsort(fit.cells.T[::-1])
        counts, codes = counts[order], fit.cells[order]
        ax, rows = canvas.rows_panel(ax, len(counts) + 2), range(len(counts))
        (seen,) = ax.plot(counts[:, 1], rows, "o", color=INK, markersize=8, markerfacecolor="none")
        (fitted,) = ax.plot(counts[:, 0], rows, "o", color=BLUE, markersize=4.5)
        cells = [[item[k] for item, k in zip(fit.levels, cell, strict=True)] for cell in codes]
        canvas.name_rows(ax, [canvas.short(canvas.joined(cell), 44) for cell in cells])
        canvas.dress(ax, "count", canvas.short(canvas.joined(fit.names), 16 + 3 * len(rows)), title)
        entries: list[tuple[Artist, str]] = [(seen, "observed"), (fitted, "fitted")]
        canvas.key(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_xscale("symlog", linthresh=1)
    ax.autoscale_view()
    return canvas.figure_of(ax)
