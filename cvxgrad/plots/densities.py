"""A fitted density against the data: curves, contours and pair plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.ndimage import gaussian_filter, map_coordinates

from cvxgrad.errors import InputError
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, GREY, INK, PALE
from cvxgrad.plots.law import Law
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_level

LEVELS = (0.5, 0.8, 0.95, 0.99)

# A pair plot shows the first columns unless it is told which; its panels grow as their square.
USUAL_COLUMNS, MAX_COLUMNS = 6, 12

# Points along each side of a mesh, and the share of draws beyond each of its ends.
MESH, TAIL = 160, 5e-4

# The smoothing of draws, in standard deviations: where they are dense, and where they are sparse.
NARROW, WIDE = 0.09, 0.25


def density(
    fit: Any,
    data: Any = None,
    *,
    columns: Any = None,
    levels: Sequence[float] = LEVELS,
    ax: Axes | None = None,
) -> Figure:
    """The density of one column over a histogram, or of two as contours under the data's points.

    A margin that has no formula is a smoothed histogram of exact draws.

    Args:
        fit: a Gaussian, a g-model or any other continuous fit or distribution.
        data: the rows to show. A g-model's fit has its own.
        columns: one or two names. By default the first two.
        levels: the mass inside each contour.
    """
    law, chosen = Law.of(fit, data, columns, 2)
    if len(chosen) > 2:
        raise InputError(f"density draws one or two columns, not {len(chosen)}. Use pairs.")
    masses, limits = _masses(levels), [_limits(law, column) for column in chosen]
    ax = canvas.panel(ax, (5.6, 4.6))
    ax.set_xlim(limits[0])
    if len(chosen) == 1:
        canvas.key(ax, _curve(ax, law, chosen[0]), loc="upper right")
    else:
        ax.set_ylim(limits[1])
        marks = _contours(ax, law, chosen, masses)
        canvas.key(ax, marks, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.2)
    y = "density" if len(chosen) == 1 else law.label(chosen[1])
    return canvas.dress(ax, law.label(chosen[0]), y, f"Density {law.note}".strip())


def pairs(
    fit: Any, data: Any = None, *, columns: Any = None, levels: Sequence[float] = LEVELS
) -> Figure:
    """`density` for each column and each pair: of up to 12 `columns`, or of the first 6."""
    law, chosen = Law.of(fit, data, columns, USUAL_COLUMNS)
    if (count := len(chosen)) > MAX_COLUMNS:
        raise InputError(f"A pair plot takes at most {MAX_COLUMNS} columns; got {count}.")
    if count == 1:
        return density(fit, data, columns=columns, levels=levels)
    masses, limits = _masses(levels), [_limits(law, column) for column in chosen]
    side = max(5.5, 1.65 * count)
    figure = canvas.new_figure(side, side)
    grid = figure.add_gridspec(count, count)
    for i, j in np.argwhere(np.tri(count)).tolist():
        ax = figure.add_subplot(grid[i, j], xlim=limits[j])
        if i == j:
            _curve(ax, law, chosen[i])
            ax.set_yticks([])
            ax.spines["left"].set_visible(False)
        else:
            ax.set_ylim(limits[i])
            marks = _contours(ax, law, [chosen[j], chosen[i]], masses)
        bottom, left = i == count - 1, j == 0
        canvas.dress(ax, law.label(chosen[j]) * int(bottom), law.label(chosen[i]) * int(left))
        ax.locator_params(nbins=4)
        ax.tick_params(labelbottom=bottom, labelleft=left)
    total = len(getattr(fit, "variables", fit.names))
    part = f"({count} of {total} columns)" * (count < total)
    title = " ".join(filter(None, ["Density", law.note, part]))
    canvas.key(figure, marks, loc="upper right", title=title, fontsize=canvas.LABEL_SIZE)
    return figure


def scatter_rows(ax: Axes, points: Array, colour: str = INK, label: str = "data") -> Artist:
    """Draw points (n, 2): smaller and fainter when they are many, or the axes are small."""
    crowd = np.log(max(len(points), 1) / np.prod(canvas.inches(ax)))
    size, alpha = np.interp(crowd, [1, 7], [14, 1.0]), np.interp(crowd, [1, 7], [0.8, 0.3])
    ax.scatter(points[:, 0], points[:, 1], size, color=colour, alpha=alpha, linewidths=0, zorder=3)
    return Line2D([], [], linestyle="", marker="o", markersize=3.5, color=colour, label=label)


def _masses(levels: Any) -> Array:
    """The levels, the largest first."""
    for level in np.ravel(levels).tolist() or [None]:
        require_level(level)
    return np.unique(levels)[::-1]


def _limits(law: Law, column: int) -> tuple[float, float]:
    """Nearly all the model's mass, and the rows, but for a few that lie very far out."""
    low, high = np.quantile(law.draws[:, column], [0.001, 0.999])
    if law.rows is not None:
        values, reach = law.rows.values[:, column], high - low
        near = np.abs(values - (low + high) / 2) <= 1.5 * reach
        values = values[near] if near.mean() >= 0.98 else values
        low, high = min(low, values.min()), max(high, values.max())
    return low - 0.06 * (high - low), high + 0.06 * (high - low)


def _spread(draws: Array) -> float:
    """A standard deviation that heavy tails do not inflate, nor a rare value make 0."""
    return float(np.ptp(np.quantile(draws, [0.16, 0.84])) / 2 or np.ptp(draws) / 6)


def _curve(ax: Axes, law: Law, column: int) -> list[Artist]:
    """One column's density across the limits of `ax`, over the data's histogram."""
    span, draws = ax.get_xlim(), law.draws[:, column]
    counts, edges = np.histogram(draws, 4 * MESH, span)
    x, step = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    if logpdf := law.margin([column]):
        heights = np.exp(logpdf(x[:, None]))
    else:
        heights = gaussian_filter(counts / (len(draws) * step), NARROW * _spread(draws) / step)
    marks: list[Artist] = [*ax.plot(x, heights, color=BLUE, linewidth=1.8, label="fit")]
    if law.rows is not None:
        bins = int(np.clip(1.6 * np.sqrt(len(law.rows)), 10, 60))
        shares = law.rows.frequencies / law.rows.n
        mass, edges = np.histogram(law.rows.values[:, column], bins, span, weights=shares)
        bars = mass / np.diff(edges)
        marks.append(ax.stairs(bars, edges, fill=True, fc=PALE, ec=GREY, lw=0.6, label="data"))
    ax.set_ylim(bottom=0)
    return marks


def _contours(ax: Axes, law: Law, columns: list[int], masses: Array) -> list[Artist]:
    """The regions of highest density that hold these masses, and the data's points."""
    mesh, heights, at_draws = _surface(law.draws[:, columns], law.margin(columns))
    cuts, first = np.unique(np.quantile(at_draws, 1 - masses), return_index=True)
    fills = [to_rgba(BLUE, alpha) for alpha in np.geomspace(0.08, 0.45, len(cuts) + 1)[1:]]
    ax.contourf(*mesh, heights, [*cuts, max(heights.max(), cuts[-1]) + 1], colors=fills)
    ax.contour(*mesh, heights, cuts, colors=BLUE, linewidths=0.7, linestyles="solid")
    marks: list[Artist] = [
        Patch(facecolor=fill, edgecolor=BLUE, linewidth=0.7, label=f"{100 * mass:g}%")
        for fill, mass in zip(fills[::-1], masses[first][::-1], strict=True)
    ]
    if law.rows is not None:
        marks.append(scatter_rows(ax, law.rows.values[:, columns]))
    return marks


def _surface(draws: Array, logpdf: Any) -> tuple[Array, Array, Array]:
    """A mesh (2, MESH, MESH), and the log-density up to a constant on it and at the draws.

    The mesh is square for the whitened draws, so that it resolves a narrow ridge.
    """
    centre, units = np.median(draws, axis=0), np.array([_spread(column) for column in draws.T])
    scaled = (draws - centre) / units
    r = np.corrcoef(scaled.clip(-4, 4).T)[0, 1].clip(-1 + 1e-12, 1 - 1e-12)
    shear = np.array([[1, 0], [r, np.sqrt(1 - r**2)]])
    white, factor = np.linalg.solve(shear, scaled.T), units[:, None] * shear
    low, high = np.quantile(white, [TAIL, 1 - TAIL], axis=1) + np.array([[-0.6], [0.6]])
    step = (high - low) / MESH
    mesh = np.tensordot(factor, low + step * (np.indices((MESH, MESH)).T + 0.5), (1, 2)).T + centre
    if logpdf is not None:
        heights = logpdf(mesh.reshape(-1, 2)).reshape(MESH, MESH)
        return np.moveaxis(mesh, 2, 0), heights, logpdf(draws)
    counts = np.histogram2d(white[0], white[1], MESH, np.column_stack([low, high]))[0]
    narrow, wide = (gaussian_filter(counts, w / step, mode="constant") for w in (NARROW, WIDE))
    # The narrow kernel is trusted where it covers some tens of draws.
    trust = 1 - np.exp(-narrow * 2 * np.pi * np.prod(NARROW / step) / 60)
    heights = np.log(trust * narrow + (1 - trust) * wide + 1e-9)
    cells = (white - low[:, None]) / step[:, None] - 0.5
    return np.moveaxis(mesh, 2, 0), heights, map_coordinates(heights, cells, order=1, cval=-21.0)
