"""What the Gaussian models share: their data, their limits, and the way to a fit."""

import numbers
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL, Certificate, Rule
from cvxgrad.data.covariance import Covariance, as_covariance, covariance_of, is_covariance
from cvxgrad.data.names import as_names
from cvxgrad.data.rows import Rows
from cvxgrad.data.table import Table, as_rows
from cvxgrad.errors import InputError
from cvxgrad.explanation import Explanation
from cvxgrad.gaussian import notation
from cvxgrad.gaussian.bounds import Bounds, PairBounds
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.instance import GaussianInstance
from cvxgrad.gaussian.limits import MAX_DENSE
from cvxgrad.gaussian.missing.completion import incomplete_rows
from cvxgrad.gaussian.missing.em import certify_em, fit_em
from cvxgrad.gaussian.notation import Notation
from cvxgrad.gaussian.pairs import Stated, named_by
from cvxgrad.model import Model
from cvxgrad.util.aliases import Name
from cvxgrad.util.arguments import as_flag, require_choice, require_fraction

# Above this many columns a fit is sparse: it forms only the dense blocks that its graph needs.
WIDE = 1_000

# The rows then stand for their covariance, if that would be this many times larger.
LEAST_SAVING = 4

# With a user's constraints or penalties, each iteration decomposes a p x p matrix.
MAX_EXTENDED_COLUMNS = 500

# Clarabel factorises a dense matrix with 2p² rows, and is deaf to Ctrl-C while it sets that up.
MAX_CLARABEL_COLUMNS = 50

ByColumn = tuple[float, ...] | dict[Name, float]


@dataclass(frozen=True, eq=False)
class GaussianModel(Model[GaussianFit]):
    """What all Gaussian models share. By itself it is the unrestricted Gaussian.

    Attributes:
        mean: the mean if it is known, in the data's units: a number, a sequence, or by name.
        standardize: whether the objective, the penalty and the parameters refer to columns of
            variance 1. With False they are in the data's units.
    """

    _: KW_ONLY
    mean: float | ByColumn | None = None
    standardize: bool = True

    def __post_init__(self) -> None:
        vars(self).update(standardize=as_flag("standardize", self.standardize))
        if self.mean is not None:
            vars(self).update(mean=_as_mean(self.mean))

    def stated(self) -> Stated | None:
        """The bounds, unless the model makes its own `bounds`."""
        return None

    def bounds(self, names: Sequence[Name]) -> Bounds:
        """L and U for these columns, on the model's scale."""
        return (self.stated() or Stated(0.0, 0.0)).dense(names)

    def pair_bounds(self, names: Sequence[Name]) -> PairBounds | None:
        """The same with no (p, p) matrix, for wide data. None if the model holds such a matrix."""
        return stated.sparse(names) if (stated := self.stated()) else None

    @property
    def title(self) -> str:
        """The model's name in a summary."""
        return "Unrestricted Gaussian"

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

    def saturated(self) -> "GaussianModel":
        """The unrestricted Gaussian with the same mean, against which a deviance is measured."""
        return GaussianModel(mean=self.mean)

    def bind(self, data: Any, missing: str = "raise", weights: Any = None) -> GaussianInstance:
        require_choice("missing", missing, ("raise", "drop", "em"))
        if missing == "em":  # Only `fit` can fill in cells, so here the rows must be complete.
            missing = "raise"
        if not is_covariance(data):
            data = as_rows(data, missing=missing, weights=weights, keep=named_by(self))
        elif not hasattr(data, "correlations"):  # A wide sample is about this mean already.
            data = as_covariance(data, weights=weights, mean=self.mean)
        if data.p <= WIDE or self.extension or self.pair_bounds(data.names) is None:
            return self.bind_dense(data)
        from cvxgrad.gaussian.wide.instance import WideInstance
        from cvxgrad.gaussian.wide.sample import WideCovariance

        if isinstance(data, Covariance):
            return WideInstance(self, data)
        if data.p > MAX_DENSE or (isinstance(data, Table) and LEAST_SAVING * len(data) <= data.p):
            return WideInstance(self, WideCovariance.of(data, self.mean))
        return WideInstance(self, covariance_of(data, self.mean))

    def bind_dense(self, data: Rows | Covariance) -> GaussianInstance:
        """The instance with dense matrices, for data that `bind` or EM has prepared."""
        limit = MAX_EXTENDED_COLUMNS if self.extension else MAX_DENSE
        if data.p > limit:
            case = "your own constraints or penalties" if self.extension else "a matrix of bounds"
            raise InputError(
                f"The data has {data.p:,} columns; the limit for a Gaussian model with {case} "
                f"is {limit:,}. Fit fewer columns."
            )
        sample = data if isinstance(data, Covariance) else covariance_of(data, self.mean)
        if not self.extension:
            return GaussianInstance(self, sample)
        from cvxgrad.gaussian.extended import ExtendedInstance

        return ExtendedInstance(self, sample)

    def fit(
        self,
        data: Any,
        *,
        solver: str = "auto",
        missing: str = "raise",
        n_jobs: int | None = None,
        **options: Any,
    ) -> GaussianFit:
        """As `Model.fit`. `data` may be a `Covariance`, and missing="em" uses incomplete rows.

        Above 1,000 columns, joblib shares the strips and blocks among `n_jobs` workers.
        """
        if n_jobs is not None:
            with workers(n_jobs):
                return self.fit(data, solver=solver, missing=missing, **options)
        if (table := incomplete_rows(data, missing, options.get("weights"), self)) is not None:
            options.pop("weights", None)
            return fit_em(self.kept(), table, solver=solver, **options)
        if str(solver).upper() == "CLARABEL":
            data = self.bind(data, missing, options.pop("weights", None)).sample
            if data.p > MAX_CLARABEL_COLUMNS:
                raise InputError(
                    f"The data has {data.p:,} columns; the limit for Clarabel is "
                    f"{MAX_CLARABEL_COLUMNS}. Use solver='auto' or solver='SCS'."
                )
        return super().fit(data, solver=solver, missing=missing, **options)

    def certify(
        self,
        data: Any,
        *,
        tol: float = DEFAULT_TOL,
        missing: str = "raise",
        weights: Any = None,
        **params: Any,
    ) -> Certificate:
        """Check anybody's `precision=` or `covariance=`, in the data's units, against the data.

        With missing="em" it checks for a stationary point of the likelihood of the observed cells.
        """
        if (table := incomplete_rows(data, missing, weights, self)) is None:
            return super().certify(data, tol=tol, missing=missing, weights=weights, **params)
        require_fraction("tol", tol, "1e-7")
        return certify_em(self, table, params, tol)

    def explain(self) -> Explanation:
        symbols = notation.symbols(self.standardize) + self._symbols() + self.extension.rules()
        return notation.explain(self.title, self.notation, symbols, bool(self.extension))


def workers(n_jobs: int) -> AbstractContextManager[Any]:
    """A block in which joblib has this many workers."""
    from joblib import parallel_config

    if not (isinstance(n_jobs, numbers.Integral) and n_jobs):
        raise InputError(f"n_jobs is a number of workers, or -1 for every core; got {n_jobs!r}.")
    return parallel_config(n_jobs=n_jobs)


def _as_mean(mean: Any) -> float | ByColumn:
    """One number, or one for each column from a sequence, a mapping or a pandas series."""
    try:
        if hasattr(mean, "items"):
            keys, numbers = zip(*mean.items(), strict=True)
            return dict(zip(as_names(keys, len(keys)), map(float, numbers), strict=True))
        return tuple(map(float, mean)) if np.iterable(mean) else float(mean)
    except (TypeError, ValueError):
        raise InputError(f"mean must be a number for each column; got {mean!r}.") from None
