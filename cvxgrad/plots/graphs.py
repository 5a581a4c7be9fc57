"""Conditional independence graphs, alone or side by side."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cvxgrad.data.names import positions as columns_at
from cvxgrad.errors import InputError
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import SERIES
from cvxgrad.plots.drawing import Drawing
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
    points = place(networks) if positions is None else _points(positions, names)
    colours = {} if groups is None else _group_colours(groups, names)
    named = None if labels is None else _chosen(labels, names)
    length = side(len(names)) * (1 if len(networks) == 1 else 0.85)
    found = canvas.panels(axes, len(networks), (length + 0.9, length + 1.2))
    for ax, title, network in zip(found, titles, networks, strict=True):
        strongest = max(n.strongest for n in networks if n.quantity == network.quantity)
        Drawing(ax, network, points, colours, named, strongest).draw(title or network.title)
    return canvas.figure_of(found[0])


def _points(positions: Positions, names: Sequence[Name]) -> dict[Name, tuple[float, float]]:
    given = _by_name(positions, names, "positions")
    try:
        return {name: (float(x), float(y)) for name, (x, y) in given.items()}
    except (TypeError, ValueError):
        raise InputError("positions must give each column a pair of numbers (x, y).") from None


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
    members = {name: str(group) for name, group in _by_name(groups, names, "groups").items()}
    kinds = sorted(set(members.values()))
    if len(kinds) > len(SERIES):
        raise InputError(f"Colours can tell {len(SERIES)} groups apart; there are {len(kinds)}.")
    return {name: (group, SERIES[kinds.index(group)]) for name, group in members.items()}
