"""One graph on one pair of axes: its edges, its nodes and its legend."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, DrawingArea
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation

from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, INK, ORANGE, PALE, PLAIN
from cvxgrad.plots.network import Network
from cvxgrad.plots.placement import MAX_NAMED, boxes, font_size, node_labels, side
from cvxgrad.util.aliases import Array, Name

# Further edges are too faint to see, and slow to draw.
MAX_EDGES = 10_000

# How many nodes are named in a graph of dots.
HUBS = 40


class Group(NamedTuple):
    """How the nodes of one group look, and its place in the legend."""

    rank: int
    label: str
    colour: str
    marker: str


UNGROUPED = Group(0, "", INK, "o")


@dataclass(frozen=True, eq=False)
class Drawing:
    """A network, and what it shares with those drawn beside it.

    Attributes:
        points: the position of every column of any of the networks.
        groups: name → its group; empty if there are no groups.
        named: the columns to name, or None to choose them.
        strongest: the weight that gets the widest line.
    """

    ax: Axes
    network: Network
    points: Mapping[Name, tuple[float, float]]
    groups: Mapping[Name, Group]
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
    def _styles(self) -> list[Group]:
        return [self.groups.get(name, UNGROUPED) for name in self.network.names]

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

    def _lines(self, weights: Array, segments: Any, label: str = "") -> LineCollection:
        """Edges of these weights. The more there are in the graph, the fainter the weak ones."""
        sizes, count = np.abs(weights) / self.strongest, len(self.network.ends)
        widest = np.interp(len(self.points), [8, 60, 500], [5.5, 4.0, 2.2])
        widths = widest * (0.08 + 0.92 * sizes)
        colours = to_rgba_array([BLUE, ORANGE])[(weights < 0).astype(int)]
        faintest = np.interp(np.log1p(count), np.log([15, 100, 5000]), [0.45, 0.12, 0.02])
        colours[:, 3] = faintest + (1 - faintest) * np.tanh(2.2 * sizes) ** 1.3
        # matplotlib multiplies dashes by the width, which would leave a short, strong edge whole.
        dashes: Any = [
            "solid" if weight > 0 else (0, (4 / width, 1.3 / width))
            for weight, width in zip(weights, widths, strict=True)
        ]
        return LineCollection(segments, lw=widths, colors=colours, linestyles=dashes, label=label)

    def _edges(self) -> None:
        ends, weights = self.network.ends[-MAX_EDGES:], self.network.weights[-MAX_EDGES:]
        if len(weights):
            self.ax.add_collection(self._lines(weights, list(self._xy[ends])), autolim=False)

    def _arrows(self, marks: list[Any]) -> None:
        for tail, head in self.network.ends:
            style = {"arrowstyle": "-|>", "color": BLUE, "linewidth": 1.4, "shrinkB": 3}
            style |= {"patchA": marks[tail], "patchB": marks[head]}
            self.ax.annotate("", self._xy[head], self._xy[tail], arrowprops=style, zorder=4)

    def _boxes(self) -> list[Any]:
        """Draw the nodes, and return the patch at which each one's arrows stop."""
        marks: list[Any] = []
        for j, (group, flipped) in enumerate(zip(self._styles, self.network.reversed, strict=True)):
            tint = 0.75 + 0.25 * to_rgba_array(group.colour)[0]
            face = tint if self.groups else PALE if flipped else "white"
            box = {"boxstyle": "round,pad=0.35,rounding_size=0.7", "linewidth": 0.8}
            box |= {"facecolor": face, "edgecolor": INK, "linestyle": "--" if flipped else "-"}
            marks.append(self._name(j, 0, va="center", bbox=box).get_bbox_patch())
            if self.groups:
                badge = DrawingArea(0, 0)
                badge.add_artist(_marker(group, 0.85 * self._size))
                corner = AnnotationBbox(badge, (0.02, 0.98), xycoords=marks[-1], frameon=False)
                self.ax.add_artist(corner).set(zorder=3.5, in_layout=False)
        return marks

    def _dots(self) -> list[Any]:
        """As `_boxes`. A dot has no patch."""
        area = float(np.interp(len(self.points), [10, 100, 500, 3000], [80, 48, 32, 9]))
        area *= self._zoom**2
        for group in sorted(set(self._styles)):
            members = np.array([style == group for style in self._styles])
            x, y = self._xy[members].T
            flipped = self.network.reversed[members].tolist()
            faces = ["white" if hollow else group.colour for hollow in flipped]
            rims = [group.colour if hollow else "none" for hollow in flipped]
            self.ax.scatter(x, y, area, faces, marker=group.marker, ec=rims, lw=0.5, zorder=2.5)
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

    def _samples(self) -> list[Artist]:
        """A thin and a thick line, for each sign that the edges have."""
        if not self.network.quantity or not len(self.network.weights):
            return []
        thin, thick = (float(f"{self.strongest * share:.1g}") for share in (0.2, 1))
        weights = np.array([-thick, -thin, thin, thick])
        weights = weights[np.isin(np.sign(weights), np.sign(self.network.weights))]
        return [self._lines(np.array([w]), [], f"{w:g}".replace("-", "−")) for w in weights]

    def _legend(self) -> None:
        """Under the graph: sample edges; then the mark of a reversed column, and the groups."""
        if samples := self._samples():
            self._key(samples, title=self.network.quantity)
        entries: list[Artist] = [_marker(group, 7) for group in sorted(set(self.groups.values()))]
        if self.network.reversed.any():
            box = Patch(facecolor=PALE, edgecolor=INK, linestyle="--", lw=0.9, label="reversed")
            dot = Line2D([], [], linestyle="", marker="o", c=INK, mfc="white", label="reversed")
            entries.insert(0, box if self._boxed else dot)
        if entries and (first := self.ax.get_legend()):
            self.ax.add_artist(first).set_clip_on(False)  # Or the second would replace it.
        if entries:
            self._key(entries, borderaxespad=4.2 if samples else 0.5)

    def _key(self, entries: list[Artist], **options: Any) -> None:
        room = 72 * canvas.inches(self.ax)[0] / (canvas.LETTER * canvas.SMALL_SIZE)
        letters = [6 + len(str(entry.get_label())) for entry in entries]
        one_row = "title" in options or sum(letters) <= room
        across = len(entries) if one_row else max(2, int(room / max(letters)))
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": across}
        canvas.key(self.ax, entries, **place, handlelength=2, columnspacing=1.2, **options)


def _marker(group: Group, size: float) -> Line2D:
    style: dict[str, Any] = {"marker": group.marker, "ms": size, "mew": 0.5, "mec": INK}
    return Line2D([0], [0], ls="", color=group.colour, label=canvas.short(group.label, 32), **style)
