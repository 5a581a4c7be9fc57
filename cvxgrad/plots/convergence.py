"""The duality gap, closing as a solver works."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cvxgrad.errors import InputError
from cvxgrad.fit import Fit
from cvxgrad.gradient.compound import CompoundFit
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import GREY, SERIES
from cvxgrad.util.aliases import Array

# Smaller gaps are rounding error, and are drawn here.
FLOOR = 1e-16

# Beyond this many iterations the axis is logarithmic, so that quick solvers stay visible.
MAX_LINEAR = 60


def gap(fits: Any, *, ax: Axes | None = None) -> Figure:
    """The certificate's dual bound less the objective, at each iteration of one fit or several.

    CVXPY's solvers keep no history: a ring marks the duality gap of the solver's own answer, and
    the polishing steps follow it. `fits` is a fit, a list, or a dictionary by label.
    """
    runs = _runs(fits)
    histories = [_history(fit) for _, fit in runs]
    ax, lines, rings = canvas.panel(ax, (6.2, 4.0)), [], []
    ring: dict[str, Any] = {"marker": "o", "ms": 8, "mfc": "white", "linestyle": ""}
    for (label, fit), (steps, gaps), colour in zip(runs, histories, cycle(SERIES)):
        polished = fit.solver_stats.gap_before_polish is not None
        note = " (only the end is recorded)" if len(steps) == 1 < steps[0] and not polished else ""
        lines += ax.plot(steps, gaps, "o-", color=colour, ms=4, linewidth=1.6, label=label + note)
        if polished:
            ax.plot(steps[:1], gaps[:1], color=colour, **ring)
            rings = [Line2D([], [], color=GREY, label="before polishing", **ring)]
    allowed = max(fit.certificate.tol * max(1.0, abs(fit.objective)) for _, fit in runs)
    tolerance = ax.axhline(allowed, color=GREY, linestyle="--", linewidth=1, label="tolerance")
    ax.set_yscale("log")
    last = max(steps[-1] for steps, _ in histories)
    if last > MAX_LINEAR:
        ax.set_xscale("symlog", linthresh=10)
        ticks = [0, 5, *np.outer(10 ** np.arange(1, len(str(last))), [1, 3]).ravel()]
        ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    else:
        ax.locator_params(axis="x", integer=True)
    ax.set_xlim(-0.4, last * (1.3 if last > MAX_LINEAR else 1.03) + 0.4)
    canvas.key(ax, [*lines, *rings, tolerance], loc="best")
    return canvas.dress(ax, "iteration", "dual bound − objective", "The gap closing")


def _runs(fits: Any) -> list[tuple[str, Fit]]:
    """Each convex fit with a label: the user's, or else its solver, or else its model too."""
    runs: list[tuple[str | None, Fit]] = []
    for label, fit in canvas.labelled(fits):
        canvas.require(fit, Fit, "fits")
        if isinstance(fit, CompoundFit):
            runs += [(canvas.joined(filter(None, [label, k])), f) for k, f in fit.parts.items()]
        else:
            runs.append((label, fit))
    solvers = [fit.solver_stats.solver for _, fit in runs]
    distinct = len(set(solvers)) == len(solvers)
    return [
        (label or (solver if distinct else f"{canvas.short(fit.title, 40)} ({solver})"), fit)
        for (label, fit), solver in zip(runs, solvers, strict=True)
    ]


def _history(fit: Fit) -> tuple[Array, Array]:
    """The iterations that were recorded, and the gap at each."""
    stats, proof = fit.solver_stats, fit.certificate
    if not stats.values and stats.gap_before_polish is None:
        raise InputError(
            f"A {type(fit).__name__} keeps no objective by iteration. "
            "cg.plots.residuals(fit) draws its certificate."
        )
    # Measured back from the end, since EM records a likelihood that is on a scale of its own.
    values = np.array(stats.values)
    gaps = np.abs(values[-1:] - values) + proof.gap
    if stats.gap_before_polish is None:
        first = max(0, stats.iterations + 1 - len(gaps))
    else:
        polished = gaps[1:] if len(gaps) > 1 else gaps
        gaps, first = np.array([stats.gap_before_polish, *polished]), stats.iterations
    return first + np.arange(len(gaps)), np.maximum(gaps, FLOOR)
