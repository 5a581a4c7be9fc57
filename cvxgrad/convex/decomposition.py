"""From a CVXPY problem to its terms."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise

from cvxgrad.convex import evaluation, recognition
from cvxgrad.convex.affine import Reader, constant, linear_parts, unused
from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.cones import (
    Exponential,
    Nonnegative,
    Power,
    SecondOrder,
    Semidefinite,
    Zero,
)
from cvxgrad.convex.atoms.norms import RelativeEntropy
from cvxgrad.convex.atoms.smooth import Entropy, Square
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
    return builder.finished(sign, problem)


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

    def add_objective(self, node: Any, weights: Array, label: str = "", source: Any = None) -> None:
        """Add Σ weights · node. The weights pass down through the affine atoms.

        `source` is the user's atom, where `node` is a piece of another way to write it.
        """
        label, weights = getattr(node, "label", None) or label, np.asarray(weights)
        if node.is_constant():
            self.d += float(np.sum(weights * constant(node)))
        elif isinstance(node, cp.Variable) or (type(node) is MulExpression and node.is_affine()):
            self._add_linear(weights, self.read(node))  # An atom often holds the same product.
        elif isinstance(node, AffAtom):
            for argument, M in linear_parts(node):
                inner = M.adjoint(weights.ravel()) if isinstance(M, Linear) else M * weights
                self.add_objective(argument, np.reshape(inner, argument.shape), label, source)
        elif isinstance(node, cp.transforms.indicator):
            for constraint in node.args:
                self.add_constraint(constraint, constraint.label or label or "indicator")
        else:
            name = label or recognition.atom_name(node)
            self._add_atom(node, weights, name, node if source is None else source)

    def _add_linear(self, weights: Array, z: Affine) -> None:
        self.c[: z.A.shape[1]] += z.A.adjoint(weights.ravel())
        self.d += float(np.vdot(weights, z.b))

    def _add_atom(self, node: Any, weights: Array, name: str, source: Any) -> None:
        is_nested = not all(argument.is_affine() for argument in node.args)
        if not is_nested and (simpler := recognition.rewritten(node)) is not None:
            self.add_objective(simpler, weights, name, source)
        elif not is_nested and (found := recognition.recognise(node, weights)) is not None:
            # The other atoms are infinite outside their domains, so the gap tells.
            edge = any(isinstance(atom, FINITE_ON_EDGE) for atom, _ in found)
            terms = [self._term(*each) for each in found]
            self._add_part(name, source, terms, [*evaluation.domain(source)] if edge else [])
        else:
            self._add_cone_form(node, weights, name, source)

    def _term(self, atom: Atom, written: Any) -> Term:
        z = self.read(written)
        if isinstance(atom, recognition.SYMMETRIC):
            z = z.times(0.5) + z.taken(positions(z.b.shape).T, 0.5)
        if isinstance(atom, Nonnegative) and (vacuous := np.isposinf(z.b)).any():
            # Each z ≥ 0 that an infinite bound makes vacuous becomes 1 ≥ 0.
            z = z.taken(positions(z.b.shape), ~vacuous).shifted(vacuous)
        return Term(atom, z, written)

    def _add_cone_form(self, node: Any, weights: Array, name: str, source: Any) -> None:
        used = weights != 0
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
        with _naming(source):
            new, size = rescale(node)
            unit = float(positive(np.max(np.abs(weights) * size)))
            form = compile_cones(rescale.variables, [], cp.sum(cp.multiply(weights / unit, new)))
        z = self._with_auxiliaries(stacked(rescale.arguments), form)
        slope = np.zeros(len(z.b)) if form.c is None else unit * form.c
        self._add_linear(slope, z)
        self.d += unit * form.d
        terms = _cone_terms(form, z)
        if form.P is not None:
            R = recognition.root(form.P * unit / 2)
            terms.append(Term(Square(), z.mapped(Linear(R), R.shape[:1])))
        excess = partial(_excess, node, weights, self.read.slots, z, slope, unit * form.d)
        self._add_part(name, source, terms, [*evaluation.domain(node)], excess=excess)

    def add_constraint(self, constraint: Any, name: str) -> None:
        if not constraint.size:
            return
        if found := recognition.recognise_constraint(constraint):
            terms, price = [self._term(*each) for each in found[0]], found[1]
        else:
            with _naming(constraint):
                terms, price = self._cone_form(constraint)
        implied = [each for side in constraint.args for each in evaluation.domain(side)]
        multiplier = partial(_multiplier, price)
        self._add_part(name, constraint, terms, [constraint, *implied], multiplier=multiplier)

    def _cone_form(self, constraint: Any) -> tuple[list[Term], recognition.Price]:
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
        rows = form.A[:, : s.size].tocsc().indices  # Each entry of s is in one nonnegative row.
        return _cone_terms(form, z), lambda y: y[rows].reshape(size.shape) / size

    def _with_auxiliaries(self, theta: Affine, form: ConicForm) -> Affine:
        """x ↦ (θ, t), where the form's t are new entries of x."""
        start, more = len(self.c), form.auxiliary_count
        self.c = np.concatenate([self.c, np.zeros(more)])
        return with_auxiliaries(theta, more, start)

    def _add_part(
        self, name: str, source: Any, terms: list[Term], holds: list[Any], **how: Any
    ) -> None:
        """`holds` are the constraints by which the check judges it."""
        for term in terms:
            with np.errstate(all="ignore"):
                sums = term.argument(np.ones(term.A.shape[1]))
            if not (np.isfinite(sums).all() and np.isfinite(term.atom.weight).all()):
                raise InputError(f"{shown(source)} holds a number that is missing or infinite.")
        name = unused(name, self.parts)
        own = range(len(self.terms), len(self.terms) + len(terms))
        violation = partial(_violation, holds, self.read.slots) if holds else None
        is_constraint = isinstance(source, cp.Constraint)
        self.parts[name] = Part(name, source, own, is_constraint, violation, **how)
        self.terms += terms

    def finished(self, sign: float, source: cp.Problem) -> Decomposition:
        if not (np.isfinite(self.c).all() and np.isfinite(self.d)):
            raise InputError("The objective holds a number that is missing or infinite.")
        terms = tuple(
            replace(term, argument=term.argument.widened(len(self.c))) for term in self.terms
        )
        parts, slots = tuple(self.parts.values()), tuple(self.read.slots.values())
        return Decomposition(
            self.c, self.d, terms, parts, slots, self.read.size, sign, source, self.units
        )


@contextmanager
def _naming(source: Any) -> Iterator[None]:
    try:
        yield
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
            case "zero" | "nonnegative":
                terms.append(Term(Zero() if kind == "zero" else Nonnegative(), s.reshaped(-1)))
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


def _multiplier(price: recognition.Price, ys: Sequence[Array]) -> Any:
    values = 0.0 - price(np.concatenate([np.ravel(y) for y in ys]))
    return float(values) if np.ndim(values) == 0 else values
