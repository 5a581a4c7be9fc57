"""Ready-made penalties, for `model.penalized(...)`. Unlike lambdas, they are saved with a fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxgrad.convex.extension import Extension, Parameters
from cvxgrad.errors import InputError
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.problem import SmoothPenalty
from cvxgrad.gradient.terms.base import Term
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array


@dataclass(frozen=True, eq=False)
class Penalty:
    """A penalty of strength `alpha` on the parameter, or parameters, named by `on`."""

    alpha: float | Array
    on: str | tuple[str, ...]

    def __post_init__(self) -> None:
        alpha = np.array(self.alpha)
        if alpha.dtype.kind not in "fiu" or not (np.isfinite(alpha) & (alpha >= 0)).all():
            raise InputError(f"alpha must be finite and not negative; got {self.alpha!r}.")
        on = (self.on,) if isinstance(self.on, str) else tuple(self.on)
        vars(self).update(alpha=alpha.astype(float) if alpha.ndim else float(alpha), on=on)

    def strength(self, shape: tuple[int, ...]) -> Array:
        """`alpha` for each entry of a parameter of this shape."""
        if np.shape(self.alpha) not in ((), shape):
            raise InputError(
                f"alpha has the shape {np.shape(self.alpha)}, but {listing(self.on)} needs one "
                f"number or the shape {shape}."
            )
        return np.broadcast_to(self.alpha, shape)

    def _entries(self, p: Parameters) -> Iterator[tuple[Array, Any]]:
        for name in self.on:
            yield self.strength(p[name].shape).ravel(), p[name].flatten(order="C")


@dataclass(frozen=True, eq=False)
class LassoPenalty(Penalty):
    """Σ α|θ| over the entries, which sets some to exactly 0. `alpha` may have one for each."""

    def __call__(self, p: Parameters) -> Any:
        import cvxpy as cp

        return sum(alpha @ cp.abs(entries) for alpha, entries in self._entries(p))


@dataclass(frozen=True, eq=False)
class RidgePenalty(Penalty):
    """Σ αθ² over the entries, which shrinks them all. `alpha` may have one for each."""

    def __call__(self, p: Parameters) -> Any:
        import cvxpy as cp

        return sum(alpha @ cp.square(entries) for alpha, entries in self._entries(p))


@dataclass(frozen=True, eq=False)
class GroupPenalty(Penalty):
    """α Σ ‖θ‖₂ over groups, which sets whole groups to 0.

    Each parameter in `on` is a group, unless `groups` gives a label for each of its entries.
    """

    groups: tuple[int | str, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.ndim(self.alpha):
            raise InputError("The alpha of a GroupPenalty is a single number.")
        if self.groups is not None:
            vars(self).update(groups=tuple(np.ravel(self.groups).tolist()))

    def __call__(self, p: Parameters) -> Any:
        import cvxpy as cp

        norms = []
        for _, entries in self._entries(p):
            labels = np.zeros(entries.size) if self.groups is None else np.array(self.groups)
            if len(labels) != entries.size:
                raise InputError(f"groups has {len(labels)} labels for {entries.size} entries.")
            norms += [cp.norm(entries[labels == label]) for label in np.unique(labels)]
        return self.alpha * sum(norms)


def split_smooth(extension: Extension, terms: Sequence[Term]) -> tuple[list[Penalty], Extension]:
    """The ridge penalties and the lassos on non-negative weights; and all the rest."""
    signed = {t.label: t.weight_domain in ("free", "psd") for t in terms if t.held is None}
    smooth: list[Penalty] = [
        penalty
        for penalty in extension.penalties
        if isinstance(penalty, LassoPenalty | RidgePenalty)
        and set(penalty.on) <= set(signed)
        and (isinstance(penalty, RidgePenalty) or not any(signed[name] for name in penalty.on))
    ]
    others = tuple(penalty for penalty in extension.penalties if penalty not in smooth)
    return smooth, replace(extension, penalties=others)


def smooth_sum(penalties: Sequence[Penalty], potential: Potential) -> SmoothPenalty:
    """The sum of penalties that `split_smooth` found to be smooth."""
    slots = {slot.name: slot for slot in potential.slots}
    linear, squares = np.zeros((2, potential.size))
    for penalty in penalties:
        total = squares if isinstance(penalty, RidgePenalty) else linear
        for slot in (slots[name] for name in penalty.on):
            np.add.at(total[slot.span], slot.layout(), penalty.strength(slot.shape))
    return SmoothPenalty(linear, 2 * squares)
