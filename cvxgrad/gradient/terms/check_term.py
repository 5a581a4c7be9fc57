"""`check_term`: a numerical test of what a term claims about itself."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cvxgrad.certificate import Condition
from cvxgrad.errors import InputError
from cvxgrad.gradient.terms.base import Term, as_matrices, evaluate
from cvxgrad.report.blocks import Grid, Report
from cvxgrad.report.results import Displayed
from cvxgrad.util.aliases import Array, Seed
from cvxgrad.util.arguments import as_generator

# Points come from normal laws of these spreads: the bulk of standardised data, and its far tails.
SPREADS = (0.1, 0.5, 1.0, 3.0, 30.0, 1000.0)
POINTS = 100
# Of two central differences the better counts, so that neither a kink nor rounding raises an alarm.
STEPS = (1e-4, 1e-6)
# Far above the error of those differences, and far below that of a wrong formula.
TOLERANCE = 1e-5
# The numbers of columns tried in turn when none is given.
WIDTHS = (3, 2, 1, *range(4, 31))


@dataclass(frozen=True, repr=False)
class TermCheck(Displayed):
    """The tests that a term passed, each with its worst relative error."""

    label: str
    m: int
    conditions: tuple[Condition, ...]

    def report(self) -> Report:
        rows = [(row.name, row.formula, f"{row.residual:.1e}") for row in self.conditions]
        note = f"Tested at {POINTS * len(SPREADS)} random points: this is evidence, not proof."
        title = f"The term {self.label!r} passed on {self.m} columns"
        return Report(title, [Grid(("test", "claim", "worst error"), rows), note])


def check_term(term: Term, m: int | None = None, *, rng: Seed = 0) -> TermCheck:
    """Test a term's shapes, derivatives and bounds on curvature, at points near and far.

    A certificate takes these on trust, so run this on any term of your own. `m` is the number of
    columns; by default the term's own, or the first of 3, 2, 1, 4, ... that its `shape` accepts.

    Raises:
        InputError: naming the method at fault and a point that shows it.
    """
    if not isinstance(term, Term):
        raise InputError(f"check_term takes a single term, such as MyTerm(), not {term!r}.")
    m = _width(term) if m is None else m
    generator = as_generator(rng)
    x = np.hstack([spread * generator.standard_normal((m, POINTS)) for spread in SPREADS])
    return check_term_at(term.adapt(generator.standard_normal((m, POINTS))), x, generator)


def check_term_at(term: Term, x: Array, generator: np.random.Generator) -> TermCheck:
    """`check_term` at the points x, of shape (m, n)."""
    G = _finite(term, "hessian", x)
    errors = {
        ("hessian", "is the derivative of gradient"): _derivative_error(term, "gradient", G, x),
        ("hessian", "is symmetric"): _relative(G - G.swapaxes(1, 2), G),
        ("curvature", "bounds hessian below and above"): _curvature_error(term, G),
        ("bound", "stays below the weighted Hessian"): _bound_error(term, G, generator),
    }
    if _has_potential(term, x):
        error = _derivative_error(term, "potential", _finite(term, "gradient", x), x)
        errors = {("gradient", "is the derivative of potential"): error, **errors}
    for (method, claim), error in errors.items():
        if (failed := np.flatnonzero(~(error <= TOLERANCE))).size:
            raise InputError(
                f"In the term {term.label!r}, it is false that {method} {claim}: the relative "
                f"error is {error[failed[0]]:.2g} at x = {x[:, failed[0]].round(4).tolist()}."
            )
    conditions = (Condition(*test, float(error.max())) for test, error in errors.items())
    return TermCheck(term.label, len(x), tuple(conditions))


def _width(term: Term) -> int:
    if term.columns:
        return len(term.columns)
    for m in WIDTHS:
        try:
            term.shape(m)
        except InputError:
            continue
        return m
    raise InputError(f"Give the number of columns of the term {term.label!r}: check_term(term, m).")


def _has_potential(term: Term, x: Array) -> bool:
    try:
        term.potential(x[:, :POINTS])
    except InputError:
        return False
    return True


@np.errstate(all="ignore")
def _finite(term: Term, method: str, x: Array) -> Array:
    """The method's result, refused unless it is finite."""
    values = evaluate(term, method, x)
    if (bad := np.flatnonzero(~np.isfinite(_largest(values)))).size:
        point = x[:, bad[0]].round(4).tolist()
        raise InputError(f"In the term {term.label!r}, {method} is not finite at x = {point}.")
    return values


def _largest(values: Array) -> Array:
    """The largest size at each point."""
    return np.abs(values).reshape(-1, values.shape[-1]).max(axis=0)


def _relative(error: Array, values: Array) -> Array:
    """The error at each point, against the values there or in the bulk, whichever is larger."""
    sizes = _largest(values)
    return _largest(error) / np.maximum(sizes, sizes[: 3 * POINTS].max() or 1.0)


def _derivative_error(term: Term, method: str, claimed: Array, x: Array) -> Array:
    """How far `claimed`, (..., m, n), is from central differences of the method."""
    errors, function = [], partial(_finite, term, method)
    for step in STEPS:
        shifts = step * np.eye(len(x))[:, :, None]
        slopes = [(function(x + shift) - function(x - shift)) / (2 * step) for shift in shifts]
        errors.append(_relative(np.stack(slopes, axis=-2) - claimed, claimed))
    return np.min(errors, axis=0)


def _shortfall(difference: Array) -> Array:
    """How far each matrix in (..., m, m, n) is from positive semidefinite, as (..., n)."""
    return np.minimum(np.linalg.eigvalsh(np.moveaxis(difference, -1, -3))[..., 0], 0)


def _curvature_error(term: Term, G: Array) -> Array:
    p, m, _, n = G.shape
    errors = [np.zeros(n)]
    for sign, limit in zip((1, -1), term.curvature(m), strict=True):
        limits = as_matrices(limit, p, m)
        if (finite := np.isfinite(limits).all(axis=(1, 2))).any():
            errors.append(_relative(_shortfall(sign * (G[finite] - limits[finite, ..., None])), G))
    return np.max(errors, axis=0)


def _bound_error(term: Term, G: Array, generator: np.random.Generator) -> Array:
    """The error of `bound`, with different random weights at each point."""
    p, m, _, n = G.shape
    weights = generator.standard_normal((n, p))
    if term.weight_domain in ("nonnegative", "simplex"):
        weights = np.abs(weights)
    bound = term.bound(m)
    lowest = np.stack([bound.at(theta) for theta in weights], axis=-1)
    return _relative(_shortfall(np.einsum("na,ajkn->jkn", weights, G) - lowest), G)
