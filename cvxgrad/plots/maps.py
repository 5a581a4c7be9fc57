"""The map onto the reference: the grid that it warps, and the quantile-quantile plot."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from cvxgrad.data.names import positions
from cvxgrad.data.table import Table
from cvxgrad.errors import InputError
from cvxgrad.gradient.diagnostics import Diagnostics
from cvxgrad.gradient.quantiles import QuantileQuantile, quantile_quantile
from cvxgrad.gradient.regression.fit import RegressionFit
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, GREY, ORANGE
from cvxgrad.plots.densities import scatter_rows
from cvxgrad.plots.law import Law
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_choice

# The reference's grid fills a disc of this many normal deviations, which holds 99% of the mass.
REACH = 3.035

LINES, POINTS = 19, 121

MAX_PANELS = 12


def warp(
    fit: Any,
    data: Any = None,
    *,
    columns: Any = None,
    direction: str = "inverse",
    ax: Axes | None = None,
) -> Figure:
    """A square grid, warped by a fit's map. For one column, the map itself.

    Args:
        fit: a g-model, a chain or an automatic density, or a distribution of one.
        data: the rows to show. A g-model's fit has its own.
        columns: one or two names. By default the first two; the others stay at the centre.
        direction: "inverse" carries a grid of the reference to the data's units, where its cells
            are small if the map packs mass. "forward" carries a grid on the data to the reference.
    """
    canvas.require(fit, Diagnostics, "a fit with a gradient map")
    require_choice("direction", direction, ("inverse", "forward"))
    law, chosen = Law.of(fit, data, columns, 2)
    if len(law.source.variables) < len(law.names):
        raise InputError("This map depends on covariates. Draw fit.given(covariates) instead.")
    if len(chosen) > 2:
        raise InputError(f"warp draws one or two columns, not {len(chosen)}.")
    ax, labels = canvas.panel(ax, (5.2, 4.8)), [law.label(j) for j in chosen]
    rest = ", other columns at the centre" * (len(law.names) > len(chosen))
    if len(chosen) == 1:
        x = _pulled(law.source, chosen, np.linspace(-3, 3, POINTS)[:, None])
        ax.plot(x[:, chosen], law.source.transform(x)[:, chosen], color=BLUE, linewidth=1.8)
        return canvas.dress(ax, labels[0], "reference", f"The map {law.note}".strip() + rest)
    forward = direction == "forward"
    mapped = _pushed if forward else _pulled
    lines = mapped(law.source, chosen, _grid(disc=not forward))[:, chosen]
    for family, colour in zip(lines.reshape(2, LINES, POINTS, 2), (BLUE, ORANGE), strict=True):
        widths = np.where(np.arange(LINES) == LINES // 2, 1.6, 0.7)
        ax.add_collection(LineCollection(list(family), colors=colour, linewidths=widths, alpha=0.7))
    if not forward:
        turn = np.linspace(0, 2 * np.pi, 4 * POINTS)
        rim = _pulled(law.source, chosen, REACH * np.column_stack([np.cos(turn), np.sin(turn)]))
        ax.plot(*rim[:, chosen].T, color=GREY, linewidth=0.7)
    if law.rows is not None:
        rows = law.source.transform(law.rows) if forward else law.rows.values
        scatter_rows(ax, rows[:, chosen])
    ax.autoscale_view()
    title = "A grid on the data, mapped" if forward else "The reference's grid, pulled back"
    across, up = (f"reference for {label}" if forward else label for label in labels)
    return canvas.dress(ax, across, up, f"{title} {law.note}".strip() + rest)


def qq(fit: Any, data: Any = None, *, columns: Any = None) -> Figure:
    """The quantile-quantile plot by optimal assignment: near the diagonal if the model suits.

    `fit` is a continuous fit, or the result of `fit.qq` or `quantile_quantile`. There is a panel
    for each of `columns`: by default all, or of more than 12, those that fit worst.
    """
    paired = fit if isinstance(fit, QuantileQuantile) else _paired(fit, data)
    if columns is None:
        misfit = np.square(paired.gaps).mean(axis=0)
        chosen = sorted(np.argsort(-misfit, kind="stable")[:MAX_PANELS].tolist())
    elif not (chosen := positions(paired.names, columns)):
        raise InputError("columns must name at least one column.")
    side = 4.2 if len(chosen) == 1 else 2.8
    found = canvas.panels(None, len(chosen), (side, side), across=4)
    for ax, j in zip(found, chosen, strict=True):
        points = np.column_stack([paired.expected[:, j], paired.observed[:, j]])
        ax.plot(*[np.sort(points[:, 0])[[0, -1]]] * 2, color=GREY, linewidth=1)
        scatter_rows(ax, points, BLUE)
        figure = canvas.dress(ax, title=canvas.column_label(paired.names[j]))
    is_part = columns is None and len(paired.names) > len(chosen)
    part = f": the worst {len(chosen)} of {len(paired.names)} columns" * is_part
    figure.suptitle(f"Against {paired.against}{part}", fontsize=canvas.TITLE_SIZE, **canvas.PLAIN)
    figure.supxlabel("expected", fontsize=canvas.LABEL_SIZE)
    figure.supylabel("observed", fontsize=canvas.LABEL_SIZE)
    return figure


def _paired(fit: Any, data: Any) -> QuantileQuantile:
    if data is None and isinstance(fit, RegressionFit):
        fit = fit.on_features
    law, _ = Law.of(fit, data, None, len(getattr(fit, "names", ())))
    if law.rows is None:
        raise InputError("This fit does not hold its rows. Pass them, as data=.")
    if isinstance(fit, Diagnostics):
        return fit.qq(law.rows)
    draws = Table(law.source.sample(len(law.rows), rng=0), law.names)
    return replace(quantile_quantile(law.rows, draws), against="draws from the fit")


def _grid(disc: bool) -> Array:
    """The points (2 LINES POINTS, 2) of the upright lines, and then of the level ones."""
    across = np.linspace(-1, 1, LINES + 2)[1:-1] if disc else np.linspace(-1, 1, LINES)
    along = np.outer(np.sqrt(1 - disc * across**2), np.linspace(-1, 1, POINTS))
    upright = REACH * np.column_stack([across.repeat(POINTS), along.ravel()])
    return np.vstack([upright, upright[:, ::-1]])


def _pulled(source: Any, columns: list[int], points: Array) -> Array:
    """The rows whose normal scores are `points` in these columns, and 0 in the others."""
    z = np.zeros((len(points), len(source.names)))
    z[:, columns] = points
    return source.inverse_transform(source.reference.from_normal(z.T).T)


def _pushed(source: Any, columns: list[int], points: Array) -> Array:
    """The image of `points`, once they are stretched over the box that holds the density's bulk."""
    centre = _pulled(source, columns, np.zeros((1, 2)))
    low, high = np.quantile(source.sample(2000, rng=0)[:, columns], [0.005, 0.995], axis=0)
    rows = centre.repeat(len(points), axis=0)
    rows[:, columns] = low + (high - low) * (points + REACH) / (2 * REACH)
    return source.transform(rows)
