"""A decomposed problem in words: its primal, its Lagrangian, its dual and the KKT conditions."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.trace import Trace

from cvxgrad.certificate import Rule
from cvxgrad.convex.adjoints import total
from cvxgrad.convex.atoms.cones import ConeAtom, Zero
from cvxgrad.convex.dual import Dual, Multiplier, weighted_sum
from cvxgrad.convex.printing import Printer
from cvxgrad.convex.terms import Decomposition
from cvxgrad.explanation import Explanation, in_words

# What a smooth atom's dual variable is at the optimum.
GRADIENTS = {
    "Log": "1 / {}",
    "Exp": "exp({})",
    "Logistic": "1 / (1 + exp(−{}))",
    "Entropy": "1 + log({})",
    "Square": "2 {}",
    "Huber": "the slope of huber at {}",
    "LogSumExp": "softmax({})",
    "LogDet": "{}⁻¹",
}

# A problem with more terms than this is shown by its first ones.
MOST_TERMS = 30


def explanation_of(problem: Decomposition, title: str = "") -> Explanation:
    return _Writer(problem).explanation(title)


class _Writer:
    def __init__(self, problem: Decomposition) -> None:
        self.problem, self.dual = problem, Dual(problem)
        self.constraints = [part for part in problem.parts if part.is_constraint]
        self.printer = Printer(
            [problem.source.objective, *(part.source for part in self.constraints)]
        )
        self.arguments = {each: _argument(each) for each in self.dual.multipliers[:MOST_TERMS]}

    def rule(self, name: str, *nodes: Any, text: str = "{}", label: str = "") -> Rule:
        return self.printer.rule(name, text.format(*map(self.printer, nodes)), label)

    def explanation(self, title: str) -> Explanation:
        problem, goals = self.problem, ("minimise", "maximise")[:: int(self.problem.sign)]
        labelled = [(part.name, part.source) for part in self.constraints]
        primal = self._program(goals[0], problem.source.objective.expr, labelled)
        lagrangian = tuple(self._lagrangian())
        labelled = [(each.label, each) for each in self.dual.constraints]
        dual = self._program(goals[1], self.dual.objective(problem.sign), labelled)
        conditions = tuple(self._conditions())
        title = title or "A convex problem and its dual"
        return Explanation(title, primal, dual, conditions, tuple(self._symbols()), lagrangian)

    def _program(
        self, goal: str, objective: Any, labelled: list[tuple[str, Any]]
    ) -> tuple[Rule, ...]:
        rules = [self.rule(goal, objective)]
        for k, (label, constraint) in enumerate(labelled[:MOST_TERMS]):
            rules.append(self.rule("" if k else "subject to", constraint, label=label))
        if len(labelled) > MOST_TERMS:
            rules.append(in_words("", f"and {len(labelled) - MOST_TERMS} more"))
        return tuple(rules)

    def _lagrangian(self) -> Iterator[Rule]:
        """Each function takes a variable z, which a multiplier ties to the function's argument."""
        sign, summands = self.problem.sign, []
        for slot in self.dual.slots:
            x = slot.variable or cp.Variable(slot.columns.shape, name=slot.name)
            summands += [(sign * k, _pairing(c, x)) for k, c in self.dual.cost(slot)]
        lines = [summands + [(sign, cp.Constant(self.problem.d))] * bool(self.problem.d)]
        for each, (z, argument) in self.arguments.items():
            atom, (factor, y), summands = each.term.atom, each.weighted, []
            if not isinstance(atom, ConeAtom):
                weight, value = weighted_sum(atom.weight, atom.expression(z))
                summands.append((sign * weight, value))
                argument = argument - z
            summands.append((sign * factor, _pairing(y, argument)))
            lines.append(summands)
        for k, line in enumerate(filter(None, lines)):
            text = self.printer(total(line))
            continued = f"− {text[1:]}" if text.startswith("−") else f"+ {text}"
            yield self.printer.rule("", continued) if k else self.printer.rule("L =", text)
        goal = "minimum" if sign > 0 else "maximum"
        yield in_words("", f"The dual objective is its {goal} over the variables and each z.")

    def _conditions(self) -> Iterator[Rule]:
        dual = self.dual
        for slot in dual.slots[:MOST_TERMS]:
            side = total(dual.pulls(slot, dual.multipliers) + dual.cost(slot))
            yield self.rule(f"stationarity in {slot.name}", side, text="{} = 0")
        for part in self.constraints[:MOST_TERMS]:
            yield self.rule("primal feasibility", part.source)
        for each, (z, argument) in self.arguments.items():
            atom = each.term.atom
            if atom.smooth:
                text = "{} = " + GRADIENTS[type(atom).__name__]
                yield self.rule(f"stationarity in {z.name()}", each.u, z, text=text)
                continue
            for constraint in each.domain():
                yield self.rule("dual feasibility", constraint)
            if not isinstance(atom, ConeAtom):
                value = total([weighted_sum(atom.weight, atom.expression(z))])
                yield self.rule(
                    f"stationarity in {z.name()}", _pairing(each.u, z), value, text="{} = {}"
                )
            elif not isinstance(atom, Zero):
                yield self.rule(
                    "complementary slackness", _pairing(each.u, argument), text="{} = 0"
                )

    def _symbols(self) -> Iterator[Rule]:
        for each, (z, argument) in self.arguments.items():
            kind = "constraint" if each.part.is_constraint else "term"
            yield in_words(
                each.u.name(), f"the multiplier of the {kind} {each.part.name}{_size(z.shape)}"
            )
            if each.term.written is None:
                words = f"the affine argument of {type(each.term.atom).__name__} in that {kind}"
                yield in_words(argument.name(), words)
            elif not isinstance(each.term.atom, ConeAtom):
                yield self.rule(z.name(), argument)
        for name, value in self.printer.arrays.items():
            kind = "the positions of entries" if name in self.printer.positions else "data"
            yield in_words(
                name, kind + _size(np.shape(value)) if np.shape(value) else f"{float(value):g}"
            )


def _argument(multiplier: Multiplier) -> tuple[cp.Variable, Any]:
    """The symbol z of a term's argument, and the user's expression for it, or else a name."""
    u, written = multiplier.u, multiplier.term.written
    z = cp.Variable(u.shape, name=("Z" if u.ndim > 1 else "z") + u.name()[1:])
    if written is None:
        return z, cp.Variable(u.shape, name=f"argument_{multiplier.name}")
    return z, written if written.shape == u.shape else cp.reshape(written, u.shape, order="C")


def _pairing(y: Any, z: Any) -> Any:
    if y.ndim == 2:
        return Trace(y.T @ z)
    return y @ z if y.ndim == 1 else cp.sum(cp.multiply(y, z)) if y.ndim else cp.multiply(y, z)


def _size(shape: tuple[int, ...]) -> str:
    return (
        f", {' x '.join(map(str, shape))}" + " entries" * (len(shape) == 1)
        if np.prod(shape) > 1
        else ""
    )
