"""The structured Gaussian models: latent factors, groups, and Laplacians."""

import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from cvxgrad.data.covariance import Covariance
from cvxgrad.data.table import as_table
from cvxgrad.errors import InputError
from cvxgrad.explanation import Explanation
from cvxgrad.fit import Fit
from cvxgrad.gaussian.base import ByColumn
from cvxgrad.gaussian.models import MTP2, GraphicalLasso
from cvxgrad.gaussian.notation import symbols
from cvxgrad.gaussian.structured import notation
from cvxgrad.gaussian.structured.fit import JointFit, LaplacianFit, LatentFit
from cvxgrad.gaussian.structured.groups import GroupedRows, each_group
from cvxgrad.gaussian.structured.instances import (
    JointInstance,
    LaplacianInstance,
    LatentInstance,
    on_scale,
)
from cvxgrad.gaussian.structured.tuning import JointTuning, LatentTuning
from cvxgrad.gaussian.structured.variogram import (
    Variogram,
    extremal_variogram,
    given_variogram,
    variogram_of,
)
from cvxgrad.inference.tuning import Tunable
from cvxgrad.model import Model
from cvxgrad.util.arguments import (
    as_flag,
    require_choice,
    require_fraction,
    require_no_em,
    require_positive,
    require_rows,
)

FitType = TypeVar("FitType", bound=Fit)

# Each iteration decomposes every matrix: at the limit, a fit takes about a minute.
MAX_COLUMNS = 1000
# The entries of all the groups' matrices. The solver holds some tens of copies of them.
MAX_ENTRIES = 4_000_000
# More groups than this are more likely a column of labels.
MAX_GROUPS = 100
# Newton's method factorises a matrix with a row for each edge, and a column has some tens.
MAX_LAPLACIAN_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class _TwoPenalties(Model[FitType], Tunable, Generic[FitType]):
    alpha: float = 0.1
    beta: float = 0.1
    _: KW_ONLY
    positive: bool = False
    mean: float | ByColumn | None = None
    standardize: bool = True

    def __post_init__(self) -> None:
        for name in ("alpha", "beta"):
            value = getattr(self, name)
            if not isinstance(value, numbers.Real) or not 0 <= float(value) < np.inf:
                raise InputError(f"{name} must be a number of at least 0; got {value!r}.")
            vars(self)[name] = float(value)
        vars(self).update(positive=as_flag("positive", self.positive))
        checked = self.sparse_model()
        vars(self).update(mean=checked.mean, standardize=checked.standardize)

    def sparse_model(self) -> MTP2 | GraphicalLasso:
        """The model of one table with the first penalty alone."""
        kind = MTP2 if self.positive else GraphicalLasso
        return kind(self.alpha, mean=self.mean, standardize=self.standardize)

    def remedy(self, observed: float) -> str:
        """Advice when the fit misses this sample correlation by more than chance would."""
        return "The penalties shrink correlations; penalty_path chooses them."

    def _titled(self, name: str) -> str:
        return f"{name}{', MTP2' * self.positive}, alpha = {self.alpha:g}, beta = {self.beta:g}"


@dataclass(frozen=True, eq=False)
class LatentLasso(_TwoPenalties[LatentFit]):
    """A precision that is sparse less low rank: a graph, given a few factors that are not observed.

    Attributes:
        alpha: the penalty on the sparse part's entries off the diagonal.
        beta: the penalty on the trace of the low-rank part. A larger one leaves fewer factors.
        positive: make the sparse part MTP2.
        mean, standardize: as for `MTP2`.
    """

    beta: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("beta", self.beta, "At 0, factors would explain everything.")

    @property
    def title(self) -> str:
        return self._titled("Latent graphical lasso")

    def bind(self, data: Any, missing: str = "raise", weights: Any = None) -> LatentInstance:
        sample = _sample(self.sparse_model(), data, missing, weights, MAX_COLUMNS)
        return LatentInstance.of(self, "latent", {None: sample})

    def explain(self) -> Explanation:
        letters = symbols(self.standardize) + self.extension.rules()
        return notation.latent(self.title, self.positive, letters)

    def tuning(self, data: Any, missing: str, weights: Any) -> LatentTuning:
        instance = self.bind(data, missing, weights)
        sample, sparse = instance.sample, self.sparse_model().tuning(data, missing, weights)
        return LatentTuning(
            self, sample, missing, sample.n, sample.p, instance.problem.S[0], sparse
        )


@dataclass(frozen=True, eq=False)
class JointLasso(_TwoPenalties[JointFit]):
    """Graphs for several groups, which borrow strength from each other.

    The data is a dictionary of each group's rows or `Covariance`, or rows with `by`.

    Attributes:
        alpha: the penalty on each group's entries off the diagonal.
        beta: the penalty that ties the groups.
        penalty: "group" favours the same edges in all groups. "fused" favours equal entries in
            neighbouring groups, in the order given, and so serves for periods of time.
        positive: make every group MTP2.
        mean, standardize: as for `MTP2`, within each group.
    """

    penalty: str = "group"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("penalty", self.penalty, ("group", "fused"))

    @property
    def title(self) -> str:
        return self._titled(f"{self.penalty.title()} graphical lasso")

    def rows(self, data: Any, missing: str, weights: Any, by: Any = None) -> GroupedRows:
        """The groups' rows, in a form that can be resampled."""
        require_no_em(missing)
        return GroupedRows.of(data, by, missing, weights)

    def fit(self, data: Any, *, by: Any = None, **options: Any) -> JointFit:
        """As `Model.fit`. `by` is the column of the rows' groups, or a label for each row."""
        if by is not None:
            data = self.rows(
                data, options.get("missing", "raise"), options.pop("weights", None), by
            )
        return super().fit(data, **options)

    def bind(self, data: Any, missing: str = "raise", weights: Any = None) -> JointInstance:
        def read(rows: Any) -> Covariance:
            sample = _sample(self.sparse_model(), rows, missing, weights, MAX_COLUMNS)
            require_rows("JointLasso", sample.n)
            return sample

        samples = each_group(data, read)
        names = next(iter(samples.values())).names
        if len(samples) * len(names) ** 2 > MAX_ENTRIES or len(samples) > MAX_GROUPS:
            raise InputError(
                f"There are {len(samples):,} groups of {len(names):,} columns. The limits are "
                f"{MAX_GROUPS} groups, and {MAX_ENTRIES:,} entries in all their matrices."
            )
        return JointInstance.of(self, self.penalty, samples)

    def explain(self) -> Explanation:
        letters = symbols(self.standardize) + self.extension.rules()
        return notation.joint(self.title, self.penalty, self.positive, letters)

    def tuning(self, data: Any, missing: str, weights: Any) -> JointTuning:
        instance = self.bind(data, missing, weights)
        samples, problem = instance.samples, instance.problem
        i, j = np.triu_indices(p := len(problem.names), 1)
        sparse = tuple(self.sparse_model().tuning(each, missing, None) for each in samples.values())
        n, slopes = sum(each.n or 0 for each in sparse), problem.w[:, None] * problem.S[:, i, j]
        return JointTuning(self, samples, missing, n, p, slopes, sparse)


@dataclass(frozen=True, eq=False)
class Laplacian(Model[LaplacianFit]):
    """A precision whose rows sum to zero, with Kᵢⱼ ≤ 0: the Laplacian of a weighted graph.

    It models the differences between columns, and is sparse with nothing to tune. The data is
    rows, a `Covariance`, or a variogram: a square array or frame with a zero diagonal.

    Attributes:
        threshold: fit the variogram of the rows' extremes, above this quantile of each column, such
            as 0.9. That is the MTP2 estimator of a Hüsler–Reiss model.
        standardize: give the columns variance 1 first. A variogram is never standardised.
    """

    threshold: float | None = None
    _: KW_ONLY
    standardize: bool = True

    def __post_init__(self) -> None:
        vars(self).update(standardize=as_flag("standardize", self.standardize))
        if self.threshold is not None:
            require_fraction("threshold", self.threshold, "0.9")

    @property
    def title(self) -> str:
        return (
            "Graph Laplacian" if self.threshold is None else "MTP2 Hüsler–Reiss model of extremes"
        )

    def bind(self, data: Any, missing: str = "raise", weights: Any = None) -> LaplacianInstance:
        require_no_em(missing)
        if self.threshold is not None:
            table = as_table(data, missing=missing, weights=weights)
            _require_columns(table.p, MAX_LAPLACIAN_COLUMNS)
            variogram = extremal_variogram(table, self.threshold)
        elif weights is None and (given := given_variogram(data)) is not None:
            _require_columns(len(given.names), MAX_LAPLACIAN_COLUMNS)
            variogram = given
        else:
            sample = _sample(MTP2(), data, missing, weights, MAX_LAPLACIAN_COLUMNS)
            matrix = variogram_of(on_scale(sample, self))
            variogram = Variogram(matrix, sample.names, sample.n, sample.notices)
        return LaplacianInstance(self, variogram)

    def explain(self) -> Explanation:
        return notation.laplacian(self.title, self.extension.rules())


def _sample(model: Any, data: Any, missing: str, weights: Any, limit: int) -> Covariance:
    """The covariance as the plain Gaussian `model` reads it."""
    require_no_em(missing)
    sample = model.bind(data, missing, weights).sample
    _require_columns(sample.p, limit)
    return sample


def _require_columns(p: int, limit: int) -> None:
    if not 2 <= p <= limit:
        raise InputError(f"This model takes from 2 to {limit:,} columns; the data has {p:,}.")
