"""What a term of a potential must supply, and how terms combine."""

import copy
import math
import re
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from cvxgrad.errors import InputError
from cvxgrad.gradient.terms.bound import Bound
from cvxgrad.util.aliases import Array, Name

DOMAINS = ("free", "nonnegative", "simplex", "psd")


@dataclass(frozen=True, eq=False, kw_only=True)
class Term:
    """A part Σₐ θₐ ψₐ(x) of a potential, linear in its p weights θ.

    A subclass gives `gradient`, `hessian` and `curvature`, and `shape` if it has several weights.
    The CVXPY programs, the native solver, the check and the sampler all work from those.

    A term sees its own m columns only, and rows come last: x is (m, n), so x[0] is the first
    column. With a single weight the leading axis p of each result may be left out.

    `name` is the key in `fit.params`; the default is the class's name in snake case. `domain` is
    "free", "nonnegative", "simplex" or "psd"; a class attribute of that name gives the default.
    The other fields are set by `on`, `by` and `at`.
    """

    name: str | None = field(default=None, repr=False)
    domain: str | None = field(default=None, repr=False)
    columns: tuple[Name, ...] | None = field(default=None, repr=False)
    covariate: Name | None = field(default=None, repr=False)
    held: Array | None = field(default=None, repr=False)

    symmetric: ClassVar[bool] = False
    """Whether the parameter is a symmetric matrix. Its weights are then the upper triangle."""

    def shape(self, m: int) -> tuple[int, ...]:
        """The shape of the parameter on m columns. Raises InputError if m does not suit."""
        return ()

    def gradient(self, x: Array) -> Array:
        """∇ψₐ(x), of shape (p, m, n)."""
        raise InputError(f"The term {self.label!r} needs a method gradient(x).")

    def hessian(self, x: Array) -> Array:
        """∇²ψₐ(x), of shape (p, m, m, n)."""
        raise InputError(f"The term {self.label!r} needs a method hessian(x).")

    def curvature(self, m: int) -> tuple[ArrayLike, ArrayLike]:
        """Bounds lower ⪯ ∇²ψₐ(x) ⪯ upper that hold for every x.

        Each is a number or p numbers, meaning multiples of the identity, or an array of shape
        (m, m) or (p, m, m). `upper` may be infinite if the weights cannot be negative.
        """
        raise InputError(f"The term {self.label!r} needs a method curvature(m).")

    def potential(self, x: Array) -> Array:
        """ψₐ(x), of shape (p, n). Fitting and sampling do not need it."""
        raise InputError(f"The term {self.label!r} has no method potential(x).")

    def bound(self, m: int) -> Bound:
        """The lower bound on the Hessian of the whole term. Override it to give a sharper one."""
        lower, upper = (as_matrices(limit, self.size(m), m) for limit in self.curvature(m))
        signed = self.weight_domain in ("free", "psd")
        if not np.isfinite(lower).all() or (signed and not np.isfinite(upper).all()):
            raise InputError(
                f"The curvature of the term {self.label!r} is unbounded, so its weights cannot "
                "keep the potential convex. A convex term needs domain='nonnegative'."
            )
        return Bound.between(lower, upper, signed)

    def start(self, x: Array) -> Array:
        """The p weights from which a fit starts, given a sample x of the rows."""
        size = self.size(len(x))
        return np.full(size, 1 / size if self.weight_domain in ("nonnegative", "simplex") else 0.0)

    def adapt(self, x: Array) -> "Term":
        """This term with whatever it takes from the data, such as knots, set from a sample x."""
        return self

    def entry(self, index: tuple[Any, ...], names: list[Name]) -> str:
        """How a summary labels the parameter's entry `index`, given the term's columns."""
        return ", ".join(map(str, index))

    def on(self, *columns: Name) -> Self:
        """This term as a function of the given columns only."""
        if len(columns) == 1 and isinstance(columns[0], list | tuple | range | np.ndarray):
            columns = tuple(columns[0])
        columns = tuple(c.item() if isinstance(c, np.generic) else c for c in columns)
        if not columns or len(set(columns)) < len(columns):
            raise InputError(f"on() takes one or more different columns, not {columns}.")
        return self._with(columns=columns)

    def by(self, covariate: Name | None) -> Self:
        """This term times the column `covariate`, on which the density is then conditional.

        None takes a covariate away.
        """
        return self._with(covariate=covariate)

    def at(self, value: ArrayLike) -> Self:
        """This term with its parameter held at `value`, so that it is not fitted."""
        return self._with(held=np.array(value, dtype=float))

    def named(self, name: str) -> Self:
        """This term under another name."""
        return self._with(name=name)

    def __add__(self, other: "Term | Sum") -> "Sum":
        return Sum((self,)) + other

    def __radd__(self, other: Any) -> "Sum":
        return other + Sum((self,))

    @property
    def label(self) -> str:
        """The parameter's name."""
        if self.name is not None:
            return self.name
        snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()
        return snake if self.covariate is None else f"{snake}:{self.covariate}"

    @property
    def weight_domain(self) -> str:
        """The domain in force: the one asked for, or else the class's own."""
        domain = self.domain or type(self).domain or "free"
        if domain not in DOMAINS or (domain == "psd" and not self.symmetric):
            raise InputError(
                f"The term {self.label!r} has domain={domain!r}. Use 'free', 'nonnegative' or "
                "'simplex', or 'psd' for a symmetric matrix."
            )
        return domain

    def size(self, m: int) -> int:
        """The number p of weights."""
        shape = self.shape(m)
        return math.comb(shape[0] + 1, 2) if self.symmetric else math.prod(shape)

    def holds_users_code(self) -> bool:
        """Whether any of the term's formulas comes from outside this package."""
        return not type(self).__module__.startswith("cvxgrad.")

    def _require_columns(self, m: int, needed: int, reason: str = "") -> None:
        if m != needed:
            raise InputError(
                f"The term {self.label!r} needs {needed} columns{reason}, not {m}. "
                "Choose them with .on(...)."
            )

    def _with(self, **changes: Any) -> Self:
        # Not dataclasses.replace, which would call the __init__ of a user's subclass.
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


@dataclass(frozen=True, eq=False)
class Sum:
    """Terms added together."""

    terms: tuple[Term, ...]

    def on(self, *columns: Name) -> "Sum":
        """The sum with each term that has no columns yet put on these."""
        return Sum(tuple(term if term.columns else term.on(*columns) for term in self.terms))

    def by(self, covariate: Name) -> "Sum":
        """The sum with each term multiplied by the column `covariate`."""
        return Sum(tuple(term.by(covariate) for term in self.terms))

    def __add__(self, other: "Term | Sum") -> "Sum":
        return Sum(self.terms + as_terms(other))

    def __radd__(self, other: Any) -> "Sum":
        return self if other == 0 else Sum(as_terms(other) + self.terms)


def as_terms(terms: Any) -> tuple[Term, ...]:
    """A term, a sum or a sequence of them, as a flat tuple. Raises InputError for all else."""
    if isinstance(terms, Term):
        return (terms,)
    if isinstance(terms, Sum):
        return terms.terms
    if isinstance(terms, list | tuple):
        return tuple(term for part in terms for term in as_terms(part))
    raise InputError(f"Expected terms such as Quadratic() + ThreeWay(), not {terms!r}.")


def evaluate(term: Term, method: str, x: Array) -> Array:
    """A term's "potential", "gradient" or "hessian" at x, with its first axis of weights."""
    m, n = x.shape
    shape = (term.size(m), *{"potential": (), "gradient": (m,), "hessian": (m, m)}[method], n)
    values = np.asarray(getattr(term, method)(x), dtype=float)
    if shape not in (values.shape, (1, *values.shape)):
        raise InputError(
            f"In the term {term.label!r}, {method} gave the shape {values.shape} for x of shape "
            f"{x.shape}. It must be {shape}: weights first, and rows last."
        )
    return values.reshape(shape)


def as_matrices(limit: ArrayLike, p: int, m: int) -> Array:
    limit = np.asarray(limit, dtype=float)
    if limit.ndim < 2:
        limit = np.where(np.eye(m, dtype=bool), limit[..., None, None], 0.0)
    return np.broadcast_to(limit, (p, m, m))
