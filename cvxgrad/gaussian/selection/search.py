"""What the Gaussian searches share: each chooses a convex model, which is then fitted as usual."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

from cvxgrad.data.covariance import Covariance, is_covariance
from cvxgrad.data.table import as_rows
from cvxgrad.gaussian.base import ByColumn, GaussianModel
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.missing.completion import Completion, incomplete_rows
from cvxgrad.gaussian.missing.em import stationary_fit, with_deviance
from cvxgrad.gaussian.models import MTP2, GraphicalLasso
from cvxgrad.gaussian.pairs import named_by
from cvxgrad.model import Search
from cvxgrad.util.frozen import field_values
from cvxgrad.util.threads import one_thread

# With missing cells, choosing and completing alternate. The choice nearly always repeats at once.
MAX_ROUNDS = 10

# Data completed by a sparse fit favour that fit's edges, so the first completion is by a dense one.
FIRST_ALPHA, FIRST_TOL = 0.02, 1e-4


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SearchFit(GaussianFit):
    """The fit of `model`, the convex model that `search` chose. The certificate is that model's."""

    search: Any


FitType = TypeVar("FitType", bound=SearchFit)


@dataclass(frozen=True)
class Choice:
    """A convex model, and what makes its fields a fit that says how it was found."""

    model: GaussianModel
    result: Callable[..., Any]


@dataclass(frozen=True, eq=False)
class GaussianSearch(Search, Generic[FitType]):
    """A search among convex models. `mean` and `standardize` are passed to the one it chooses."""

    _: KW_ONLY
    mean: float | ByColumn | None = None
    standardize: bool = True

    def __post_init__(self) -> None:
        checked = MTP2(**self._shared())
        vars(self).update(mean=checked.mean, standardize=checked.standardize)

    def _shared(self) -> dict[str, Any]:
        return {"mean": self.mean, "standardize": self.standardize}

    @abstractmethod
    def _choose(self, sample: Covariance, observed: bool) -> Choice:
        """Nothing is proven of the choice unless all of the sample was `observed`."""

    @one_thread()
    def fit(
        self, data: Any, *, missing: str = "raise", weights: Any = None, **options: Any
    ) -> FitType:
        """Choose a convex model, and fit it. The arguments are those of `MTP2.fit`."""
        table = incomplete_rows(data, missing, weights, self)
        plain = MTP2(**self._shared())
        if table is not None:
            choice, fit = self._choose_incomplete(Completion(plain, table), options)
        else:
            if not is_covariance(data):
                gaps = "raise" if missing == "em" else missing
                data = as_rows(data, missing=gaps, weights=weights, keep=named_by(self))
                weights = None
            sample = plain.bind(data, missing, weights).sample
            choice = self._choose(sample, observed=True)
            fit = choice.model.fit(sample, **options)
        return choice.result(**field_values(fit), search=self)

    def _first_completion(self, rows: Completion) -> Covariance:
        lasso = GraphicalLasso(FIRST_ALPHA, mean=self.mean)
        return rows.completed(stationary_fit(rows.under(lasso), tol=FIRST_TOL))

    def _choose_incomplete(
        self, rows: Completion, options: dict[str, Any]
    ) -> tuple[Choice, GaussianFit]:
        """Friedman's structural EM: choose on the data as the last fit completes them.

        Of the choices that this visits, the one that fits the observed cells best is kept.
        """
        sample = self._first_completion(rows)
        tried: dict[Any, tuple[Choice, GaussianFit]] = {}
        while len(tried) < MAX_ROUNDS:
            choice = self._choose(sample, observed=False)
            fit = stationary_fit(rows.under(choice.model), **options)
            chosen = tuple(fit.edges), getattr(choice.model, "signs", None)
            if chosen in tried:
                break
            tried[chosen] = choice, fit
            sample = rows.completed(fit)
        choice, fit = max(tried.values(), key=lambda each: each[1].solver_stats.values[-1])
        return choice, with_deviance(rows, fit)
