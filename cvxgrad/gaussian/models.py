"""The Gaussian models. Each is the bounded problem with its own bounds."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from cvxgrad.aliases import Name
from cvxgrad.certificate import Rule
from cvxgrad.conic.form import rules as user_rules
from cvxgrad.data.covariance import as_covariance, is_covariance
from cvxgrad.data.names import as_names
from cvxgrad.data.table import as_rows
from cvxgrad.display import listing
from cvxgrad.errors import InputError, NotCertifiedError
from cvxgrad.explanation import Explanation
from cvxgrad.gaussian import notation
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.instance import GaussianInstance
from cvxgrad.gaussian.notation import Notation
from cvxgrad.gaussian.pairs import Pairwise, as_pairwise, between, negative
from cvxgrad.graphs import Edges, adjacency, as_edges
from cvxgrad.model import Model

# A fit holds about six (p, p) matrices at once, which is 5 GB at the limit.
MOST_COLUMNS = 10_000

# With a user's constraints or penalties, each Newton step is a dense program in p (p + 1) / 2
# variables.
MOST_EXTENDED_COLUMNS = 50

# Clarabel factorises a dense matrix with 2p² rows.
MOST_CLARABEL_COLUMNS = 60

# A diagonal entry of K above this, on the correlation scale, costs the inverse digits that matter.
NEARLY_DETERMINED = 1e4

ByColumn = tuple[float, ...] | dict[Name, float]


@dataclass(frozen=True, eq=False)
class GaussianModel(Model[GaussianFit]):
    """What all Gaussian models share.

    Attributes:
        mean: the mean if it is known, in the data's units: a number, a sequence, or by name.
        standardize: whether the objective, the penalty and the parameters refer to columns of
            variance 1. With False they are in the data's units.
    """

    _: KW_ONLY
    mean: float | ByColumn | None = None
    standardize: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.standardize, bool | np.bool_):
            raise InputError(f"standardize is True or False; got {self.standardize!r}.")
        self._store(standardize=bool(self.standardize))
        if self.mean is not None:
            mean = _by_column([self.mean] if np.isscalar(self.mean) else self.mean, "mean")
            self._store(mean=mean[0] if np.isscalar(self.mean) else mean)

    def _store(self, **fields: Any) -> None:
        """Replace what the user passed by its checked, plain form."""
        vars(self).update(fields)

    @abstractmethod
    def bounds(self, names: Sequence[Name]) -> Bounds:
        """L and U for these columns, on the model's scale."""

    @property
    @abstractmethod
    def title(self) -> str:
        """The model's name in a summary."""

    @property
    def notation(self) -> Notation:
        """The words in which `explain` and the certificate state the problem."""
        return notation.BOUNDED

    def _symbols(self) -> tuple[Rule, ...]:
        """What the letters mean that only this model uses."""
        return ()

    def remedy(self, observed: float) -> str:
        """Advice when the fit misses this sample correlation by more than chance would."""
        return ""

    def bind(self, data: Any, missing: str = "raise", weights: Any = None) -> GaussianInstance:
        if is_covariance(data):
            data = as_covariance(data, weights=weights)
        else:
            data = as_rows(data, missing=missing, weights=weights)
        limit = MOST_EXTENDED_COLUMNS if self.extension else MOST_COLUMNS
        if data.p > limit:
            case = " with your own constraints or penalties" if self.extension else ""
            raise InputError(
                f"The data has {data.p:,} columns; the limit for a Gaussian model{case} "
                f"is {limit:,}. Fit fewer columns."
            )
        sample = as_covariance(data, missing=missing, mean=self.mean)
        if not self.extension:
            return GaussianInstance(self, sample)
        from cvxgrad.gaussian.extended import ExtendedInstance

        return ExtendedInstance(self, sample)

    def fit(
        self, data: Any, *, solver: str = "auto", missing: str = "raise", **options: Any
    ) -> GaussianFit:
        """As `Model.fit`. `data` may be a `Covariance`, and missing="em" uses incomplete rows."""
        if missing == "em":
            from cvxgrad.gaussian.em import fit_em

            return fit_em(self, data, solver=solver, **options)
        if str(solver).upper() == "CLARABEL":
            data = self.bind(data, missing, options.pop("weights", None)).sample
            if data.p > MOST_CLARABEL_COLUMNS:
                raise InputError(
                    f"The data has {data.p:,} columns; the limit for Clarabel is "
                    f"{MOST_CLARABEL_COLUMNS}. Use solver='auto' or solver='SCS'."
                )
        try:
            return super().fit(data, solver=solver, missing=missing, **options)
        except NotCertifiedError as error:
            if error.fit is None or not (cause := _beyond_doubles(error.fit)):
                raise
            raise NotCertifiedError(f"{error} {cause}", error.fit) from None

    def explain(self) -> Explanation:
        words = self.notation
        primal, dual = words.primal, words.dual
        conditions: tuple[Rule, ...] = (notation.DEFINITE, *words.conditions)
        symbols = notation.symbols(self.standardize) + self._symbols()
        if self.extension:
            primal = (primal[0], notation.USER_PRIMAL, *primal[1:])
            dual += (notation.USER_DUAL,)
            conditions += user_rules()
            symbols += notation.USER_SYMBOLS
        return Explanation(self.title, primal, dual, conditions, symbols)


@dataclass(frozen=True, eq=False)
class MTP2(GaussianModel):
    """The totally positive Gaussian: no partial correlation is negative, so Kᵢⱼ ≤ 0.

    Attributes:
        alpha: an l1 penalty on the entries off the diagonal: a number or a matrix.
        graph: the only edges allowed, as pairs of names or a networkx graph.
        signs: ±1 for each column, in order or by name. The columns times their signs are MTP2.
    """

    alpha: Pairwise = 0.0
    graph: Edges | None = None
    signs: ByColumn | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(alpha=as_pairwise(self.alpha, "alpha", +1))
        if self.graph is not None:
            self._store(graph=as_edges(self.graph))
        if self.signs is not None:
            signs = _by_column(self.signs, "signs")
            if not set(signs.values() if isinstance(signs, dict) else signs) <= {1, -1}:
                raise InputError("signs must be +1 or -1 for each column.")
            self._store(signs=signs)

    def bounds(self, names: Sequence[Name]) -> Bounds:
        bounds = between(negative(self.alpha), np.inf, names, "alpha")
        if self.graph is not None:
            bounds = bounds.restricted(adjacency(self.graph, names))
        if self.signs is None:
            return bounds
        by_name = isinstance(self.signs, dict)
        if len(self.signs) != len(names) or (by_name and set(self.signs) != set(names)):
            raise InputError(f"signs must have one entry for each of {listing(names)}.")
        signs = self.signs
        return bounds.flipped(
            np.array([signs[n] for n in names] if isinstance(signs, dict) else signs)
        )

    @property
    def title(self) -> str:
        kind = "Gaussian MTP2" if self.signs is None else "Gaussian MTP2 with signs"
        return kind + " on a given graph" * (self.graph is not None) + _penalty(self.alpha)

    @property
    def notation(self) -> Notation:
        if self.graph is not None or self.signs is not None:
            return notation.BOUNDED
        return notation.PENALIZED if _penalty(self.alpha) else notation.POSITIVE

    def _symbols(self) -> tuple[Rule, ...]:
        if self.notation is not notation.BOUNDED:
            return ()
        rules = [Rule("L, U", "−α and ∞", r"-\alpha,\ \infty")]
        if self.signs is not None:
            words = "between columns of opposite signs"
            rules.append(Rule("", f"−∞ and α {words}", rf"-\infty,\ \alpha \text{{ {words}}}"))
        if self.graph is not None:
            rules.append(
                Rule("", "−∞ and ∞ off the graph", r"-\infty,\ \infty \text{ off the graph}")
            )
        return tuple(rules)

    def remedy(self, observed: float) -> str:
        if observed >= 0 or self.signs is not None:
            return ""
        return "MTP2 cannot fit a negative correlation. SignedMTP2 lets columns change sign."


@dataclass(frozen=True, eq=False)
class GraphicalModel(GaussianModel):
    """A known graph: Kᵢⱼ = 0 except on `edges`, which are pairs of names or a networkx graph."""

    edges: Edges

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(edges=as_edges(self.edges))

    def bounds(self, names: Sequence[Name]) -> Bounds:
        return Bounds.uniform(len(names), 0.0, 0.0).restricted(adjacency(self.edges, names))

    @property
    def title(self) -> str:
        return "Gaussian graphical model"

    @property
    def notation(self) -> Notation:
        return notation.GRAPH

    def remedy(self, observed: float) -> str:
        return "The graph may lack an edge; stepwise searches for one that fits."


@dataclass(frozen=True, eq=False)
class GraphicalLasso(GaussianModel):
    """The penalty Σ αᵢⱼ |Kᵢⱼ| over i ≠ j, where `alpha` is a number or a symmetric matrix.

    With standardize=False this is the problem of scikit-learn's GraphicalLasso.
    """

    alpha: Pairwise = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(alpha=as_pairwise(self.alpha, "alpha", +1))

    def bounds(self, names: Sequence[Name]) -> Bounds:
        return between(negative(self.alpha), self.alpha, names, "alpha")

    @property
    def title(self) -> str:
        return "Graphical lasso" + _penalty(self.alpha)

    @property
    def notation(self) -> Notation:
        return notation.LASSO

    def remedy(self, observed: float) -> str:
        return "The penalty shrinks correlations by up to alpha; penalty_path chooses it."


@dataclass(frozen=True, eq=False)
class BoundedGaussian(GaussianModel):
    """The general problem: the fitted covariance is within S + `lower` and S + `upper`.

    lower ≤ 0 ≤ upper are numbers or symmetric matrices, whose diagonals are ignored. A finite
    bound is an l1 penalty on one sign of Kᵢⱼ, and an infinite one forbids that sign.
    """

    lower: Pairwise
    upper: Pairwise

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(lower=as_pairwise(self.lower, "lower", -1))
        self._store(upper=as_pairwise(self.upper, "upper", +1))

    def bounds(self, names: Sequence[Name]) -> Bounds:
        return between(self.lower, self.upper, names, "Each bound")

    @property
    def title(self) -> str:
        return "Bounded Gaussian"


def _beyond_doubles(fit: GaussianFit) -> str:
    """Why rounding alone can fail this fit's check, if it can. Empty otherwise."""
    sizes = fit.standardized_precision.diagonal()
    worst = max(fit.certificate.tol, *(row.residual for row in fit.certificate.conditions))
    if sizes.max() < NEARLY_DETERMINED or worst > 100 * np.finfo(float).eps * sizes.sum():
        return ""
    guilty = [fit.names[j] for j in np.flatnonzero(sizes > sizes.max() / 10)]
    return (
        f"The other columns determine {listing(guilty)} to within {1 / sizes.max():.0e} of their "
        "variance, which is too fine for double precision at this tolerance. Drop a column or an "
        "outlier, use a penalty, or pass a larger tol."
    )


def _penalty(alpha: Pairwise) -> str:
    """The end of a title; empty if there is no penalty."""
    if not isinstance(alpha, float):
        return ", with a matrix of penalties"
    return f", alpha = {alpha:g}" if alpha else ""


def _by_column(values: Any, what: str) -> ByColumn:
    """A number for each column, from a sequence, a mapping or a pandas series."""
    try:
        if isinstance(values, Mapping) or hasattr(values, "items"):
            keys, numbers = zip(*values.items(), strict=True)
            return dict(zip(as_names(keys, len(keys)), map(float, numbers), strict=True))
        return tuple(map(float, values))
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a number for each column; got {values!r}.") from None
