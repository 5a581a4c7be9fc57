"""What the Gaussian models share: their data, their limits, and the way to a fit."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL, Certificate, Rule
from cvxgrad.data.covariance import Covariance, as_covariance, covariance_of, is_covariance
from cvxgrad.data.names import as_names
from cvxgrad.data.table import as_rows
from cvxgrad.errors import InputError, NotCertifiedError
from cvxgrad.explanation import Explanation
from cvxgrad.gaussian import notation
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.instance import GaussianInstance
from cvxgrad.gaussian.linalg import EPS
from cvxgrad.gaussian.missing.completion import incomplete_rows
from cvxgrad.gaussian.missing.em import certify_em, fit_em
from cvxgrad.gaussian.notation import Notation
from cvxgrad.model import Model
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Name
from cvxgrad.util.arguments import as_flag, require_choice, require_fraction

# A fit holds about six (p, p) matrices at once, which is 5 GB at the limit.
MAX_COLUMNS = 10_000

# With a user's constraints or penalties, each Newton step is a dense program in p (p + 1) / 2
# variables.
MAX_EXTENDED_COLUMNS = 50

# Clarabel factorises a dense matrix with 2p² rows, and is deaf to Ctrl-C while it sets that up.
MAX_CLARABEL_COLUMNS = 50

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
        vars(self).update(standardize=as_flag("standardize", self.standardize))
        if self.mean is not None:
            vars(self).update(mean=_as_mean(self.mean))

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

    def saturated(self) -> "GaussianModel":
        """The unrestricted Gaussian with the same mean, against which a deviance is measured."""
        return _Saturated(mean=self.mean)

    def bind(self, data: Any, missing: str = "raise", weights: Any = None) -> GaussianInstance:
        require_choice("missing", missing, ("raise", "drop", "em"))
        if missing == "em":  # Only `fit` can fill in cells, so here the rows must be complete.
            missing = "raise"
        if is_covariance(data):
            data = as_covariance(data, weights=weights, mean=self.mean)
        else:
            data = as_rows(data, missing=missing, weights=weights)
        limit = MAX_EXTENDED_COLUMNS if self.extension else MAX_COLUMNS
        if data.p > limit:
            case = " with your own constraints or penalties" if self.extension else ""
            raise InputError(
                f"The data has {data.p:,} columns; the limit for a Gaussian model{case} "
                f"is {limit:,}. Fit fewer columns."
            )
        sample = data if isinstance(data, Covariance) else covariance_of(data, self.mean)
        if not self.extension:
            return GaussianInstance(self, sample)
        from cvxgrad.gaussian.extended import ExtendedInstance

        return ExtendedInstance(self, sample)

    def fit(
        self, data: Any, *, solver: str = "auto", missing: str = "raise", **options: Any
    ) -> GaussianFit:
        """As `Model.fit`. `data` may be a `Covariance`, and missing="em" uses incomplete rows."""
        if (table := incomplete_rows(data, missing, options.get("weights"))) is not None:
            options.pop("weights", None)
            return fit_em(self, table, solver=solver, **options)
        if str(solver).upper() == "CLARABEL":
            data = self.bind(data, missing, options.pop("weights", None)).sample
            if data.p > MAX_CLARABEL_COLUMNS:
                raise InputError(
                    f"The data has {data.p:,} columns; the limit for Clarabel is "
                    f"{MAX_CLARABEL_COLUMNS}. Use solver='auto' or solver='SCS'."
                )
        try:
            return super().fit(data, solver=solver, missing=missing, **options)
        except NotCertifiedError as error:
            if error.fit is None or not (cause := _beyond_doubles(error.fit)):
                raise
            raise NotCertifiedError(f"{error} {cause}", error.fit) from None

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
        if (table := incomplete_rows(data, missing, weights)) is None:
            return super().certify(data, tol=tol, missing=missing, weights=weights, **params)
        require_fraction("tol", tol, "1e-7")
        return certify_em(self, table, params, tol)

    def explain(self) -> Explanation:
        symbols = notation.symbols(self.standardize) + self._symbols()
        return notation.explain(self.title, self.notation, symbols, bool(self.extension))


@dataclass(frozen=True, eq=False)
class _Saturated(GaussianModel):
    def bounds(self, names: Sequence[Name]) -> Bounds:
        return Bounds.uniform(len(names), 0.0, 0.0)

    @property
    def title(self) -> str:
        return "Unrestricted Gaussian"


def _beyond_doubles(fit: GaussianFit) -> str:
    """Why rounding alone can fail this fit's check, if it can. Empty otherwise."""
    sizes = fit.standardized_precision.diagonal()
    worst = max(fit.certificate.tol, *(row.residual for row in fit.certificate.conditions))
    if sizes.max() < NEARLY_DETERMINED or worst > 100 * EPS * sizes.sum() ** 2:
        return ""
    guilty = [fit.names[j] for j in np.flatnonzero(sizes > sizes.max() / 10)]
    return (
        f"The other columns determine {listing(guilty)} to within {1 / sizes.max():.0e} of their "
        "variance, which is too fine for double precision at this tolerance. Drop a column or an "
        "outlier, use a penalty, or pass a larger tol."
    )


def _as_mean(mean: Any) -> float | ByColumn:
    """One number, or one for each column from a sequence, a mapping or a pandas series."""
    try:
        if hasattr(mean, "items"):
            keys, numbers = zip(*mean.items(), strict=True)
            return dict(zip(as_names(keys, len(keys)), map(float, numbers), strict=True))
        return tuple(map(float, mean)) if np.iterable(mean) else float(mean)
    except (TypeError, ValueError):
        raise InputError(f"mean must be a number for each column; got {mean!r}.") from None
