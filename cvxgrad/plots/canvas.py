"""What all the plots share: figures, colours, and text that stays text."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cvxgrad.errors import InputError
from cvxgrad.report.text import printable

# Blue against orange survives colour blindness. Blue is positive, and the model.
BLUE, ORANGE, INK, GREY, PALE = "#2166ac", "#d95f02", "#22262b", "#8a9099", "#e3e6ea"
SERIES = (
    *(BLUE, ORANGE, "#1b9e77", "#8e5bb5", "#e6ab02", "#e7298a"),
    *("#56b4e9", "#8c564b", "#7fb800", "#444444", "#a50f15", "#b3a2d6"),
)

# Groups of nodes avoid both colours of the edges. Their markers tell them apart in grey too.
GROUP_COLOURS = (
    *("#009e73", "#cc79a7", "#d9c800", "#555555", "#7b3294", "#8fd1b4"),
    *("#882255", "#aaaaaa", "#667711", "#c9b3e6", "#114433", "#f2b8c6"),
)
MARKERS = "os^DvPX*<>ph"

# For any text that holds a user's words, so that $x$ is not typeset.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

# No page can show more columns than this, and arranging them takes time of order p³.
MAX_COLUMNS = 3000

# A page has room for this many named rows.
MAX_NAMED_ROWS = 60

TITLE_SIZE, LABEL_SIZE, SMALL_SIZE = 11, 9.5, 8.5

# The width of an average letter, in font sizes.
LETTER = 0.6


class _Figure(Figure):
    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        # A notebook shows a cell's value, and then every open figure. Closing avoids a double.
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}


def new_figure(width: float, height: float) -> Figure:
    """An empty pyplot figure of this size in inches."""
    return plt.figure(figsize=(width, height), layout="constrained", FigureClass=_Figure)


def panel(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """The user's axes, or those of a new figure."""
    return panels(None if ax is None else [ax], 1, size)[0]


def panels(axes: Any, count: int, size: tuple[float, float], across: int = 3) -> list[Axes]:
    """The user's `count` axes, or a new figure's: each of `size`, and at most `across` to a row."""
    if axes is None:
        rows = -(-count // across)
        columns = -(-count // rows)
        figure = new_figure(size[0] * columns, size[1] * rows)
        axes = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    found = list(np.ravel(axes))
    if len(found) != count or not all(isinstance(ax, Axes) for ax in found):
        raise InputError(f"This plot needs {count} matplotlib axes; got {axes!r}.")
    return found


def figure_of(ax: Axes) -> Figure:
    """The whole figure, even if `ax` is in a subfigure."""
    return cast(Figure, ax.figure.figure)


def inches(ax: Axes) -> tuple[float, float]:
    """The width and height of the room that `ax` has."""
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    return box.width / ax.figure.dpi, box.height / ax.figure.dpi


def short(name: object, most: int = 24) -> str:
    """A name on one line. A long one loses its middle, as names often differ at their ends."""
    text = printable(name)
    return text if len(text) <= most else f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"


def shortened(names: Sequence[object], most: int) -> list[str]:
    """Short labels that still tell the names apart.

    If some are long, the start that they all share goes first. Look-alikes get their positions.
    """
    texts = [printable(name) for name in names]
    agreed = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    shared = len(re.sub(r"[^\W_]+$", "", texts[0][: len(list(agreed))]))  # In whole words.
    if max(map(len, texts)) > most and 1 < shared < min(map(len, texts)):
        texts = [f"…{text[shared:]}" for text in texts]
    labels = [short(text, most) for text in texts]
    repeats = Counter(labels)
    return [label if repeats[label] == 1 else f"{label} [{j}]" for j, label in enumerate(labels)]


def column_label(name: object) -> str:
    """A name for an axis, where a bare number would pass for a tick."""
    return f"column {name}" if isinstance(name, int) else short(name)


def joined(names: Iterable[object], between: str = ", ") -> str:
    return between.join(short(name, 20) for name in names)


def entitle(ax: Axes, *lines: str) -> None:
    """Set the title, wrapped to the width of the axes."""
    width = max(24, int(inches(ax)[0] * 72 / (0.9 * LETTER * TITLE_SIZE)))
    text = "\n".join(textwrap.fill(printable(line), width) for line in lines if line)
    ax.set_title(text, fontsize=TITLE_SIZE, color=INK, **PLAIN)


def dress(ax: Axes, x: str = "", y: str = "", title: str = "") -> Figure:
    """Label the axes, lighten their frame, and return their figure."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelsize=SMALL_SIZE)
    ax.set_xlabel(x, fontsize=LABEL_SIZE, **PLAIN)
    ax.set_ylabel(y, fontsize=LABEL_SIZE, **PLAIN)
    entitle(ax, title)
    return figure_of(ax)


def named_rows(ax: Axes | None, labels: Sequence[str]) -> Axes:
    """The user's axes or new ones, with the heights 0, 1, 2, ... labelled from the top down."""
    ax = panel(ax, (6.6, height_of(len(labels))))
    shown = labels if len(labels) <= MAX_NAMED_ROWS else []
    ax.set_yticks(range(len(shown)), shown, **PLAIN)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", color=PALE, linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def height_of(count: int) -> float:
    """The inches that `count` named rows need."""
    return 1.4 + float(np.interp(count, [3, 15, MAX_NAMED_ROWS], [0.8, 3.6, 9.0]))


def key(owner: Axes | Figure, handles: Sequence[Artist], **options: Any) -> None:
    """Add a legend of these artists, whose labels stay text."""
    options = {"frameon": False, "fontsize": SMALL_SIZE, "title_fontsize": SMALL_SIZE} | options
    labels = [str(handle.get_label()) for handle in handles]
    plt.setp(owner.legend(handles, labels, **options).get_texts(), **PLAIN)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require(result: Any, kinds: Any, what: str) -> None:
    """Raise InputError unless `result` is an instance of `kinds`."""
    if not isinstance(result, kinds):
        raise InputError(f"This plot needs {what}; got a {type(result).__name__}.")


def labelled(fits: Any) -> list[tuple[str | None, Any]]:
    """(label, fit) from one fit, a list, a dictionary or a comparison. None is for no label."""
    fits = getattr(fits, "fits", fits)
    if isinstance(fits, Mapping):
        found: list[tuple[str | None, Any]] = [(short(k, 60), fit) for k, fit in fits.items()]
    else:
        found = [(None, fit) for fit in (fits if isinstance(fits, Iterable) else [fits])]
    if not found:
        raise InputError("There are no fits to draw.")
    return found
