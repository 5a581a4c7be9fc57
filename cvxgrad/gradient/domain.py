"""The weights for which a potential is convex on the whole space, with a gradient that is onto.

Each term bounds its Hessian from below, and the domain asks that the sum M(θ) ⪰ floor · I. The
potential is then strongly convex, so its gradient is a bijection and the density has mass 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cvxgrad.convex.conic.cones import Cone, pack, unpack
from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.evaluation.slots import Slot
from cvxgrad.gradient.terms.bound import Bound
from cvxgrad.util.aliases import Array

# The floor where the likelihood itself keeps the tails in place. It equals the default tolerance,
# so that a potential that passes the check is convex outright.
MARGIN = 1e-7

# The floor where a term can bend at the data and be flat beyond them. With no floor, the fit would
# send the mass that the data do not need to infinity; with this one it stays within a few hundred
# standard deviations.
TAIL_FLOOR = 0.01

# Held terms suit a column if they bend within this factor of 1 over its size.
HELD_RANGE = 1e3

# Held terms meet a floor that equals their own bound, and a minimum stays below its pieces,
# whatever the rounding.
ROUNDING = 1e-12

Parts = tuple[tuple[slice, Bound], ...]


@dataclass(frozen=True, eq=False)
class Inequality:
    """constant + Σ bound(θ[span]) ⪰ 0, measured after multiplying entrywise by `units`."""

    name: str
    constant: Array
    parts: Parts
    units: Array
    convexity: bool = True  # If not, it is the semidefiniteness of a parameter.

    def at(self, theta: Array) -> Array:
        """The left side, free of the data's units."""
        return self.units * sum((b.at(theta[span]) for span, b in self.parts), self.constant)

    def violation(self, theta: Array) -> float:
        return -float(np.linalg.eigvalsh(self.at(theta))[0])


class Domain:
    """All that a model asks of its weights: `inequalities`, `sums` and `nonnegative`.

    `sums` maps a label to (a, b) for a constraint aᵀθ = b. `spread` is the size of each variable,
    to which the default floor is relative. In a conic extension, `scale` names the weight τ.
    """

    def __init__(
        self, potential: Potential, floor: float | None, spread: Array, scale: str | None = None
    ) -> None:
        self.potential, self.floor = potential, floor
        self.nonnegative = np.zeros(potential.size, dtype=bool)
        self.sums: dict[str, tuple[Array, float]] = {}
        self.inequalities = list(_convexity(potential, floor, spread))
        for slot in potential.slots:
            domain = slot.term.weight_domain
            self.nonnegative[slot.span] = domain in ("nonnegative", "simplex")
            if domain == "simplex":
                self.sums[f"{slot.name}_simplex"] = _simplex(potential, slot, scale)
            if domain == "psd":
                self.inequalities.append(_semidefinite(slot))

    @cached_property
    def binding(self) -> list[Inequality]:
        """The inequalities that do not follow from the signs of the weights."""
        return [each for each in self.inequalities if not _implied(each, self.nonnegative)]

    @cached_property
    def form(self) -> ConicForm | None:
        """The domain, but for `nonnegative`, as conic data; None if nothing is left."""
        if not self.binding and not self.sums:
            return None
        return _conic_form(self.binding, list(self.sums.values()), self.potential.size)

    def violations(self, theta: Array) -> tuple[tuple[float, str], tuple[float, str]]:
        """By how much θ is outside, and where: at worst for convexity, and for the rest."""
        convexity, others = [(-np.inf, "")], [(0.0, "")]
        for each in self.inequalities:
            where = "" if each.name == "convexity" else each.name
            (convexity if each.convexity else others).append((each.violation(theta), where))
        others += [(abs(a @ theta - b), name) for name, (a, b) in self.sums.items()]
        negative = np.where(self.nonnegative, -theta, 0.0)
        if negative.max(initial=0.0) > 0:
            others.append((negative.max(), self.potential.describe(int(negative.argmax()))))
        return max(convexity), max(others)

    def multipliers(self, witness: Witness | None) -> dict[str, Array | float]:
        """Λ for each inequality and a number for each sum, by label."""
        found: dict[str, Array | float] = {
            each.name: np.zeros_like(each.constant) for each in self.inequalities
        }
        if self.form is not None and witness is not None:
            parts = (witness.multipliers[rows] for _, rows in self.form.blocks())
            found.update({each.name: each.units * unpack(next(parts)) for each in self.binding})
            found.update({name: float(next(parts)[0]) for name in self.sums})
        return found


def _convexity(potential: Potential, floor: float | None, spread: Array) -> Iterator[Inequality]:
    """An inequality for each covariate that shapes the density, or one if there is none."""
    curved = potential.curved_slots
    bounds = {slot: _placed(slot, potential.m) for slot in curved if slot.term.held is None}
    shaping: list[int | None] = [*sorted({s.covariate for s in curved if s.covariate is not None})]
    for k in shaping or [None]:
        held = np.sum([potential.held_bound(covariate) for covariate in {None, k}], axis=0)
        parts = tuple((s.span, bound) for s, bound in bounds.items() if s.covariate in (None, k))
        root = np.sqrt(_sizes(spread, held, parts)) if floor is None else np.ones(potential.m)
        units = root * root[:, None]
        level = _default_floor(units * held, parts) if floor is None else floor
        name = "convexity" if k is None else f"convexity:{potential.covariates[k]}"
        yield Inequality(name, held - level * np.diag(1 / units.diagonal()), parts, units)


def _sizes(spread: Array, held: Array, parts: Parts) -> Array:
    """What the default floor is relative to: the spread, unless held terms are far out of scale.

    Steep ones would lose the floor in their rounding, and flat ones alone could not reach it.
    """
    bends = held.diagonal() * spread
    raised = np.any([(b.linear.diagonal(0, 1, 2) > 0).any(axis=0) for _, b in parts], axis=0)
    usual = np.clip(bends, np.where(raised, 0.0, 1 / HELD_RANGE), HELD_RANGE)
    return spread * np.divide(usual, bends, out=np.ones(len(bends)), where=bends > 0)


def _default_floor(held: Array, parts: Parts) -> float:
    if not any(bound.flattens for _, bound in parts):
        return MARGIN
    # Whoever holds a strongly convex term has chosen a floor of their own.
    own = float(np.linalg.eigvalsh(held)[0])
    return min(own, TAIL_FLOOR) if own > MARGIN else TAIL_FLOOR


def _placed(slot: Slot, m: int) -> Bound:
    own = slot.term.bound(slot.m)
    return replace(own, linear=slot.embed(own.linear, m), matrices=slot.embed(own.matrices, m))


def _semidefinite(slot: Slot) -> Inequality:
    layout = slot.layout()
    entries = (layout == np.arange(slot.size)[:, None, None]).astype(float)
    parts = ((slot.span, Bound.between(entries, entries, signed=False)),)
    return Inequality(
        f"{slot.name}_psd", np.zeros(layout.shape), parts, np.ones(layout.shape), False
    )


def _simplex(potential: Potential, slot: Slot, scale: str | None) -> tuple[Array, float]:
    a = np.zeros(potential.size)
    a[slot.span] = 1.0
    if scale is None:
        return a, 1.0
    a[next(other.span for other in potential.slots if other.name == scale)] = -1.0
    return a, 0.0


def _implied(inequality: Inequality, nonnegative: Array) -> bool:
    """Whether the constant is semidefinite, and so is all that non-negative weights add to it."""
    for span, bound in inequality.parts:
        if not nonnegative[span].all() or (bound.pieces < 0).any():
            return False
    added = [bound.linear for _, bound in inequality.parts if bound.linear.any()]
    matrices = inequality.units * np.concatenate([inequality.constant[None], *added])
    return bool(np.linalg.eigvalsh(matrices).min() >= -ROUNDING)


def _conic_form(
    inequalities: list[Inequality], sums: list[tuple[Array, float]], size: int
) -> ConicForm:
    """b − A(θ, t) in a cone for each inequality, then for each sum, and last t ≤ its pieces.

    There is an auxiliary variable t for each minimum in a bound.
    """
    parts = [part for each in inequalities for part in each.parts if len(part[1].pieces)]
    width, used = size + sum(len(bound.pieces) for _, bound in parts), size
    blocks, below = [], []
    for each in inequalities:
        b = pack(each.units * each.constant)
        A = np.zeros((len(b), width))
        for span, bound in each.parts:
            own = slice(used, used + len(bound.pieces))
            A[:, span] = -pack(each.units * bound.linear).T
            A[:, own] = -pack(each.units * bound.matrices).T
            below.append(_below(bound.pieces, span, own, width))
            used = own.stop
        blocks.append((Cone("psd", len(b)), A, b))
    blocks += [(Cone("zero", 1), np.pad(a, (0, width - size)), np.array([b])) for a, b in sums]
    blocks += [(Cone("nonnegative", len(A)), A, np.zeros(len(A))) for A in below if len(A)]

    def lift(theta: Array) -> Array:
        lowest = [
            (bound.pieces @ theta[span] - ROUNDING * np.abs(bound.pieces * theta[span]).max(axis=2))
            for span, bound in parts
        ]
        return np.concatenate([np.zeros(0), *(each.min(axis=1) for each in lowest)])

    cones, rows, bounds = zip(*blocks, strict=True)
    return ConicForm(size, np.vstack(rows), np.concatenate(bounds), cones, lift=lift)


def _below(pieces: Array, span: slice, own: slice, width: int) -> Array:
    """The rows A for which −A(θ, t) ≥ 0 says tⱼ ≤ pieces[j, k] · θ[span]."""
    A = np.zeros((*pieces.shape[:2], width))
    A[:, :, span] = -pieces
    A[:, :, own] = np.eye(len(pieces))[:, None, :]
    return A.reshape(-1, width)
