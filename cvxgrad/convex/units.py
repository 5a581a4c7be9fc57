"""An expression rewritten so that each of its atoms takes arguments of about size 1.

CVXPY's cone forms hold constants: x² ≤ t becomes ‖(2x, t − 1)‖ ≤ t + 1, in which a t of 1e-12 is
lost. Written as s² (x/s)², the same expression keeps its digits in any units.
"""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.wraps import nonneg_wrap, nonpos_wrap, symmetric_wrap
from cvxpy.atoms.elementwise.elementwise import Elementwise

from cvxgrad.convex.affine import constant
from cvxgrad.convex.evaluation import SMALLEST, affine_size
from cvxgrad.convex.linear import Affine
from cvxgrad.util.aliases import Array

# Atoms with f(s · arguments) = s · f(arguments) for every s > 0.
HOMOGENEOUS = (
    {"abs", "maximum", "minimum", "max", "min", "cummax", "sum_largest", "GeoMean"}
    | {"norm1", "norm_inf", "Pnorm", "normNuc", "sigma_max", "lambda_max", "lambda_sum_largest"}
    | {"rel_entr", "kl_div"}
)

# For these, scaling argument k by s scales the value by s to the power k of the tuple.
DEGREES = {"quad_over_lin": (2, -1), "QuadForm": (2, 1), "MatrixFrac": (2, -1), "tr_inv": (-1,)}
DEGREES["dotsort"] = (1, 1)


class Rescaler:
    """Rewrites expressions in new `variables` of size 1, which stand for the `arguments`."""

    def __init__(self, read: Callable[[Any], Affine], units: Array) -> None:
        self._read, self._units = read, units
        self.variables: list[cp.Variable] = []
        self.arguments: list[Affine] = []

    def __call__(self, node: Any, share: float = 1.0) -> tuple[Any, Array]:
        """The same function, and its entries' sizes. Expect a value of `share` times that size."""
        if node.is_constant():
            return cp.Constant(constant(node)), np.abs(constant(node))
        if node.is_affine():
            return self._stand_in(node)
        if isinstance(node, AffAtom):
            kept = [(a, None) if a.is_constant() else self(a, share) for a in node.args]
            return node.copy([new for new, _ in kept]), affine_size(node, [s for _, s in kept])
        return self._atom(node, share)

    def _stand_in(self, node: Any) -> tuple[Any, Array]:
        z = self._read(node)
        size = z.size(self._units)
        self.variables.append(variable := cp.Variable(node.shape))
        self.arguments.append(z.times(1 / positive(size)))
        new = _times(positive(size), variable)
        if node.is_nonneg() or node.is_nonpos():  # CVXPY's rules for nested atoms use signs.
            new = nonneg_wrap(new) if node.is_nonneg() else nonpos_wrap(new)
        return new, size

    def _atom(self, node: Any, share: float) -> tuple[Any, Array]:
        kind = type(node).__name__.removesuffix("Approx")
        if kind == "PerspectiveAtom":  # Its arguments must be variables.
            own = [cp.Variable(each.shape, nonneg=each.is_nonneg()) for each in node.args]
            self.variables += own
            self.arguments += map(self._read, node.args)
            return node.copy(own), np.ones(node.shape)
        arguments, sizes = map(list, zip(*map(self, node.args), strict=True))
        entrywise = isinstance(node, Elementwise)
        scales = [positive(size if entrywise else size.max()) for size in sizes]
        if kind in HOMOGENEOUS:
            common = (
                positive(np.max(np.broadcast_arrays(*sizes), axis=0)) if entrywise else scales[0]
            )
            return _scaled(node, arguments, [common] * len(sizes), common)
        if kind in DEGREES or kind == "Power":
            degrees = DEGREES.get(kind) or (float(constant(node.p)),)
            if degrees[0] > 1:
                scales[0] = scales[0] * max(share ** (1 / degrees[0]), SMALLEST)
            factor = np.prod([s**degree for s, degree in zip(scales, degrees, strict=True)], axis=0)
            return _scaled(node, arguments, scales, factor)
        z, s, ones = arguments[0], scales[0], np.ones(node.shape)
        match kind:
            case "HuberAtom":
                M = float(constant(node.M))
                unit = min(float(s.max()) * max(share**0.5, SMALLEST), M) or 1.0
                return unit**2 * cp.huber(z / unit, M / unit), s * np.minimum(s, 2 * M)
            case "log":
                return cp.log(_times(1 / s, z)) + np.log(s), ones
            case "entr":
                if z.is_affine():
                    return _times(s, cp.entr(_times(1 / s, z))) - _times(np.log(s), z), s
            case "log_det" if z.ndim == 2:
                roots = np.sqrt(positive(sizes[0].diagonal()))
                unit = _times(1 / np.outer(roots, roots), z)
                return cp.log_det(unit) + 2 * np.log(roots).sum(), ones
            case "von_neumann_entr":
                return node.copy([symmetric_wrap(z)]), ones
        return node.copy(arguments), ones


def positive(size: Any) -> Array:
    """Sizes to divide by: 1 in place of 0 or infinity."""
    return np.where((size > 0) & np.isfinite(size), size, 1.0)


def _scaled(node: Any, arguments: list[Any], scales: list[Any], factor: Any) -> tuple[Any, Array]:
    inner = node.copy([_times(1 / s, each) for s, each in zip(scales, arguments, strict=True)])
    return _times(factor, inner), np.broadcast_to(factor, node.shape)


def _times(factor: Any, expression: Any) -> Any:
    if expression.is_constant():
        return cp.Constant(factor * constant(expression))
    return cp.multiply(factor, expression)
