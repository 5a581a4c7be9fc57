"""Real rows beside made ones, by column and by pair."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cvxgrad.data.alignment import aligned_table
from cvxgrad.data.columns import Column
from cvxgrad.data.names import positions
from cvxgrad.errors import InputError
from cvxgrad.fit import Sampler
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, ORANGE
from cvxgrad.plots.densities import MAX_COLUMNS, USUAL_COLUMNS, scatter_rows
from cvxgrad.plots.law import made_rows
from cvxgrad.util.aliases import Array, Seed
from cvxgrad.util.arguments import as_generator

# Rows of each kind in a histogram, and in a scatter plot, where more would hide each other.
ROWS, POINTS = 20_000, 600
BINS = 25
# An axis names at most this many levels.
NAMED_LEVELS = 8


def synthetic(fit: Any, data: Any = None, *, columns: Any = None, rng: Seed = 0) -> Figure:
    """Draws from a fit beside the real rows: each column, and then each pair.

    The real pairs are below the diagonal, and the made ones above it. Each made panel has the same
    axes as the real panel that it mirrors. Points at levels are spread a little, to show how many.

    Args:
        fit: any fit that can sample.
        data: the real rows. Without them only draws are shown.
        columns: up to 12 names. By default the first 6.
    """
    canvas.require(fit, Sampler, "a fit that can sample")
    described = fit.columns or tuple(Column(name) for name in fit.names)
    chosen = positions(fit.names, fit.names[:USUAL_COLUMNS] if columns is None else columns)
    if not 0 < len(chosen) <= MAX_COLUMNS:
        raise InputError(f"This plot takes 1 to {MAX_COLUMNS} columns; got {len(chosen)}.")
    generator = as_generator(rng)
    samples = _samples(fit, data, described, generator)
    shown, count = len(samples[0][2][:POINTS]), len(chosen)
    scales = [Scale(described[j], np.concatenate([s[2][:, j] for s in samples])) for j in chosen]
    side = max(5.0, 1.9 * count)
    figure = canvas.new_figure(side, side + 0.4)
    axes = figure.subplots(count, count, squeeze=False)
    for (i, j), ax in np.ndenumerate(axes):
        x, y = min(i, j), max(i, j)
        scales[x].mark(ax.xaxis)
        if i == j:
            for label, colour, rows in samples:
                bars = scales[i].histogram(rows[:, chosen[i]])
                ax.stairs(*bars, color=colour, fill=label == "real", alpha=0.6, linewidth=1.6)
            ax.set_yticks([])
        else:
            _, colour, rows = samples[0 if i > j else -1]
            points = [scales[k].spread(rows[:shown, chosen[k]], generator) for k in (x, y)]
            scatter_rows(ax, np.column_stack(points), colour)
            scales[y].mark(ax.yaxis)
        canvas.dress(ax, scales[x].label, "" if i == j else scales[y].label)
    patches = [Patch(color=colour, label=label) for label, colour, _ in samples]
    part = f"{count} of {len(fit.names)} columns" if count < len(fit.names) else None
    canvas.key(figure, patches, loc="outside upper center", ncols=2, title=part)
    return figure


def _samples(
    fit: Any, data: Any, columns: tuple[Column, ...], rng: np.random.Generator
) -> list[tuple[str, str, Array]]:
    """The label, the colour and the rows, in random order, of the real sample and the made one."""
    if data is None:
        return [("made", BLUE, made_rows(fit, ROWS, None, rng))]
    table = aligned_table(data, columns, "keep", unknown=np.nan)
    if table.weights is None:
        real = rng.permutation(table.values)[:ROWS]
    else:
        real = rng.choice(table.values, ROWS, p=table.weights / table.weights.sum())
    return [("real", ORANGE, real), ("made", BLUE, made_rows(fit, ROWS, table, rng))]


class Scale:
    """Where a column's values go on an axis. Levels are evenly spaced, with gaps after them."""

    def __init__(self, column: Column, values: Array) -> None:
        self.column, gaps = column, np.isnan(values)
        self.label = canvas.column_label(column.name)
        self.levels = [canvas.short(level, 10) for level in column.levels]
        if self.levels:
            self.levels += ["missing"] * bool(gaps.any())
            self.edges = np.arange(len(self.levels) + 1) - 0.5
            return
        low, high = np.quantile(values[~gaps], [0.001, 0.999], method="nearest")
        distinct = np.unique(values[~gaps])
        step = np.diff(distinct).min() if len(distinct) > 1 else 1.0
        # Each bin holds as many steps of the rounding, or the bars would form a comb.
        width = step * max(1, np.ceil((high - low) / BINS / step))
        self.edges = low - step / 2 + width * np.arange(np.floor((high - low) / width) + 2)

    def place(self, values: Array) -> Array:
        if not self.levels:
            return values
        return np.where(np.isnan(values), len(self.levels) - 1, self.column.codes(values))

    def histogram(self, values: Array) -> tuple[Array, Array]:
        return np.histogram(self.place(values), self.edges)[0] / len(values), self.edges

    def spread(self, values: Array, rng: np.random.Generator) -> Array:
        return self.place(values) + rng.uniform(-0.3, 0.3, len(values)) * bool(self.levels)

    def mark(self, axis: Any) -> None:
        margin = 0.03 * (self.edges[-1] - self.edges[0])
        axis.axes.set(**{f"{axis.axis_name}lim": (self.edges[0] - margin, self.edges[-1] + margin)})
        if not self.levels:
            axis.get_major_locator().set_params(nbins=3)
        elif len(self.levels) > NAMED_LEVELS:
            axis.set_ticks([])
        else:
            crowded = axis.axis_name == "x" and len("".join(self.levels)) > 14
            tilt = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
            axis.set_ticks(range(len(self.levels)), self.levels, **tilt, **canvas.PLAIN)
