"""Conditional independence graphs, alone or side by side."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cvxgrad.data.names import positions as columns_at
from cvxgrad.errors import InputError
from cvxgrad.graphs.communities import group_labels
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import GROUP_COLOURS, MARKERS
from cvxgrad.plots.drawing import Drawing, Group
from cvxgrad.plots.network import Network
from cvxgrad.plots.placement import place, side
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Name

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
    """A fit's graph. Weak edges are thin and faint. Negative ones are orange and dashed.

    Args:
        fit: a Gaussian, Ising or DAG fit, or a bootstrap of a Gaussian or Ising model.
        positions: name → (x, y), as from `layout` or from networkx.
        groups: what to colour and mark the nodes by, as for `fit.centrality`.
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

    `fits` is a list, a dictionary by title, or the result of `compare` or `compare_groups`.
    """
    titles, networks = zip(*((k, Network.of(f)) for k, f in canvas.labelled(fits)), strict=True)
    names = list(dict.fromkeys(name for network in networks for name in network.names))
    points = place(networks) if positions is None else _points(positions, names)
    styles = {} if groups is None else _group_styles(groups, names)
    named = None if labels is None else _chosen(labels, names)
    length = side(len(names)) * (1 if len(networks) == 1 else 0.85)
    found = canvas.panels(axes, len(networks), (length + 0.9, length + 1.2))
    for ax, title, network in zip(found, titles, networks, strict=True):
        strongest = max(n.strongest for n in networks if n.quantity == network.quantity)
        Drawing(ax, network, points, styles, named, strongest).draw(title or network.title)
    return canvas.figure_of(found[0])


def _points(positions: Any, names: Sequence[Name]) -> dict[Name, tuple[float, float]]:
    """From a mapping, or from a sequence in the columns' order."""
    try:
        given = dict(
            positions.items() if hasattr(positions, "items") else zip(names, positions, strict=True)
        )
        points = {name: (float(x), float(y)) for name, (x, y) in given.items()}
    except (TypeError, ValueError):
        raise InputError("positions must give each column a pair of numbers (x, y).") from None
    if absent := [name for name in names if name not in points]:
        raise InputError(f"positions has nothing for {listing(absent)}.")
    return {name: points[name] for name in names}


def _chosen(labels: bool | Iterable[Name], names: Sequence[Name]) -> set[Name]:
    if isinstance(labels, bool):
        return set(names if labels else ())
    return {names[j] for j in columns_at(names, labels)}


def _group_styles(groups: Any, names: Sequence[Name]) -> dict[Name, Group]:
    labels = group_labels(groups, names).tolist()
    kinds = sorted(set(labels), key=lambda label: (label.isdigit() and len(label), label))
    if len(kinds) > len(MARKERS):
        raise InputError(f"A graph can tell {len(MARKERS)} groups apart; there are {len(kinds)}.")
    styles = list(map(Group, range(len(kinds)), kinds, GROUP_COLOURS, MARKERS))
    return {name: styles[kinds.index(label)] for name, label in zip(names, labels, strict=True)}
