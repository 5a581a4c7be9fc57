"""The certificate as a picture: a matrix beside its multipliers, or residuals against tolerance."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm, LinearSegmentedColormap
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from cvxgrad.certificate import Certificate
from cvxgrad.discrete.ising.fit import IsingFit
from cvxgrad.errors import InputError
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.linalg import scaled
from cvxgrad.gaussian.structured.fit import GroupFit
from cvxgrad.plots import canvas
from cvxgrad.plots.canvas import BLUE, GREY, INK, ORANGE, PALE, PLAIN
from cvxgrad.util.aliases import Array

# The most columns whose cells hold numbers, whose cells are ruled, and that all have names.
MAX_NUMBERED, MAX_RULED, MAX_NAMED = 8, 40, 50

# The faintest colours are far from white, which is kept for zero.
STOPS = {
    0: "#a84300",
    0.2: "#e8812f",
    0.499: "#fbd9bd",
    0.501: "#c9def0",
    0.8: "#4f93cf",
    1: "#18508c",
}
SHADES = LinearSegmentedColormap.from_list("signs", list(STOPS.items())).with_extremes(bad="white")

# Residuals below the rounding error of a double are drawn here.
FLOOR = 1e-17


def certificate(fit: Any, *, axes: Any = None) -> Figure:
    """K and W − S side by side, on the correlation scale; for an Ising fit, J and M − T.

    White is zero, to the certificate's tolerance. Complementary slackness says that on an edge
    W − S is at its bound. For MTP2 that is 0, so no cell is coloured in both; under a penalty, dots
    mark the edges. Above 8 columns, related columns are put together. Any other fit, a structured
    Gaussian too, or a bare certificate, is drawn by `residuals`.
    """
    if not isinstance(fit, GaussianFit | IsingFit) or isinstance(fit, GroupFit):
        return residuals(fit, ax=None if axes is None else canvas.panels(axes, 1, (0, 0))[0])
    if len(fit.names) > canvas.MAX_COLUMNS:
        raise InputError(
            f"Matrices are drawn for up to {canvas.MAX_COLUMNS:,} columns, and this fit has "
            f"{len(fit.names):,}. Use cg.plots.residuals(fit)."
        )
    (left, primal), (right, dual) = _matrices(fit)
    p, tol = len(primal), fit.certificate.tol
    order = np.arange(p) if p <= MAX_NUMBERED else _related_together(fit.strengths)
    primal, dual = (np.where(np.abs(M) > tol, M, 0.0)[np.ix_(order, order)] for M in (primal, dual))
    names = np.array(canvas.shortened(fit.names, 16))[order].tolist()
    side = float(np.interp(p, [5, 8, 50, 500], [4.2, 4.8, 7.0, 7.5]))
    found = canvas.panels(axes, 2, (side + 0.3, side + 0.2))
    for ax, matrix, title in zip(found, (primal, dual), (left, right), strict=True):
        _heat(ax, matrix, names)
        canvas.entitle(ax, title)
    both = np.argwhere((primal != 0) & (dual != 0) & ~np.eye(p, dtype=bool))
    if p <= MAX_NAMED:
        x, y = both.T + 0.33 * (p <= MAX_NUMBERED)  # Clear of the numbers.
        found[1].scatter(x, y, min(12, 150 / p), color="white", linewidths=0)
    figure = canvas.figure_of(found[0])
    if axes is None:
        title = f"{_verdict(fit.certificate)}\nWhite is zero. {_reading(fit, len(both))}"
        figure.suptitle(title, fontsize=10, **PLAIN)
    return figure


def residuals(fit: Any, *, ax: Axes | None = None) -> Figure:
    """The residual of each optimality condition of a fit or a certificate, and the tolerance."""
    proof = getattr(fit, "certificate", fit)
    canvas.require(proof, Certificate, "a fit or a certificate")
    rows = proof.rows
    sizes = np.array([row.residual for row in rows])
    top = 100 * max(proof.tol, sizes[np.isfinite(sizes)].max(initial=0.0))
    ax = canvas.named_rows(ax, [canvas.short(row.name, 36) for row in rows])
    ax.set(xscale="log", xlim=(FLOOR / 3, top * 300))
    ax.axvspan(FLOOR / 3, proof.tol, color=BLUE, alpha=0.07, linewidth=0)
    ax.axvline(proof.tol, color=GREY, linestyle="--", linewidth=1)
    ends = sizes.clip(FLOOR, top)
    ax.scatter(ends, range(len(rows)), color=np.where(sizes <= proof.tol, BLUE, ORANGE), zorder=3)
    for k, (size, end) in enumerate(zip(sizes, ends, strict=True)):
        text = f"{size:.1e}" if size else "0"
        ax.annotate(text, (end, k), (7, 0), textcoords="offset points", va="center", fontsize=8)
    return canvas.dress(ax, f"residual (dashed: the tolerance, {proof.tol:g})", "", _verdict(proof))


def _matrices(fit: GaussianFit | IsingFit) -> list[tuple[str, Array]]:
    if isinstance(fit, IsingFit):
        return [("Couplings J", fit.strengths), ("Multipliers M − T", fit.multipliers["coupling"])]
    excess = fit.multipliers["bounds"]
    excess = excess if fit.model.standardize else scaled(excess, 1 / fit.scale)
    return [("Precision K", fit.standardized_precision), ("Multipliers W − S", excess)]


def _verdict(proof: Certificate) -> str:
    if proof.ok:
        return f"Certificate passed: duality gap {proof.gap:.2g}"
    return f"Certificate FAILED: {proof.failures[0].name}"


def _reading(fit: Any, overlaps: int) -> str:
    """What the two matrices show together."""
    if not overlaps:
        return "Off the diagonal, no cell is coloured in both."
    edges = "edges (dots)" if len(fit.names) <= MAX_NAMED else "edges"
    if not fit.certificate.ok:
        return f"On the {edges}, the multipliers should be at their bounds."
    if fit.model.extension:
        return f"On the {edges}, your constraints and penalties move the bounds."
    return f"On the {edges}, the multipliers are at their bounds."


def _related_together(strengths: Array) -> Array:
    """An order of the columns, by average linkage."""
    closeness = squareform(np.abs(strengths), checks=False)
    return leaves_list(linkage(closeness.max() - closeness, "average"))


def _heat(ax: Axes, matrix: Array, names: list[str]) -> None:
    """Colour the entries off the diagonal, by their square roots so that small ones show."""
    p = len(matrix)
    apart = np.where(np.eye(p, dtype=bool), 0.0, matrix)
    top = float(np.abs(apart).max()) or 1.0
    roots = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x))
    image = ax.imshow(
        np.ma.masked_equal(apart, 0.0),
        cmap=SHADES,
        norm=FuncNorm(roots, -top, top),
        interpolation="nearest" if p <= 100 else "antialiased",
        interpolation_stage="rgba",
    )
    steps = np.arange(p + 1) - 0.5
    ax.stairs(steps[1:], steps, baseline=steps[:-1], fill=True, color=PALE, linewidth=0)
    if p <= MAX_RULED:
        ax.hlines(steps, -0.5, p - 0.5, color=PALE, linewidth=0.6)
        ax.vlines(steps, -0.5, p - 0.5, color=PALE, linewidth=0.6)
    cell = 72 * min(canvas.inches(ax)) / p
    if p <= MAX_NUMBERED:
        _number(ax, matrix, np.abs(apart) > 0.4 * top, min(9.0, cell / 4.4))
    elif apart.any():
        bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0.25, 0.025, 0.5)))
        ticks = top * np.array([-1, -0.25, 0, 0.25, 1])
        bar.set_ticks(list(ticks), labels=[_figure(tick) for tick in ticks], fontsize=8)
        bar.ax.set_ylim(-top * (apart < 0).any(), top * (apart > 0).any())
        bar.ax.spines[:].set_visible(False)
    shown = range(0, p, -(-p // MAX_NAMED))
    style = {"fontsize": float(np.clip(0.7 * cell * shown.step, 5, 9)), **PLAIN}
    slant: dict[str, Any] = {"rotation": 40 if p <= 20 else 90, "rotation_mode": "anchor"}
    slant |= {"ha": "right", "va": "center"}
    ax.set_xticks(shown, names[:: shown.step], **slant, **style)
    ax.set_yticks(shown, names[:: shown.step], **style)
    ax.tick_params(length=0, pad=5)
    ax.spines[:].set_color(GREY)
    ax.set(xlim=(-0.5, p - 0.5), ylim=(p - 0.5, -0.5))


def _number(ax: Axes, matrix: Array, dark: Array, size: float) -> None:
    for (i, j), value in np.ndenumerate(matrix):
        colour = "white" if dark[i, j] else INK if value else GREY
        ax.text(j, i, _figure(value), ha="center", va="center", color=colour, fontsize=size)


def _figure(value: float) -> str:
    """About four characters, and never a rounded zero."""
    size = abs(value)
    form = ".0f" if not size or size >= 10 else ".2f" if size >= 0.01 else ".1g"
    return f"{value + 0.0:{form}}".replace("-", "−")
