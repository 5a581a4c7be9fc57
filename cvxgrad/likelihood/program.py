"""The program of a user's likelihood.

maximise     Σᵢ wᵢ loglikᵢ − alpha · penalty
subject to   the function's constraints, and those of `subject_to`
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.cones import ConeAtom
from cvxgrad.convex.decomposition import decompose
from cvxgrad.convex.evaluation import value_of
from cvxgrad.convex.extension import Parameters
from cvxgrad.convex.recording import Recording
from cvxgrad.convex.terms import Decomposition, Part, Term
from cvxgrad.convex.validation import nodes
from cvxgrad.data.counts import Counts
from cvxgrad.data.covariance import Covariance
from cvxgrad.data.matrices import looks_like_covariance
from cvxgrad.errors import InputError
from cvxgrad.likelihood.rows import Sample
from cvxgrad.util.aliases import Array


@dataclass(frozen=True, eq=False)
class Stated:
    """What the user's function made of some data. `settings` are its `cp.Parameter`s' values."""

    loglik: cp.Expression
    constraints: list[cp.Constraint]
    variables: dict[str, cp.Variable]
    settings: dict[int, Any]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: variable.shape for name, variable in self.variables.items()}

    def suits(self, params: Mapping[str, Any]) -> bool:
        """Whether `params` has a value of the right shape for each variable."""
        return all(
            name in params and np.shape(params[name]) == s for name, s in self.shapes.items()
        )

    def at(self, params: Mapping[str, Any]) -> Array:
        """The entries of `loglik`."""
        return evaluated(self.loglik, params).ravel()

    def require_rows(self, sample: Sample, needs: str) -> None:
        """Raise InputError unless `loglik` has an entry for each row."""
        if (size := self.loglik.size) == sample.count:
            return
        if size == 1:
            reason = "it is one number. Return it without the sum over the rows"
        elif sample.count is None:
            reason = "the data is not made of arrays of one length"
        else:
            reason = f"it has {size} entries for {sample.count} rows"
        raise InputError(f"{needs} a loglik with an entry for each row of the data, and {reason}.")

    def contents(self) -> list[Any]:
        """The shapes and the numbers that it holds."""
        constants = (c for made in (self.loglik, *self.constraints) for c in made.constants())
        numbers = [c.value.data if hasattr(c.value, "nnz") else c.value for c in constants]
        return [self.shapes, *(np.asarray(each).tobytes() for each in numbers)]


def state(function: Callable[[Any], Any], data: Any, settings: Mapping[int, Any]) -> Stated:
    """Call the user's function. A `cp.Parameter` takes its value in `settings`, if it has one."""
    try:
        made = function(data)
    except (TypeError, ValueError) as error:
        if hasattr(data, "iloc"):
            error.add_note("If a pandas column meets a CVXPY expression, give it .to_numpy().")
        raise
    loglik, constraints = made if isinstance(made, tuple) and len(made) == 2 else (made, [])
    constraints = list(constraints) if isinstance(constraints, list | tuple) else [constraints]
    if not isinstance(loglik, cp.Expression) or not loglik.variables():
        raise InputError(
            "The function must return the log-likelihood as a CVXPY expression of some variables, "
            f"or that and a list of constraints; got {loglik!r:.80}."
        )
    if odd := [each for each in constraints if not isinstance(each, cp.Constraint)]:
        raise InputError(f"The function must return CVXPY constraints; got {odd[0]!r:.80}.")
    if loglik.size not in (1, *loglik.shape[:1]):
        raise InputError(
            f"loglik has the shape {loglik.shape}, but it must have one entry for each row, or be "
            "one number. Add up each row with cp.sum(..., axis=1)."
        )
    parts, settings = (loglik, *constraints), dict(settings)
    if any(part.parameters() for part in parts):
        parts = Recording({}, parts).at(settings).made
    parts = _named(parts)
    variables = _variables(parts)
    by_name = {variable.name(): variable for variable in variables}
    if repeated := [each.name() for each in variables if by_name[each.name()] is not each]:
        raise InputError(f"Two variables are called {repeated[0]!r}. Give each its own name.")
    return Stated(parts[0], list(parts[1:]), by_name, settings)


def evaluated(expression: cp.Expression, params: Mapping[str, Any]) -> Array:
    """The expression's value where each variable has its value in `params`."""
    return np.asarray(value_of(expression, lambda v: (np.asarray(params[v.name()]),) * 2))


@dataclass(frozen=True, eq=False)
class Program:
    """A likelihood with its data. `penalty` is None if there is none, and is not times alpha.

    `rescaled` holds its terms in the units of an answer, if the solver needed that.
    """

    model: Any
    sample: Sample
    stated: Stated
    penalty: cp.Expression | None
    problem: cp.Problem
    rescaled: Decomposition | None = None

    @classmethod
    def of(cls, model: Any, sample: Sample) -> "Program":
        stated, extension, alpha = model.state(sample.data), model.extension, model.alpha
        loglik = stated.loglik
        if sample.weights is not None:
            stated.require_rows(sample, "Weights need")
            loglik = cp.multiply(sample.weights.reshape(loglik.shape), loglik)
        objective = loglik if loglik.ndim == 0 else cp.sum(loglik)
        more, penalty = extension.express(Parameters(stated.variables, sample.names))
        for k, constraint in enumerate(more):  # They are numbered after the function's own.
            if constraint.label == f"constraint_{k}":
                constraint.label = None
        if extension.penalties:
            penalty, *more = _named((penalty, *more), "auxiliary")
            objective = objective - (penalty if alpha == 1 else alpha * penalty)
        constraints = [*stated.constraints, *_named(tuple(more), "slack")]
        problem = cp.Problem(cp.Maximize(objective), constraints)
        is_penalized = extension.penalties and alpha > 0
        return cls(model, sample, stated, penalty if is_penalized else None, problem)

    @cached_property
    @np.errstate(all="ignore")  # An infinite number gets an error of its own.
    def terms(self) -> Decomposition:
        return self.rescaled or decompose(self.problem, first=list(self.stated.variables.values()))

    @property
    def nobs(self) -> float | None:
        """A covariance matrix has rows, but they are not the observations."""
        data, size = self.sample.data, self.stated.loglik.size
        if self.sample.count is None:
            return data.n if isinstance(data, Covariance | Counts) else size if size > 1 else None
        is_matrix = size == 1 and isinstance(data, np.ndarray) and data.ndim == 2
        return None if is_matrix and looks_like_covariance(data) else self.sample.n

    @cached_property
    def loss(self) -> list[Term]:
        """The terms of `loglik`, without the bounds of its domain or a penalty written into it.

        Such a penalty shows itself by a kink at zero, and by not having an entry for each row.
        """

        def is_loss(term: Term) -> bool:
            has_data = term.b.any() or term.b.size == self.sample.count
            return term.atom.smooth or (has_data and not isinstance(term.atom, ConeAtom))

        own = set(map(id, nodes([self.stated.loglik])))
        parts = (part for part in self.terms.parts if id(part.source) in own)
        return [t for part in parts for t in self.terms_of(part) if part.excess or is_loss(t)]

    @cached_property
    def restraints(self) -> list[Term]:
        """The terms of the constraints and the penalties."""
        return [term for term in self.terms.terms if term not in self.loss]

    @property
    def is_penalized(self) -> bool:
        costs = (t for p in self.terms.parts if not p.is_constraint for t in self.terms_of(p))
        kinks = [t for t in costs if t not in self.loss and not isinstance(t.atom, ConeAtom)]
        return self.penalty is not None or bool(kinks)

    @cached_property
    def bounds(self) -> dict[Part, list[Term]]:
        """The terms of each constraint, and of each domain that nothing else keeps x inside.

        That is so where a logarithm has the weight 0.
        """
        found = {
            part: [
                t for t in self.terms_of(part) if part.is_constraint or isinstance(t.atom, ConeAtom)
            ]
            for part in self.terms.parts
            if not part.excess
        }
        return {part: terms for part, terms in found.items() if terms}

    def terms_of(self, part: Part) -> list[Term]:
        return [self.terms.terms[k] for k in part.terms]


def _variables(parts: tuple[Any, ...]) -> list[cp.Variable]:
    """In the order in which they were made."""
    found = {each.id: each for part in parts for each in part.variables()}
    return [found[key] for key in sorted(found)]


def _named(parts: tuple[Any, ...], stem: str = "variable") -> tuple[Any, ...]:
    """CVXPY's own names, such as var17, change from call to call. They become variable_0, ..."""
    unnamed = [each for each in _variables(parts) if re.fullmatch(r"var\d+", each.name())]
    old = {f"{stem}_{k}": each for k, each in enumerate(unnamed)}
    new = {name: cp.Variable(each.shape, name, **each.attributes) for name, each in old.items()}
    return tuple(Recording(old, parts).of(new)) if old else parts
