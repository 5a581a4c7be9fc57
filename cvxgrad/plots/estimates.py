"""Estimates with their intervals, fits by their scores, and a fitted table."""

from operator import getitem
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cvxgrad.discrete.table.fit import TableFit
from cvxgrad.errors import InputError
from cvxgrad.fit import Fit
from cvxgrad.inference.comparison import HEADINGS, Comparison
from cvxgrad.inference.resampling import Bootstrap
from cvxgrad.inference.uncertainty import StandardErrors
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, GREY, INK, MAX_NAMED_ROWS
from cvxgrad.plots.densities import scatter_rows
from cvxgrad.util.arguments import require_count

# More entries than this are not drawn one by one.
MAX_ROWS = 32

MAX_PANELS = 6


def intervals(result: Any, *, top: int = 40, ax: Axes | None = None) -> Figure:
    """Estimates and their 95% intervals, from `fit.uncertainty()` or a bootstrap.

    It shows the `top` strongest edges, by weight; or the `top` parameters that lie most standard
    errors from 0. More than 60 are not named. Beside an edge is its share of a bootstrap's refits.
    """
    canvas.require(result, StandardErrors | Bootstrap, "fit.uncertainty() or a bootstrap")
    require_count("top", top)
    columns = result.to_dict()
    quantity = "estimate" if "estimate" in columns else getattr(result.fit, "strength_name", "")
    if quantity not in columns:
        raise InputError("This bootstrap kept no edge weights: draw it with cg.plots.graph.")
    estimate, lower, upper = (
        np.asarray(columns[name], dtype=float) for name in (quantity, "lower_95", "upper_95")
    )
    if "source" in columns:
        shown = np.lexsort([-np.abs(lower + upper), -np.abs(estimate)])[:top]
        shown = shown[np.argsort(-estimate[shown], kind="stable")]
        labels = [canvas.joined((columns["source"][k], columns["target"][k]), " – ") for k in shown]
        quantity, chosen = getattr(result.fit, "strength_name", quantity), "strongest"
    else:
        error = np.asarray(columns["standard_error"], dtype=float)
        clarity = np.divide(np.abs(estimate), error, out=np.zeros_like(error), where=error > 0)
        shown, chosen = np.sort(np.argsort(-clarity, kind="stable")[:top]), "clearest"
        parts = [columns[name] for name in ("parameter", "entry") if name in columns]
        labels = [canvas.short(" ".join(str(part[k]) for part in parts), 44) for k in shown]
    finite = np.concatenate([[0.0], estimate[shown], lower[shown], upper[shown]])
    finite = finite[np.isfinite(finite)]
    limits = finite.min() - 0.1 * np.ptp(finite), finite.max() + 0.1 * np.ptp(finite)
    rows, named = range(len(shown)), len(shown) <= MAX_NAMED_ROWS
    ax = canvas.named_rows(ax, labels)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(rows, *np.clip([lower[shown], upper[shown]], *limits), color=BLUE, lw=2, alpha=0.5)
    ax.margins(x=0 if np.isinf([lower[shown], upper[shown]]).any() else 0.05)  # Open ends run off.
    ax.plot(estimate[shown], rows, "o", color=BLUE, markersize=4.5 if named else 1.5)
    biased = getattr(result, "biased", False) or getattr(result, "penalized", False)
    part = f": the {chosen} {len(shown)} of {len(estimate):,}" * (len(shown) < len(estimate))
    title = ("95% ranges of variability" if biased else "95% intervals") + part
    if named and "frequency" in columns:
        shares = ax.secondary_yaxis("right", frame_on=False)
        shares.set_yticks(rows, [f"{columns['frequency'][k]:.0%}" for k in shown])
        shares.tick_params(length=0, labelsize=canvas.SMALL_SIZE)
        shares.set_ylabel("refits that have the edge", fontsize=canvas.LABEL_SIZE)
    return canvas.dress(ax, quantity.replace("_", " "), title=title)


def estimates(fit: Fit, *, axes: Any = None) -> Figure:
    """A panel for each of a fit's first 6 `params`: dots, a line if it is long, or an image."""
    canvas.require(fit, Fit, "a fit")
    params = {name: np.squeeze(value) for name, value in list(fit.params.items())[:MAX_PANELS]}
    found = canvas.panels(axes, len(params), (4.6, 3.4))
    for ax, (name, value) in zip(found, params.items(), strict=True):
        if value.ndim > 1:
            image = ax.imshow(value.reshape(len(value), -1), cmap="cividis", aspect="auto")
            ax.figure.colorbar(image, ax=ax)
        else:
            ax.plot(value.ravel(), "o" if value.size <= MAX_ROWS else "-", color=BLUE)
        ax.locator_params(axis="both" if value.ndim > 1 else "x", integer=True, min_n_ticks=1)
        canvas.dress(ax, "position", title=canvas.short(name))
    return canvas.figure_of(found[0])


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
    ax = canvas.named_rows(ax, [canvas.short(entry.model, 40) for entry in result.entries])
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.errorbar(behind, range(len(result)), xerr=errors, fmt="o", color=BLUE)
    for k in np.flatnonzero(np.isnan(behind)).tolist():
        ax.text(1, k, "∞", ha="right", va="center", transform=ax.get_yaxis_transform())
    measure = "mean held-out log-density" if by == "held_out" else HEADINGS[by]
    return canvas.dress(ax, f"behind the best, in {measure}", title="Comparison of fits")


def table(fit: TableFit, *, ax: Axes | None = None) -> Figure:
    """Each cell's count in the sample and in the fit: by name, or for many cells as points."""
    canvas.require(fit, TableFit, "a fit of DiscreteMTP2")
    rows = float(fit.nobs or 1)
    fitted, observed = rows * np.exp(fit.log_probabilities), rows * fit.shares
    if len(fitted) > MAX_ROWS:
        ax, most = canvas.panel(ax, (5.0, 4.8)), max(fitted.max(), observed.max())
        ax.plot([0, most], [0, most], color=GREY, linewidth=1)
        scatter_rows(ax, np.column_stack([fitted, observed]), BLUE)
        ax.set_yscale("symlog", linthresh=1)
        across, up = "fitted count", "observed count"
    else:
        order, places = np.lexsort(fit.cells.T[::-1]), range(len(fitted))
        labels = [canvas.joined(map(getitem, fit.levels, cell)) for cell in fit.cells[order]]
        ax = canvas.panel(ax, (6.6, canvas.height_of(len(labels) + 2)))
        canvas.named_rows(ax, [canvas.short(label, 44) for label in labels])
        dots = ax.plot(observed[order], places, "o", color=INK, ms=8, mfc="none", label="observed")
        dots += ax.plot(fitted[order], places, "o", color=BLUE, ms=4.5, label="fitted")
        canvas.key(ax, dots, loc="upper left", bbox_to_anchor=(1, 1))
        across, up = "count", canvas.short(canvas.joined(fit.names), 16 + 3 * len(places))
    ax.set_xscale("symlog", linthresh=1)
    ax.autoscale_view()
    return canvas.dress(ax, across, up, f"MTP2 table: deviance {fit.deviance:.4g}")
