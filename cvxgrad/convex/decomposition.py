"""From a CVXPY problem to its terms."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.elementwise.elementwise import Elementwise

from cvxgrad.convex import evaluation
from cvxgrad.convex.affine import Reader, constant, pulled_back, unused
from cvxgrad.convex.atoms.cones import (
    Exponential,
    Nonnegative,
    Power,
    SecondOrder,
    Semidefinite,
    Zero,
)
from cvxgrad.convex.atoms.norms import RelativeEntropy
from cvxgrad.convex.atoms.smooth import Entropy
from cvxgrad.convex.conic.cones import packing
from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.conic.program import compile_cones
from cvxgrad.convex.linear import (
    Affine,
    Linear,
    exact_product,
    positions,
    stacked,
    with_auxiliaries,
)
from cvxgrad.convex.recognition import (
    by_cone,
    recognise,
    recognise_bound,
    recognise_constraint,
    squares,
)
from cvxgrad.convex.sizes import inferred_units
from cvxgrad.convex.terms import Decomposition, Part, Slot, Term
from cvxgrad.convex.units import Rescaler, positive
from cvxgrad.convex.validation import require_convex, shown
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array

FINITE_ON_EDGE = (Nonnegative, Entropy, RelativeEntropy)


def decompose(
    problem: cp.Problem, units: Mapping[int, Any] | None = None, first: Sequence[cp.Variable] = ()
) -> Decomposition:
    """The terms of a DCP problem, at its parameters' present values.

    Args:
        problem: minimises or maximises.
        units: the usual size of a variable's entries, by its id. They scale the cone forms,
            and are inferred where they are not given.
        first: variables that x starts with, whether or not the problem has them.

    Raises:
        InputError: naming what is not convex, not real, not finite, or has no value.
    """
    require_convex(problem)
    variables = list({each.id: each for each in [*first, *problem.variables()]}.values())
    sign = 1.0 if isinstance(problem.objective, cp.Minimize) else -1.0
    builder = _Builder(problem, variables, units or {})
    builder.add_objective(problem.objective.expr, np.full(problem.objective.expr.shape, sign))
    for k, constraint in enumerate(problem.constraints):
        builder.add_constraint(constraint, constraint.label or f"constraint_{k}")
    for variable in variables:
        for constraint in variable.domain:
            builder.add_constraint(constraint, f"{variable.name()}_domain")
    return builder.finished(sign, problem.objective.expr)


class _Builder:
    """Collects the terms, while cone forms add auxiliaries to the end of x."""

    def __init__(
        self, problem: cp.Problem, variables: Sequence[cp.Variable], units: Mapping[int, Any]
    ) -> None:
        self.read = read = Reader(variables)
        self.c, self.d = np.zeros(read.size), 0.0
        self.terms: list[Term] = []
        self.parts: dict[str, Part] = {}
        known = np.full(read.size, np.nan)
        for key, unit in units.items():
            columns = read.slots[key].columns
            known[columns[columns >= 0]] = np.broadcast_to(unit, columns.shape)[columns >= 0]
        self.units = cache(partial(inferred_units, problem, read, known))

    def add_objective(self, node: Any, weights: Array, label: str | None = None) -> None:
        """Add Σ weights · node. The weights pass down through the affine atoms."""
        label, weights = getattr(node, "label", None) or label, np.asarray(weights)
        if node.is_constant():
            self.d += float(np.sum(weights * constant(node)))
        elif isinstance(node, cp.Variable):
            columns = self.read.slots[node.id].columns
            np.add.at(self.c, columns[columns >= 0], weights[columns >= 0])
        elif self.read.knows(node):
            self._add_linear(weights, self.read(node))
        elif isinstance(node, AffAtom):
            for argument, inner in pulled_back(node, weights):
                self.add_objective(argument, inner, label)
        elif isinstance(node, cp.transforms.indicator):
            for constraint in node.args:
                self.add_constraint(constraint, constraint.label or label or "indicator")
        else:
            self._add_atom(node, weights, label or atom_name(node))

    def _add_linear(self, weights: Any, z: Affine) -> None:
        weights = np.broadcast_to(weights, z.b.shape).ravel()
        self.c[: z.A.shape[1]] += z.A.adjoint(weights)
        self.d += float(weights @ z.b.ravel())

    def _add_atom(self, node: Any, weights: Array, name: str) -> None:
        slots = self.read.slots
        if found := recognise(node, weights, self.read):
            for factor, z in found.linear:
                self._add_linear(factor, z)
            self.d += found.offset
            # The other atoms are infinite outside their domains, so the gap tells.
            edge = any(isinstance(term.atom, FINITE_ON_EDGE) for term in found.terms)
            violation = partial(_violation, [*evaluation.domain(node)], slots) if edge else None
            self._add_part(name, node, found.terms, False, violation=violation)
            return
        source, used = node, weights != 0
        aligned = all(each.shape in ((), node.shape) for each in node.args)
        if isinstance(node, Elementwise) and aligned and not used.all():
            # An entry of weight 0 keeps only its domain, since its auxiliary could run away.
            for constraint in filter(lambda each: each.is_dcp(), node._domain()):
                self.add_constraint(constraint, f"{name}_domain")
            if not used.any():
                return
            node = node.copy([each[used] if each.ndim else each for each in node.args])
            weights = weights[used]
        rescale = Rescaler(self.read, self.units())
        new, size = _naming(node, lambda: rescale(node))
        unit = float(positive(np.max(np.abs(weights) * size)))
        cost = cp.sum(cp.multiply(weights / unit, new))
        form = _naming(node, lambda: compile_cones(rescale.variables, [], cost))
        z = self._with_auxiliaries(stacked(rescale.arguments), form)
        slope = np.zeros(len(z.b)) if form.c is None else unit * form.c
        self._add_linear(slope, z)
        self.d += unit * form.d
        terms = _cone_terms(form, z) + ([] if form.P is None else squares(form.P * unit / 2, z))
        self._add_part(
            name,
            source,
            terms,
            False,
            violation=partial(_violation, [*evaluation.domain(node)], slots),
            excess=partial(_excess, node, weights, slots, z, slope, unit * form.d),
        )

    def add_constraint(self, constraint: Any, name: str) -> None:
        if not constraint.size:
            return
        implied = [each for side in constraint.args for each in evaluation.domain(side)]
        violation = partial(_violation, [constraint, *implied], self.read.slots)
        multiplier: Callable[..., Any]
        if terms := recognise_constraint(constraint, self.read):
            multiplier = partial(_multiplier, constraint)
        elif bound := recognise_bound(constraint, self.read):
            terms, multiplier = [bound[0]], partial(_price, bound[1], constraint.shape)
        else:
            terms, multiplier = _naming(constraint, lambda: self._cone_form(constraint))
        terms = [_without_infinite_bounds(term) for term in terms]
        self._add_part(name, constraint, terms, True, violation=violation, multiplier=multiplier)

    def _cone_form(self, constraint: Any) -> tuple[list[Term], Callable[..., Any]]:
        """g(x) ≤ 0 is compiled as g(x) + s ≤ 0 at s = 0, whose slope in s is the multiplier."""
        if not isinstance(constraint, cp.constraints.Inequality | cp.NonNeg | cp.NonPos):
            raise ValueError("it has no exact cone form")
        g = -constraint.expr if isinstance(constraint, cp.NonNeg) else constraint.expr
        rescale = Rescaler(self.read, self.units())
        new, size = rescale(g)
        if constraint.args[-1].is_constant() and g is not constraint.args[0]:
            share = np.max(np.abs(constant(constraint.args[-1])) / positive(size))
            if 0 < share < 1e-2:
                rescale = Rescaler(self.read, self.units())
                new, size = rescale(g, share)
        s, size = cp.Variable(g.shape), positive(size)
        bounded = [cp.multiply(1 / size, new) + s <= 0]
        form = compile_cones([s, *rescale.variables], bounded, cp.Constant(0.0))
        nothing = self.read(cp.Constant(np.zeros(g.shape)))
        z = self._with_auxiliaries(stacked([nothing, *rescale.arguments]), form)
        return _cone_terms(form, z), partial(_slope, form, size)

    def _with_auxiliaries(self, theta: Affine, form: ConicForm) -> Affine:
        """x ↦ (θ, t), where the form's t are new entries of x."""
        start, more = len(self.c), form.auxiliary_count
        self.c = np.concatenate([self.c, np.zeros(more)])
        return with_auxiliaries(theta, more, start)

    def _add_part(self, name: str, source: Any, terms: list[Term], *more: Any, **how: Any) -> None:
        for term in terms:
            with np.errstate(all="ignore"):
                sums = term.argument(np.ones(term.A.shape[1]))
            if not (np.isfinite(sums).all() and np.isfinite(term.atom.weight).all()):
                raise InputError(f"{shown(source)} holds a number that is missing or infinite.")
        name = unused(name, self.parts)
        own = range(len(self.terms), len(self.terms) + len(terms))
        self.parts[name] = Part(name, source, own, *more, **how)
        self.terms += terms

    def finished(self, sign: float, objective: Any) -> Decomposition:
        if not (np.isfinite(self.c).all() and np.isfinite(self.d)):
            raise InputError("The objective holds a number that is missing or infinite.")
        terms = tuple(Term(term.atom, term.argument.widened(len(self.c))) for term in self.terms)
        parts, slots = tuple(self.parts.values()), tuple(self.read.slots.values())
        return Decomposition(
            self.c, self.d, terms, parts, slots, self.read.size, sign, objective, self.units
        )


def atom_name(node: Any) -> str:
    """What the user called to make this atom."""
    kind = type(node).__name__.removesuffix("Approx").removesuffix("Atom")
    if kind == "quad_over_lin" and node.args[1].is_constant():
        return "sum_squares"
    if kind == "Power":
        return {2.0: "square", 0.5: "sqrt", -1.0: "inv_pos"}.get(float(constant(node.p)), "power")
    names = {"Pnorm": "norm", "QuadForm": "quad_form", "GeoMean": "geo_mean", "normNuc": "nuclear"}
    return names.get(kind, kind.lower())


def _naming(source: Any, compiling: Callable[[], Any]) -> Any:
    try:
        return compiling()
    except InputError:
        raise
    except (cp.SolverError, ValueError, TypeError, NotImplementedError, AssertionError) as error:
        raise InputError(f"{shown(source)} cannot be put in cone form: {error}") from error


def _cone_terms(form: ConicForm, z: Affine) -> list[Term]:
    """b − Az in the form's cones, with a term for each run of cones of one kind and size."""
    slack = Affine(Linear(exact_product(-form.A, z.A.plain)), exact_product(-form.A, z.b, form.b))
    terms = []
    for (kind, size), run in groupby(form.blocks(), lambda each: (each[0].kind, each[0].size)):
        cones, rows = zip(*run, strict=True)
        s = slack.taken(np.arange(rows[0].start, rows[-1].stop).reshape(-1, size))
        match kind:
            case "zero":
                terms.append(Term(Zero(), s.reshaped(-1)))
            case "nonnegative":
                terms.append(Term(Nonnegative(), s.reshaped(-1)))
            case "second_order":
                terms.append(Term(SecondOrder(), s))
            case "exponential":
                terms.append(Term(Exponential(), s))
            case "power":
                terms.append(Term(Power(exponents=np.array([c.exponents for c in cones])), s))
            case "psd":
                order = cones[0].order
                unpack = Linear(packing(order).T.tocsr())
                each = (s.taken(row).mapped(unpack, (order, order)) for row in positions(s.b.shape))
                terms += [Term(Semidefinite(), matrix) for matrix in each]
    return terms


def _without_infinite_bounds(term: Term) -> Term:
    """Each z ≥ 0 that an infinite bound makes vacuous becomes 1 ≥ 0."""
    vacuous = np.isposinf(term.b) & isinstance(term.atom, Nonnegative)
    z = Affine(term.A, np.where(vacuous, 0.0, term.b))
    return Term(term.atom, z.times(~vacuous).shifted(vacuous)) if vacuous.any() else term


def _point(slots: Mapping[int, Slot], x: Array, units: Array) -> evaluation.Point:
    return lambda variable: (slots[variable.id].read(x), slots[variable.id].read(units))


def _violation(
    constraints: Iterable[Any], slots: Mapping[int, Slot], x: Array, units: Array
) -> float:
    point = _point(slots, x, units)
    return max((evaluation.violation(each, point) for each in constraints), default=0.0)


def _excess(
    node: Any, weights: Array, slots: Mapping[int, Slot], z: Affine, c: Array, d: float, x: Array
) -> float:
    used = weights != 0
    value = weights[used] @ evaluation.value_of(node, _point(slots, x, x))[used]
    return float(np.nan_to_num(value, nan=np.inf, posinf=np.inf) - c @ z(x[: z.A.shape[1]]) - d)


def _multiplier(constraint: Any, ys: Sequence[Array]) -> Any:
    """A cone with several arguments has their multipliers one after another."""
    if isinstance(constraint, cp.constraints.PSD):
        return -np.reshape(ys, constraint.shape)
    if len(constraint.args) == 1 or ys[0].shape == constraint.shape:
        return _plain(-ys[0])
    parts, start = [], 0
    for k, argument in enumerate(constraint.args):
        index = by_cone(constraint, k, positions(argument.shape))
        parts.append(np.empty(argument.size))
        parts[-1][index] = -ys[0][:, start : start + index.shape[1]]
        start += index.shape[1]
    return np.concatenate(parts)


def _price(placing: Linear, shape: tuple[int, ...], ys: Sequence[Array]) -> Any:
    return _plain(-placing.adjoint(ys[0].ravel()).reshape(shape))


def _slope(form: ConicForm, size: Array, ys: Sequence[Array]) -> Any:
    """Only nonnegative rows hold s, and they follow the equalities."""
    y = -np.concatenate([y for y in ys if y.ndim == 1])
    return _plain((y @ form.A[: len(y), : size.size]).reshape(size.shape) / size)


def _plain(values: Array) -> Any:
    return float(values) if np.ndim(values) == 0 else values + 0.0
