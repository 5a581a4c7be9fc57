"""The penalty path."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy import sparse

from cvxgrad.graphs.edges import GraphFit
from cvxgrad.inference.path import NAMES, PenaltyPath
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, GREY, INK, PALE, SERIES

# The strongest edges get a colour and a name. Beyond the second count, lines only add ink.
MAX_NAMED, MAX_LINES = 6, 400


def path(result: PenaltyPath, *, axes: Any = None) -> Figure:
    """Each edge or parameter against the penalty, beside the score that chose one.

    With two penalties, the second is held at its best value.
    """
    canvas.require(result, PenaltyPath, "the result of penalty_path")
    left, right = canvas.panels(axes, 2, (5.6, 4.3))
    if result.betas is not None:
        run = np.flatnonzero(result.betas == result.beta).tolist()
        arrays: Any = {k: v[run] for k, v in vars(result).items() if isinstance(v, np.ndarray)}
        result = replace(result, solved=tuple(result.solved[k] for k in run), **arrays)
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


def _curves(fits: Sequence[Any]) -> tuple[Any, Callable[[int], str]]:
    """A sparse row for each edge or parameter, with a column for each fit; and a row's label."""
    first = fits[0]
    if isinstance(first, GraphFit):
        rows = [sparse.triu(fit.sparse_strengths, k=1).reshape((1, -1)) for fit in fits]
        names, stacked = first.names, sparse.vstack(rows, format="coo")
        pairs, row = np.unique(stacked.col, return_inverse=True)
        curves = sparse.csr_array((stacked.data, (row, stacked.row)), (len(pairs), len(fits)))
        i, j = np.divmod(pairs, len(names))
        return curves, lambda k: canvas.joined([names[i[k]], names[j[k]]], " – ")
    labels = [
        f"{k}{list(at) or ''}" for k, v in first.params.items() for at in np.ndindex(np.shape(v))
    ]
    values = [np.concatenate([np.ravel(value) for value in fit.params.values()]) for fit in fits]
    return sparse.csr_array(np.transpose(values)), lambda k: canvas.short(labels[k])


def _coefficients(ax: Axes, result: PenaltyPath) -> None:
    every, label = _curves(result.fits)
    shown = np.argsort(-abs(every).sum(axis=1), kind="stable")[:MAX_LINES]
    curves, count = every[shown].toarray(), every.shape[0]
    rest = [np.column_stack([result.alphas, curve]) for curve in curves[MAX_NAMED:]]
    fade = float(np.interp(len(rest), [10, MAX_LINES], [0.8, 0.3]))
    ax.add_collection(LineCollection(rest, colors=GREY, linewidths=0.7, alpha=fade))
    ax.axhline(0, color=GREY, linewidth=0.8)
    marker = "o" if len(result.alphas) < 3 else ""
    lines = []
    for k, curve, colour in zip(shown, curves, SERIES[:MAX_NAMED], strict=False):
        lines += ax.plot(result.alphas, curve, color=colour, lw=1.8, marker=marker, label=label(k))
    quantity = getattr(result.best, "strength_name", "estimate").replace("_", " ")
    which = f"The strongest {len(shown)} of " * (len(shown) < count)
    noun = "edge" if isinstance(result.best, GraphFit) else "parameter"
    canvas.dress(ax, "penalty α", quantity, f"{which}{canvas.counted(count, noun)} along the path")
    if lines:
        canvas.key(ax, lines, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)


def _scores(ax: Axes, result: PenaltyPath) -> None:
    alphas, scores, counts, noun = result.alphas, result.scores, result.edge_counts, "edge"
    if counts is None:
        counts, noun = [fit.df for fit in result.fits], "free parameter"
    label = measure = "held-out loss" if result.criterion == "cv" else NAMES[result.criterion]
    if result.errors is not None:
        ax.fill_between(alphas, scores - result.errors, scores + result.errors, color=PALE)
        label += " ± 1 standard error"
    lines = ax.plot(alphas, scores, "o-", color=BLUE, markersize=3, linewidth=1.6, label=label)
    ax.plot(result.alpha, scores[result.index], "o", color=BLUE, markersize=8)
    second = "" if result.beta is None else f", β = {result.beta:.3g}"
    best = f"α = {result.alpha:.3g}{second}, {canvas.counted(counts[result.index], noun)}"
    canvas.dress(ax, "penalty α", measure, f"Best by {NAMES[result.criterion]}: {best}")
    twin = ax.twinx()
    lines += twin.step(alphas, counts, where="mid", color=GREY, linewidth=1.2, label=f"{noun}s")
    canvas.dress(twin, y=f"{noun}s")
    twin.spines["right"].set_visible(True)
    twin.locator_params(axis="y", integer=True)
    canvas.key(ax, lines, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
