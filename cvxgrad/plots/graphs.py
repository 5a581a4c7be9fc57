"""Conditional independence graphs, alone or side by side."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from cvxgrad.aliases import Array, Name
from cvxgrad.data.names import positions as columns_at
from cvxgrad.display import listing
from cvxgrad.errors import InputError
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, GREY, INK, ORANGE, PALE, PLAIN, SERIES
from cvxgrad.plots.network import Network
from cvxgrad.plots.placement import MOST_NAMED, boxes, font_size, node_label, place, side

# Further edges are too faint to see, and slow to draw.
MOST_EDGES = 10_000

# How many nodes are named in a graph of dots.
HUBS = 40

Positions = Mapping[Name, Sequence[float]]
Labels = bool | Iterable[Name] | None


def graph(
    fit: Any,
    *,
    positions: Positions | None = None,
    groups: Any = None,
    labels: Labels = None,
    ax: Axes | None = None,
) -> Figure:
    """A fit's graph. Edges are wider the stronger they are: blue if positive, orange if negative.

    Args:
        fit: a Gaussian, Ising or DAG fit, or a bootstrap of a Gaussian or Ising model.
        positions: name → (x, y), as from `layout` or from networkx.
        groups: what to colour the nodes by: a label for each column, in order or by name.
        labels: the columns to name, or True for all, or False. By default all up to 60 columns,
            and beyond that the best connected.
    """
    axes = None if ax is None else [ax]
    return side_by_side([fit], positions=positions, groups=groups, labels=labels, axes=axes)


def side_by_side(
    fits: Any,
    *,
    positions: Positions | None = None,
    groups: Any = None,
    labels: Labels = None,
    axes: Any = None,
) -> Figure:
    """Several graphs with the same positions and the same scale of widths. See `graph`.

    `fits` is a list, a dictionary by title, or the result of `compare`.
    """
    titles, networks = zip(*((k, Network.of(f)) for k, f in canvas.labelled(fits)), strict=True)
    names = list(dict.fromkeys(name for network in networks for name in network.names))
    points = _by_name(place(networks) if positions is None else positions, names, "positions")
    colours = _group_colours(groups, names)
    named = None if labels is None else _chosen(labels, names)
    length = side(len(names)) * (1 if len(networks) == 1 else 0.85)
    found = canvas.panels(axes, len(networks), (length + 0.9, length + 1.2))
    for ax, title, network in zip(found, titles, networks, strict=True):
        strongest = max(n.strongest for n in networks if n.quantity == network.quantity)
        widest = float(np.interp(len(names), [8, 60, 500], [5.0, 3.2, 2.2]))
        xy = np.array([points[name] for name in network.names], dtype=float)
        size = _frame(ax, np.array(list(points.values()), dtype=float), names)
        marks = _nodes(ax, network, xy, colours, named, size)
        if network.quantity:
            _edges(ax, network, xy, strongest, widest, grey=bool(colours) and not marks)
        else:
            _arrows(ax, network, xy, marks)
        count = canvas.counted(len(network.ends), "edge" if network.quantity else "arrow")
        hidden = f", the strongest {MOST_EDGES:,} shown" * (len(network.ends) > MOST_EDGES)
        canvas.entitle(ax, title or network.title, count + hidden)
        _explain(ax, network, colours, strongest, widest, grey=bool(colours) and not marks)
    return canvas.figure_of(found[0])


def _by_name(values: Any, names: Sequence[Name], what: str) -> dict[Name, Any]:
    """A value for each name, from a mapping, a series with those labels, or a sequence."""
    if isinstance(values, Mapping) or (hasattr(values, "keys") and names[0] in values):
        if absent := [name for name in names if name not in values]:
            raise InputError(f"{what} has nothing for {listing(absent)}.")
        return {name: values[name] for name in names}
    if not isinstance(values, Iterable) or len(values := list(values)) != len(names):
        raise InputError(f"{what} needs an entry for each of the {len(names)} columns.")
    return dict(zip(names, values, strict=True))


def _chosen(labels: bool | Iterable[Name], names: Sequence[Name]) -> set[Name]:
    if isinstance(labels, bool):
        return set(names if labels else ())
    return {names[j] for j in columns_at(names, labels)}


def _group_colours(groups: Any, names: Sequence[Name]) -> dict[Name, tuple[str, str]]:
    """name → (its group, that group's colour)."""
    if groups is None:
        return {}
    members = {name: str(group) for name, group in _by_name(groups, names, "groups").items()}
    kinds = sorted(set(members.values()))
    if len(kinds) > len(SERIES):
        raise InputError(f"Colours can tell {len(SERIES)} groups apart; there are {len(kinds)}.")
    return {name: (group, SERIES[kinds.index(group)]) for name, group in members.items()}


def _frame(ax: Axes, xy: Array, names: Sequence[Name]) -> float:
    """Set limits that leave room for the outermost names, and return a font size that fits."""
    p, room = len(names), np.array(canvas.inches(ax))
    size = font_size(p) * float(np.clip(1.15 * room.min() / side(p), 0.7, 1.0))
    margin = (boxes(names, size).max(axis=0) / (2 * 72 * room) + 0.015).clip(0.04, 0.3)
    low, high = xy.min(axis=0), xy.max(axis=0)
    half = np.maximum(high - low, (high - low).max() / 2 or 1.0) / (2 - 4 * margin)
    ax.set_xlim((low[0] + high[0]) / 2 + half[0] * np.array([-1, 1]))
    ax.set_ylim((low[1] + high[1]) / 2 + half[1] * np.array([-1, 1]))
    ax.set_axis_off()
    return size


def _strokes(weights: Array, strongest: float, widest: float, grey: bool) -> tuple[Array, Array]:
    """The width and colour of each edge. With coloured dots, positive edges give way to grey."""
    share = np.abs(weights) / strongest
    colours = to_rgba_array([GREY if grey else BLUE, ORANGE])[(weights < 0).astype(int)]
    return widest * (0.1 + 0.9 * share), colours


def _edges(
    ax: Axes, network: Network, xy: Array, strongest: float, widest: float, grey: bool
) -> None:
    ends, weights = network.ends[-MOST_EDGES:], network.weights[-MOST_EDGES:]
    widths, colours = _strokes(weights, strongest, widest, grey)
    faintest = np.interp(np.log1p(len(ends)), np.log([20, 1000, 7000]), [0.5, 0.2, 0.02])
    colours[:, 3] = faintest + (0.95 - faintest) * (np.abs(weights) / strongest) ** 0.8
    lines = LineCollection(list(xy[ends]), linewidths=widths, colors=colours, capstyle="round")
    ax.add_collection(lines, autolim=False)


def _arrows(ax: Axes, network: Network, xy: Array, marks: list[Any]) -> None:
    for tail, head in network.ends:
        style = {"arrowstyle": "-|>", "color": BLUE, "linewidth": 1.4, "shrinkB": 3}
        ends = {"patchA": marks[tail], "patchB": marks[head]} if marks else {}
        ax.annotate("", xy[head], xy[tail], arrowprops=style | ends, zorder=4)


def _nodes(
    ax: Axes,
    network: Network,
    xy: Array,
    colours: Mapping[Name, tuple[str, str]],
    named: set[Name] | None,
    size: float,
) -> list[Any]:
    """Draw the nodes as boxes, which are returned, or as dots."""
    names, p = network.names, len(xy)
    fills = to_rgba_array([colours[name][1] if colours else INK for name in names])
    if p <= MOST_NAMED and (named is None or named >= set(names)):
        marks = []
        for name, (x, y), fill, flipped in zip(names, xy, fills, network.reversed, strict=True):
            face = 0.7 + 0.3 * fill if colours else PALE if flipped else "white"
            box = {"boxstyle": "round,pad=0.35,rounding_size=0.7", "linewidth": 0.9}
            box |= {"facecolor": face, "edgecolor": fill, "linestyle": "--" if flipped else "-"}
            text = _write(ax, x, y, node_label(name, p), size, va="center", bbox=box)
            marks.append(text.get_bbox_patch())
        return marks
    area = np.interp(p, [10, 100, 500], [80, 44, 28]) * (size / font_size(p)) ** 2
    for flipped in set(network.reversed):
        at, marker = network.reversed == flipped, "v" if flipped else "o"
        ax.scatter(*xy[at].T, area, fills[at], marker=marker, ec="white", lw=0.5, zorder=2.5)
    shown = _hubs(ax, network, xy, size) if named is None else [n in named for n in names]
    for j in np.flatnonzero(shown):
        halo = [withStroke(linewidth=2.2, foreground="white")]
        text = _write(ax, *xy[j], node_label(names[j], p), size, va="bottom", path_effects=halo)
        text.xyann = (0, np.sqrt(area) / 2)
    return []


def _write(ax: Axes, x: float, y: float, text: str, size: float, **style: Any) -> Any:
    style |= {"ha": "center", "color": INK, "fontsize": size, "zorder": 3, **PLAIN}
    return ax.annotate(text, (x, y), (0, 0), textcoords="offset points", **style)


def _hubs(ax: Axes, network: Network, xy: Array, size: float) -> Array:
    """A mask of the best connected nodes whose names do not collide."""
    at = ax.transData.transform(xy) * 72 / ax.figure.dpi
    sizes, shown = boxes(network.names, size), np.zeros(len(xy), bool)
    for j in np.argsort(-network.degrees, kind="stable"):
        clear = (np.abs(at[shown] - at[j]) > (sizes[shown] + sizes[j]) / 2).any(axis=1)
        shown[j] = clear.all() and len(clear) < HUBS
    return shown


def _explain(
    ax: Axes,
    network: Network,
    colours: Mapping[Name, tuple[str, str]],
    strongest: float,
    widest: float,
    grey: bool,
) -> None:
    """A legend under the graph: sample edges, the groups, and the mark of a reversed column."""
    entries: list[tuple[Artist, str]] = []
    weighted = bool(network.quantity) and len(network.weights) > 0
    if weighted:
        thin, thick = (float(f"{size:.1g}") for size in (strongest / 5, strongest))
        prefix = f"{network.quantity} " if colours else ""
        signs = np.unique(np.sign(network.weights))
        samples = np.array([-thick, -thin, thin, thick])
        samples = samples[np.isin(np.sign(samples), signs)]
        strokes = zip(samples, *_strokes(samples, strongest, widest, grey), strict=True)
        for weight, width, colour in strokes:
            line = Line2D([], [], linewidth=width, color=colour, solid_capstyle="round")
            entries.append((line, prefix + f"{weight:g}".replace("-", "−")))
    if network.reversed.any():
        box = Patch(facecolor=PALE, edgecolor=INK, linestyle="--", linewidth=0.9)
        dot = Line2D([], [], linestyle="", marker="v", color=INK)
        entries.append((box if len(network.names) <= MOST_NAMED else dot, "reversed"))
    for group, colour in sorted(set(colours.values())):
        entries.append((Line2D([], [], ls="", marker="o", color=colour), canvas.short(group, 32)))
    if entries:
        letters = max(len(label) for _, label in entries) + 5
        across = int(canvas.inches(ax)[0] * 72 / (canvas.LETTER * canvas.SMALL_SIZE * letters))
        canvas.key(
            ax,
            entries,
            loc="upper center",
            bbox_to_anchor=(0.5, 0.0),
            ncols=max(across, 2),
            title=network.quantity if weighted and not colours else None,
            title_fontsize=canvas.SMALL_SIZE,
            handlelength=1.5,
            columnspacing=1.2,
        )
