"""The log-likelihood near its maximum: its curvature, the rows' scores, and nearby constraints.

Steps are written Ru, where R spans what the equalities leave free and makes the curvature the
identity. If the likelihood is the true one, the summed score in u has that covariance too.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize, sparse, special

from cvxgrad.convex.atoms.cones import ConeAtom, Nonnegative, Zero
from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.forms import conic_form
from cvxgrad.convex.freedom import MAX_RANKED, free_directions
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.convex.solver.scales import variable_units
from cvxgrad.convex.solver.smooth import Smooth
from cvxgrad.convex.solver.step import conic_step
from cvxgrad.convex.terms import Decomposition, Part, Term
from cvxgrad.errors import InputError
from cvxgrad.inference.ratio_test import Law, clear_margin
from cvxgrad.inference.sandwich import Spread, covariance_root, inverse_information, rows_left
from cvxgrad.likelihood.freedom import curvature
from cvxgrad.likelihood.program import Program
from cvxgrad.likelihood.scoring import require_row_terms
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import ridged_cholesky

# The rows' scores are central differences over this share of a standard error.
DIFFERENCE = 1e-3

# Along a direction with less than this share of the mean variance, all rows have the same score.
UNSEEN = 1e-12

# A curved constraint is near if any of this many draws of the estimates breaks it.
TRIALS = 200

# The scores contradict the likelihood if their variance is off by this factor, and by more than
# chance would give once in a hundred times; or in a thousand, if it is too small.
MISFIT, CHANCE_ABOVE, CHANCE_BELOW = 1.2, 0.01, 0.001


def irregularity(program: Program) -> str:
    """Why the curvature does not tell how the estimates vary, to follow "as"; or ""."""
    if program.is_penalized:
        return "the fit is penalised"
    for part in program.terms.parts:
        if part.excess:
            return f"cvxgrad has no second derivative of the term {part.name!r}"
        if not part.is_constraint and any(map(_is_kinked, program.terms_of(part))):
            return f"the term {part.name!r} is not smooth"
    return ""


@dataclass(frozen=True, eq=False)
class Nearby:
    """The inequalities that bind or nearly bind: the linear ones' `rows` in x, and any others."""

    names: tuple[str, ...]
    rows: Array
    slacks: Array
    curved: tuple[Part, ...]


@dataclass(frozen=True, eq=False)
class Local:
    """A program that has no `irregularity`, at the estimates `params`."""

    program: Program
    params: Mapping[str, Any]

    @cached_property
    def x(self) -> Array:
        return self.program.terms.pack(self.params)

    @cached_property
    def information(self) -> Array:
        """Minus the Hessian."""
        problem = self.program.terms
        if problem.free > MAX_RANKED:
            raise InputError(f"Errors and tests take at most {MAX_RANKED:,} parameters.")
        return curvature(problem, self.program.loss, self.x)

    @cached_property
    def root(self) -> Array:
        """R, (parameters, free directions). Raises InputError if a direction is not identified."""
        problem, H = self.program.terms, self.information
        units = 1 / np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1.0))
        terms = [t for t in problem.terms if isinstance(t.atom, Zero) and _is_plain(problem, t)]
        rows = [sparse.csr_array((0, problem.size)), *(term.A.tocsr() for term in terms)]
        basis = free_directions(sparse.vstack(rows, format="csr")[:, : problem.free], units)
        if not basis.size:
            return basis
        Z = units[:, None] * basis
        inverse = inverse_information(
            Z.T @ H @ Z, lambda k: problem.describe(int(abs(basis[:, k]).argmax()))
        )
        return Z @ ridged_cholesky(inverse)

    @cached_property
    def scores(self) -> Array:
        """Each row's gradient in u, less the mean that binding constraints leave."""
        scores = np.empty((len(self.program.sample), self.root.shape[1]), order="F")
        for column, step in zip(scores.T, DIFFERENCE * self.root.T, strict=True):
            column[:] = (self._rows_at(step) - self._rows_at(-step)) / (2 * DIFFERENCE)
        scores -= np.average(scores, axis=0, weights=self.program.sample.frequencies)
        return scores

    @cached_property
    def spread(self) -> Array:
        """The covariance of the summed score in u, as the rows show it: the sandwich.

        Where they show nothing, as for a category that nobody chose, the mean variance stands in.
        """
        n, size = self.program.sample.n or 0, self.root.shape[1]
        values, vectors = np.linalg.eigh(self.spread_along(np.eye(size)).covariance)
        usual = values.sum() / max(size, 1)
        values[values < UNSEEN * usual] = usual
        return (vectors * values) @ vectors.T * n / rows_left(n, size, size)

    def spread_along(self, directions: Array) -> Spread:
        """That of the rows' scores times these columns."""
        weights = self.program.sample.frequencies
        squares = weights**2 if self.program.sample.survey else weights
        return Spread.in_blocks(lambda rows: self.scores[rows] @ directions, weights, squares)

    def has_sandwich(self, needed: bool) -> bool:
        """Whether the rows' scores show the variance. If not, and that is `needed`, it raises."""
        try:
            require_row_terms(self.program, "The sandwich")
        except InputError:
            if needed or self.program.sample.survey:
                raise
            return False
        return True

    def is_contradicted(self, directions: Array) -> bool:
        """Whether the scores vary otherwise than the likelihood says, along orthonormal columns.

        They do under overdispersion, or if squares are not divided by twice their variance.
        """
        freedom = (self.program.sample.n or 0) - self.root.shape[1]
        if freedom <= 1 or not directions.size:
            return False
        ratio = np.trace(directions.T @ self.spread @ directions) / directions.shape[1]
        high, low = special.chdtri(freedom, [CHANCE_ABOVE, 1 - CHANCE_BELOW]) / freedom
        return not min(low, 1 / MISFIT) <= ratio <= max(high, MISFIT)

    def nearby(self, spread: Array, x: Array | None = None) -> Nearby:
        """The inequalities within a few standard errors of x, which by default is the estimate."""
        problem, x = self.program.terms, self.x if x is None else x
        root, n = self.root @ covariance_root(spread), max(self.program.sample.n or 0, 100)
        draws = root @ np.random.default_rng(0).standard_normal((root.shape[1], TRIALS))
        names, rows, slacks, curved = [], [np.empty((0, problem.free))], [np.empty(0)], []
        for part, (term, *others) in self.program.bounds.items():
            if others or not _is_plain(problem, term):
                if any(self.violation(part, x + self.padded(step)) > 1e-9 for step in draws.T):
                    names.append(part.name)
                    curved.append(part)
            elif isinstance(term.atom, Nonnegative):
                G, slack = term.A.tocsr()[:, : problem.free], term.argument(x).ravel()
                errors = np.linalg.norm(G @ root, axis=1)
                near = (slack <= clear_margin(n) * errors) & (errors > 0)
                names += [part.name] * bool(near.any())
                rows.append(G[near].toarray())
                slacks.append(slack[near])
        return Nearby(tuple(names), np.vstack(rows), np.concatenate(slacks), tuple(curved))

    def nearest(self, u: Array) -> Array:
        """The feasible x that is nearest to the step Ru, in the metric of the curvature."""
        units, H = self.units, self.information
        curvature = sparse.csr_array(H * np.outer(units[: len(H)], units[: len(H)]))
        curvature.resize(len(units), len(units))
        distance = Quadratic(0.0, units * self.padded(H @ (self.root @ u)), curvature)
        return self.x + units * conic_step(self.x / units, distance, [self.feasible])[0]

    def estimates(self, spread: Array, count: int, rng: np.random.Generator) -> Array:
        """Draws (count, parameters) under the constraints, for scores that have this `spread`."""
        free, problem = len(self.root), self.program.terms
        slope = Smooth(self.program.loss, problem.c, np.ones(problem.size), 1.0)(self.x).gradient
        noise = rng.standard_normal((count, len(spread))) @ covariance_root(spread).T
        return np.array([self.nearest(u)[:free] for u in slope[:free] @ self.root + noise])

    @cached_property
    def units(self) -> Array:
        return variable_units(self.program.terms)

    @cached_property
    def feasible(self) -> ConicForm:
        """The constraints, over x / units."""
        problem = self.program.terms
        cones = [term for term in problem.terms if isinstance(term.atom, ConeAtom)]
        return conic_form(cones, np.zeros(problem.size), self.units)

    def violation(self, part: Part, x: Array) -> float:
        """How far x is from meeting a constraint, relative to the size of its terms."""
        errors = self.padded(np.linalg.norm(self.root, axis=1))
        return part.violation(x, np.maximum(np.abs(x), errors)) if part.violation else 0.0

    def padded(self, step: Array) -> Array:
        """A vector over the user's variables, with zeros for the auxiliaries."""
        return np.concatenate([step, np.zeros(self.program.terms.size - len(step))])

    def _rows_at(self, step: Array) -> Array:
        return self.program.stated.at(self.program.terms.unpack(self.x + self.padded(step)))


def _is_plain(problem: Decomposition, term: Term) -> bool:
    """Whether a term acts entry by entry, and on the user's variables alone."""
    has_auxiliaries = problem.size > problem.free and term.A.tocsr()[:, problem.free :].nnz
    return term.atom.axes == 0 and not has_auxiliaries


def _is_kinked(term: Term) -> bool:
    return not term.atom.smooth and not isinstance(term.atom, ConeAtom)


def cone_law(spread: Array, tested: Array, smaller: Array, larger: Array) -> Law:
    """The law of a likelihood ratio in large samples, on a boundary and under a wrong model too.

    The log-likelihood of a step u is zᵀu − ½ uᵀu, where the score z is normal with the covariance
    `spread`, and each model is a cone of steps. Twice a model's gain is then the squared length of
    z's projection on its cone (Chernoff, 1954). The cones are `larger` u ≥ 0; and `smaller` u ≥ 0
    with u orthogonal to the orthonormal columns of `tested`.
    """
    root, untested = covariance_root(spread), np.eye(len(spread)) - tested @ tested.T
    inner, outer = _normals(smaller, untested), _normals(larger, np.eye(len(spread)))

    def draw(rng: np.random.Generator) -> float:
        z = root @ rng.standard_normal(len(root))
        return _squared_projection(z, outer) - _squared_projection(untested @ z, inner)

    return draw


def _normals(rows: Array, projector: Array) -> Array:
    """As columns. An inequality that the equalities imply is left as rounding error, and goes."""
    projected = rows @ projector
    lengths = np.linalg.norm(projected, axis=1)
    kept = lengths > np.sqrt(np.finfo(float).eps) * np.linalg.norm(rows, axis=1)
    return projected[kept].T / lengths[kept]


def _squared_projection(z: Array, normals: Array) -> float:
    """Of z on the cone normalsᵀu ≥ 0: what is left of z once it is projected on the polar."""
    left = z + normals @ optimize.nnls(-normals, z)[0] if normals.size else z
    return float(left @ left)
