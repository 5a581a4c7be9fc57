"""The penalty path."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from cvxgrad.inference.path import NAMES, PenaltyPath
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, GREY, INK, PALE, SERIES
from cvxgrad.util.aliases import Array

# The strongest edges get a colour and a name. Beyond the second count, lines only add ink.
MAX_NAMED, MAX_LINES = 6, 400


def path(result: PenaltyPath, *, axes: Any = None) -> Figure:
    """Each edge's partial correlation against the penalty, beside the score that chose one."""
    canvas.require(result, PenaltyPath, "the result of penalty_path")
    left, right = canvas.panels(axes, 2, (5.6, 4.3))
    positive = result.alphas[result.alphas > 0]
    for ax in (left, right):
        if len(positive) == len(result.alphas):
            ax.set_xscale("log")
        elif len(positive):
            ax.set_xscale("symlog", linthresh=positive.min(), linscale=0.3)
        ax.axvline(result.alpha, color=INK, linestyle="--", linewidth=0.9)
    _coefficients(left, result)
    _scores(right, result)
    return canvas.figure_of(left)


def _partial_correlations(K: Array, i: Array, j: Array) -> Array:
    root = np.sqrt(K.diagonal())
    return -K[i, j] / (root[i] * root[j])


def _coefficients(ax: Axes, result: PenaltyPath) -> None:
    precisions = [fit.params["scaled_precision"] for fit in result.fits]
    ever = np.zeros(precisions[0].shape, bool)
    for K in precisions:
        ever |= K != 0
    i, j = np.nonzero(np.triu(ever, 1))
    sizes = sum(np.abs(_partial_correlations(K, i, j)) for K in precisions)
    shown = np.argsort(-sizes, kind="stable")[:MAX_LINES]
    curves = np.transpose([_partial_correlations(K, i[shown], j[shown]) for K in precisions])
    rest = [np.column_stack([result.alphas, curve]) for curve in curves[MAX_NAMED:]]
    fade = float(np.interp(len(rest), [10, MAX_LINES], [0.8, 0.3]))
    ax.add_collection(LineCollection(rest, colors=GREY, linewidths=0.7, alpha=fade))
    ax.axhline(0, color=GREY, linewidth=0.8)
    names, marker = result.best.names, "o" if len(result.alphas) < 3 else ""
    entries: list[tuple[Artist, str]] = []
    for k, curve, colour in zip(shown, curves, SERIES[:MAX_NAMED], strict=False):
        (line,) = ax.plot(result.alphas, curve, color=colour, linewidth=1.8, marker=marker)
        entries.append((line, canvas.joined([names[i[k]], names[j[k]]], " – ")))
    which = f"The strongest {len(shown)} of " * (len(shown) < len(i))
    title = f"{which}{canvas.counted(len(i), 'edge')} along the path"
    canvas.dress(ax, "penalty α", "partial correlation", title)
    if entries:
        canvas.key(ax, entries, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)


def _scores(ax: Axes, result: PenaltyPath) -> None:
    alphas, scores, counts = result.alphas, result.scores, result.edge_counts
    if result.errors is not None:
        ax.fill_between(alphas, scores - result.errors, scores + result.errors, color=PALE)
    (line,) = ax.plot(alphas, scores, color=BLUE, marker="o", markersize=3, linewidth=1.6)
    ax.plot(result.alpha, scores[result.index], "o", color=BLUE, markersize=8)
    measure = "held-out loss" if result.criterion == "cv" else NAMES[result.criterion]
    best = f"α = {result.alpha:.3g}, {canvas.counted(counts[result.index], 'edge')}"
    canvas.dress(ax, "penalty α", measure, f"Best by {NAMES[result.criterion]}: {best}")
    twin = ax.twinx()
    (steps,) = twin.plot(alphas, counts, color=GREY, drawstyle="steps-mid", linewidth=1.2)
    canvas.dress(twin, y="edges")
    twin.spines["right"].set_visible(True)
    twin.locator_params(axis="y", integer=True)
    band = " ± 1 standard error" * (result.errors is not None)
    entries: list[tuple[Artist, str]] = [(line, measure + band), (steps, "edges")]
    canvas.key(ax, entries, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
