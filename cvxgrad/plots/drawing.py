"""One graph on one pair of axes: its edges, its nodes and its legend."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation

from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, GREY, INK, ORANGE, PALE, PLAIN
from cvxgrad.plots.network import Network
from cvxgrad.plots.placement import MAX_NAMED, boxes, font_size, node_labels, side
from cvxgrad.util.aliases import Array, Name

# Further edges are too faint to see, and slow to draw.
MAX_EDGES = 10_000

# How many nodes are named in a graph of dots.
HUBS = 40


@dataclass(frozen=True, eq=False)
class Drawing:
    """A network, and what it shares with those drawn beside it.

    Attributes:
        points: the position of every column of any of the networks.
        colours: name → (its group, that group's colour); empty if there are no groups.
        named: the columns to name, or None to choose them.
        strongest: the weight that gets the widest line.
    """

    ax: Axes
    network: Network
    points: Mapping[Name, tuple[float, float]]
    colours: Mapping[Name, tuple[str, str]]
    named: set[Name] | None
    strongest: float

    def draw(self, title: str) -> None:
        self._frame()
        marks = self._boxes() if self._boxed else self._dots()
        edges = len(self.network.ends)
        if self.network.quantity:
            self._edges()
            hidden = f", the strongest {MAX_EDGES:,} shown" * (edges > MAX_EDGES)
            canvas.entitle(self.ax, title, canvas.counted(edges, "edge") + hidden)
        else:
            self._arrows(marks)
            canvas.entitle(self.ax, title, canvas.counted(edges, "arrow"))
        self._legend()

    @cached_property
    def _xy(self) -> Array:
        return np.array([self.points[name] for name in self.network.names])

    @cached_property
    def _boxed(self) -> bool:
        """Whether the nodes are boxes that hold their names, and not dots."""
        every = self.named is None or self.named == set(self.points)
        return every and len(self.points) <= MAX_NAMED

    @cached_property
    def _size(self) -> float:
        """The font size, which shrinks with the axes."""
        return font_size(list(self.points)) * self._zoom

    @cached_property
    def _zoom(self) -> float:
        return float(np.clip(1.15 * min(canvas.inches(self.ax)) / side(len(self.points)), 0.7, 1))

    @cached_property
    def _labels(self) -> dict[Name, str]:
        return dict(zip(self.points, node_labels(list(self.points)), strict=True))

    @cached_property
    def _fills(self) -> Array:
        names = self.network.names
        return to_rgba_array([self.colours[name][1] if self.colours else INK for name in names])

    def _frame(self) -> None:
        """Set limits that leave room for the outermost names."""
        xy, room = np.array(list(self.points.values())), 72 * np.array(canvas.inches(self.ax))
        widest = boxes(list(self.points), self._size).max(axis=0)
        margin = (widest / (2 * room) + 0.015).clip(0.04, 0.3)
        spans = np.ptp(xy, axis=0)
        middle = xy.min(axis=0) + spans / 2
        half = np.maximum(spans, spans.max() / 2 or 1.0) / (2 - 4 * margin)
        xlim, ylim = np.column_stack([middle - half, middle + half])
        self.ax.set(xlim=xlim, ylim=ylim)
        self.ax.set_axis_off()

    def _strokes(self, weights: Array) -> tuple[Array, Array]:
        """The width and colour of each edge. Among coloured dots, positive edges are grey."""
        widest = np.interp(len(self.points), [8, 60, 500], [5.0, 3.2, 2.2])
        positive = GREY if self.colours and not self._boxed else BLUE
        colours = to_rgba_array([positive, ORANGE])[(weights < 0).astype(int)]
        return widest * (0.1 + 0.9 * np.abs(weights) / self.strongest), colours

    def _edges(self) -> None:
        ends, weights = self.network.ends[-MAX_EDGES:], self.network.weights[-MAX_EDGES:]
        widths, colours = self._strokes(weights)
        faintest = np.interp(np.log1p(len(ends)), np.log([20, 1000, 7000]), [0.5, 0.2, 0.02])
        colours[:, 3] = faintest + (0.95 - faintest) * (np.abs(weights) / self.strongest) ** 0.8
        segments = list(self._xy[ends])
        lines = LineCollection(segments, linewidths=widths, colors=colours, capstyle="round")
        self.ax.add_collection(lines, autolim=False)

    def _arrows(self, marks: list[Any]) -> None:
        for tail, head in self.network.ends:
            style = {"arrowstyle": "-|>", "color": BLUE, "linewidth": 1.4, "shrinkB": 3}
            style |= {"patchA": marks[tail], "patchB": marks[head]}
            self.ax.annotate("", self._xy[head], self._xy[tail], arrowprops=style, zorder=4)

    def _boxes(self) -> list[Any]:
        """Draw the nodes, and return the patch at which each one's arrows stop."""
        marks = []
        for j, (fill, flipped) in enumerate(zip(self._fills, self.network.reversed, strict=True)):
            face = 0.7 + 0.3 * fill if self.colours else PALE if flipped else "white"
            box = {"boxstyle": "round,pad=0.35,rounding_size=0.7", "linewidth": 0.9}
            box |= {"facecolor": face, "edgecolor": fill, "linestyle": "--" if flipped else "-"}
            marks.append(self._name(j, 0, va="center", bbox=box).get_bbox_patch())
        return marks

    def _dots(self) -> list[Any]:
        """As `_boxes`. A dot has no patch."""
        p, flipped = len(self.points), self.network.reversed
        area = float(np.interp(p, [10, 100, 500, 3000], [80, 44, 28, 8]))
        area *= self._zoom**2
        for marker, at in (("o", ~flipped), ("v", flipped)):
            x, y = self._xy[at].T
            self.ax.scatter(x, y, area, self._fills[at], marker=marker, ec="w", lw=0.5, zorder=2.5)
        halo = [withStroke(linewidth=2.2, foreground="white")]
        names = self.network.names
        for j in np.flatnonzero(
            self._hubs() if self.named is None else [name in self.named for name in names]
        ).tolist():
            self._name(j, area**0.5 / 2, va="bottom", path_effects=halo)
        return [None] * len(names)

    def _name(self, j: int, rise: float, **style: Any) -> Annotation:
        text = self._labels[self.network.names[j]]
        style |= {"ha": "center", "color": INK, "fontsize": self._size, "zorder": 3, **PLAIN}
        return self.ax.annotate(text, self._xy[j], (0, rise), textcoords="offset points", **style)

    def _hubs(self) -> Array:
        """A mask of the best connected nodes whose names do not collide."""
        at = self.ax.transData.transform(self._xy) * 72 / self.ax.figure.dpi
        sizes, degrees = boxes(self.network.names, self._size), self.network.degrees
        shown = np.zeros(len(at), bool)
        for j in np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)]:
            clear = (np.abs(at[shown] - at[j]) > (sizes[shown] + sizes[j]) / 2).any(axis=1)
            shown[j] = clear.all() and len(clear) < HUBS
        return shown

    def _samples(self) -> list[tuple[Artist, str]]:
        """A thin and a thick line, for each sign that the edges have."""
        if not self.network.quantity or not len(self.network.weights):
            return []
        thin, thick = (float(f"{self.strongest * share:.1g}") for share in (0.2, 1))
        weights = np.array([-thick, -thin, thin, thick])
        weights = weights[np.isin(np.sign(weights), np.sign(self.network.weights))]
        prefix = f"{self.network.quantity} " if self.colours else ""
        return [
            (Line2D([], [], lw=width, color=colour), prefix + f"{weight:g}".replace("-", "−"))
            for weight, width, colour in zip(weights, *self._strokes(weights), strict=True)
        ]

    def _legend(self) -> None:
        """Under the graph: sample edges, the mark of a reversed column, and the groups."""
        entries = self._samples()
        title = self.network.quantity if entries and not self.colours else None
        if self.network.reversed.any():
            box = Patch(facecolor=PALE, edgecolor=INK, linestyle="--", linewidth=0.9)
            dot = Line2D([], [], linestyle="", marker="v", color=INK)
            entries.append((box if self._boxed else dot, "reversed"))
        for group, colour in sorted(set(self.colours.values())):
            dot = Line2D([], [], linestyle="", marker="o", color=colour)
            entries.append((dot, canvas.short(group, 32)))
        if entries:
            room = 72 * canvas.inches(self.ax)[0] / (canvas.LETTER * canvas.SMALL_SIZE)
            letters = [5 + len(text) for _, text in entries]
            across = len(entries) if sum(letters) <= room else max(2, int(room / max(letters)))
            place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": across}
            spacing = {"handlelength": 1.5, "columnspacing": 1.2}
            heading = {"title": title, "title_fontsize": canvas.SMALL_SIZE}
            canvas.key(self.ax, entries, **place, **spacing, **heading)
