"""Estimators for scikit-learn's pipelines and searches. Each keeps its certified fit in `fit_`."""

import math
from typing import Any, Self

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.data.covariance import Covariance
from cvxgrad.data.table import Table
from cvxgrad.density.model import AutoDensity
from cvxgrad.errors import InputError
from cvxgrad.gaussian import models
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gradient.diagnostics import Diagnostics
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import require_choice, require_positive

try:
    from sklearn import covariance
    from sklearn.base import BaseEstimator, DensityMixin, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "cvxgrad.sklearn needs scikit-learn 1.6 or later: pip install 'cvxgrad[sklearn]'"
    ) from error

__all__ = ["GradientDensity", "GraphicalLasso", "MTP2Covariance"]

ROUNDING = 1e-5  # Of a correlation that was summed in single precision.


class _Gaussian(covariance.EmpiricalCovariance):
    """A Gaussian fit under scikit-learn's names, from which its own methods work."""

    def _keep(self, fit: GaussianFit) -> Self:
        self.fit_ = fit
        # Copies, as the fit's arrays are read-only and scikit-learn's are not.
        self.location_ = np.array(fit.mean)
        self.covariance_ = np.array(fit.covariance)
        self.precision_ = np.array(fit.precision)
        self.n_iter_ = max(1, fit.solver_stats.iterations)
        return self

    def get_precision(self) -> Array:
        """The precision matrix, with exact zeros."""
        check_is_fitted(self)
        return self.precision_

    def score_samples(self, X: Any) -> Array:
        """The log-density at each row. `score` is their mean."""
        return _logpdf(self, X)


class MTP2Covariance(_Gaussian):
    """The Gaussian of maximum likelihood among those with no negative partial correlation.

    It is sparse with no penalty to tune, and exists even with fewer rows than columns.

    Args:
        alpha: an l1 penalty on the precision of the standardised columns, for a sparser graph.
        assume_centered: whether the mean is known to be 0.
        tol: the certificate's tolerance.

    Attributes:
        location_, covariance_, precision_, n_iter_: as in scikit-learn's estimators.
        fit_: the `GaussianFit`, with its edges and its certificate.
    """

    def __init__(
        self, alpha: float = 0.0, *, assume_centered: bool = False, tol: float = DEFAULT_TOL
    ) -> None:
        self.alpha = alpha
        self.assume_centered = assume_centered
        self.tol = tol

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the rows `X`. Raises `NoMLEError` for a constant or a perfectly correlated column."""
        model = models.MTP2(self.alpha, mean=0.0 if self.assume_centered else None)
        return self._keep(model.fit(_training_rows(self, X), tol=self.tol))


class GraphicalLasso(_Gaussian, covariance.GraphicalLasso):
    """A drop-in for scikit-learn's `GraphicalLasso`: the same problem, solved to a certificate.

    `alpha`, `covariance` and `assume_centered` mean what they do there. The certificate's tolerance
    is `tol` or 1e-7, whichever is less. `mode`, `enet_tol`, `max_iter`, `verbose` and `eps` steer
    scikit-learn's own solver, and have no effect.

    Attributes:
        location_, covariance_, precision_, n_iter_: as in scikit-learn.
        costs_: its (cost, duality gap), for the last iteration only.
        fit_: the `GaussianFit`, with its edges and its certificate.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the rows `X`, or with covariance="precomputed" the covariance matrix `X`."""
        if self.tol != math.inf:
            require_positive("tol", self.tol)
        table = _training_rows(self, X)
        data: Table | Covariance = table
        if self.covariance is not None:
            require_choice("covariance", self.covariance, ["precomputed"], "Or leave it None.")
            data = _precomputed(table)
        centred = self.assume_centered and data is table
        model = models.GraphicalLasso(self.alpha, mean=0.0 if centred else None, standardize=False)
        fit = model.fit(data, tol=min(self.tol, DEFAULT_TOL))
        self.costs_ = [(2 * table.p * math.log(2 * math.pi) - fit.objective, fit.certificate.gap)]
        return self._keep(fit)


class GradientDensity(OneToOneFeatureMixin, TransformerMixin, DensityMixin, BaseEstimator):
    """A density with exact values and exact samples, and the map that carries it to its reference.

    Args:
        model: a `GModel`, `Chain` or `DAG` to fit. By default `AutoDensity` chooses the terms.
        layers, time_limit: as for `AutoDensity`.
        random_state: the seed of its search.

    Attributes:
        fit_: the fit, with its summary and its certificate.
    """

    def __init__(
        self,
        model: Any = None,
        *,
        layers: int | None = None,
        time_limit: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.model = model
        self.layers = layers
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the rows `X`. Raises `NoMLEError` if a column is a linear function of others."""
        table = _training_rows(self, X)
        fit = self._model().fit(table)
        if not isinstance(fit, Diagnostics) or fit.variables != table.names:
            raise InputError(
                "model must be a g-model of all the columns, such as "
                f"cg.GModel(cg.Spline() + cg.Linear()); got {self.model!r}."
            )
        self.fit_: Any = fit
        return self

    def _model(self) -> Any:
        if self.model is None:
            seed = _seed(self.random_state)
            return AutoDensity(self.layers, time_limit=self.time_limit, progress=False, rng=seed)
        if self.layers is not None or self.time_limit is not None:
            raise InputError("layers and time_limit steer the search, so they need model=None.")
        if isinstance(self.model, type) or not hasattr(self.model, "fit"):
            raise InputError(f"model must be a model, such as cg.GModel(...); got {self.model!r}.")
        return self.model

    def score_samples(self, X: Any) -> Array:
        """The log-density at each row."""
        return _logpdf(self, X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-density of the rows."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Exact, independent draws, of shape (n_samples, n_features)."""
        check_is_fitted(self)
        return self.fit_.sample(n_samples, _seed(random_state))

    def transform(self, X: Any) -> Array:
        """The rows carried to the reference: standard normal unless `model` has another."""
        rows = _new_rows(self, X)
        return self.fit_.transform(rows)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that `transform` carries to `X`."""
        check_is_fitted(self)
        by_name = hasattr(self, "feature_names_in_")  # Other labels are positions to scikit-learn.
        return self.fit_.inverse_transform(X if by_name else np.asarray(X))


def _training_rows(estimator: Any, X: Any) -> Table:
    """`X` under its column names, which then reach the fit's edges and errors."""
    values = validate_data(estimator, X, dtype=np.float64, ensure_min_samples=2)
    names: tuple[Name, ...] = tuple(getattr(estimator, "feature_names_in_", ()))
    return Table(values, names, missing_values=[])  # An estimator takes every number as real.


def _precomputed(table: Table) -> Covariance:
    """The matrix, repaired if single precision, which scikit-learn keeps, left it indefinite."""
    try:
        return Covariance(table.values, names=table.names)
    except InputError:
        repaired = Covariance(table.values, names=table.names, repair=True)
        scale = np.sqrt(table.values.diagonal())
        if (np.abs(repaired.matrix - table.values) > ROUNDING * np.outer(scale, scale)).any():
            raise
        return repaired


def _new_rows(estimator: Any, X: Any) -> Array:
    check_is_fitted(estimator)
    return validate_data(estimator, X, dtype=np.float64, reset=False)


def _logpdf(estimator: Any, X: Any) -> Array:
    rows = _new_rows(estimator, X)
    return estimator.fit_.logpdf(rows)


def _seed(random_state: Any) -> int:
    """A seed for numpy's generators, from any of scikit-learn's kinds of `random_state`."""
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))
