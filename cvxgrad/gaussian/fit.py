"""A fitted Gaussian."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cvxgrad.data.alignment import map_rows
from cvxgrad.fit import Density, Sampler
from cvxgrad.gaussian.distribution import Columns, Gaussian
from cvxgrad.gaussian.limits import MAX_DENSE
from cvxgrad.gaussian.linalg import is_definite, log_det, scaled
from cvxgrad.graphs.centrality import off_diagonal
from cvxgrad.graphs.edges import GraphFit
from cvxgrad.inference.em import STATIONARY_CLAIM
from cvxgrad.report.blocks import Block
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.frozen import freeze

if TYPE_CHECKING:
    from cvxgrad.graphs.uncertainty import EdgeUncertainty

# What scikit-learn, statsmodels and R's packages call things, and what we do.
OTHER_NAMES = {
    "location_": "mean",
    "score": "logpdf(rows).mean()",
    "score_samples": "logpdf",
    "get_precision": "precision",
    "n_iter_": "solver_stats.iterations",
    "alpha_": "model.alpha",
    "feature_names_in_": "names",
    "llf": "loglik",
    "cov": "covariance",
    "w": "covariance",
    "wi": "precision",
    "K": "precision",
    "Sigma": "covariance",
}

# A misfit in a correlation that deserves advice, if the number of rows does not say otherwise.
LARGE_MISFIT = 0.2

# With more edges than this for each column, a dense factor serves `logpdf` and `sample` better.
SPARSE_EDGES = 3


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GaussianFit(GraphFit, Density, Sampler):
    """The result of any Gaussian model. Its matrices are in the data's units, with exact zeros.

    `params["scaled_precision"]` is K, and `multipliers["bounds"]` is W − S, on the model's scale.
    `df` counts the diagonal, the edges, and the means unless they were known.

    Above 1,000 columns, dense matrices are made only when they are asked for. Above 10,000 they are
    refused: `params` is then sparse, and `multipliers` holds the edges only.

    Attributes:
        mean: (p,), estimated or known.
        scale: (p,), the standard deviations of the sample about that mean.
        survey: whether the rows had survey weights.
        method: the kind of correlations that were fitted, as in `Covariance`.
        saturated_loglik: with missing cells, the likelihood of the unrestricted Gaussian.
    """

    mean: Array
    scale: Array
    survey: bool = False
    method: str = "pearson"
    saturated_loglik: float | None = None

    strength_name: ClassVar[str] = "partial_correlation"

    @property
    def standardized_precision(self) -> Array:
        """K for columns of variance 1, whatever the model's scale."""
        K = self.params["scaled_precision"]
        return K if self.model.standardize else scaled(K, self.scale)

    @property
    def _held(self) -> Any:
        """K on the model's scale: a CSR array if the fit is wide, and else a dense one."""
        lazy = getattr(self.params, "sparse", None)
        return self.params["scaled_precision"] if lazy is None else lazy

    @property
    def _is_wide(self) -> bool:
        return not isinstance(self._held, np.ndarray)

    @cached_property
    def sparse_precision(self) -> Any:
        """K in the data's units, as a `scipy.sparse.csr_array`."""
        from scipy.sparse import csr_array

        K = csr_array(self._held)
        return freeze(scaled(K, 1 / self.scale) if self.model.standardize else K)

    @cached_property
    def distribution(self) -> Gaussian:
        """The fitted law, without the data."""
        p = len(self.names)
        if self._is_wide and (p > MAX_DENSE or self.edge_count <= SPARSE_EDGES * p):
            from cvxgrad.gaussian.sparse_distribution import SparseGaussian

            return SparseGaussian(self.names, self.mean, self.sparse_precision)
        K = self.params["scaled_precision"]
        return Gaussian(
            self.names, self.mean, scaled(K, 1 / self.scale) if self.model.standardize else K
        )

    @property
    def precision(self) -> Array:
        """K, (p, p), in the data's units. Absent edges are exact zeros."""
        return self.distribution.precision

    @property
    def covariance(self) -> Array:
        """The inverse of `precision`."""
        return self.distribution.covariance

    @property
    def partial_correlations(self) -> Array:
        """−Kᵢⱼ / √(Kᵢᵢ Kⱼⱼ), with ones on the diagonal."""
        return self.distribution.partial_correlations

    @property
    def strengths(self) -> Array:
        return self.partial_correlations

    @property
    def sparse_strengths(self) -> Any:
        K = self.sparse_precision
        return off_diagonal(-scaled(K, K.diagonal() ** -0.5))

    @property
    def edge_count(self) -> int:
        """The number of edges."""
        entries = self._held.data if self._is_wide else self._held
        return (int(np.count_nonzero(entries)) - len(self.names)) // 2

    @property
    def predictability(self) -> Array:
        """R² of each column on the others, under the fit."""
        variances = self.scale**2 if self._is_wide else self.covariance.diagonal()
        return 1 - 1 / (self.sparse_precision.diagonal() * variances)

    @property
    def incomplete(self) -> bool:
        """Whether cells were missing, and the fit was made by EM."""
        return self.certificate.claim == STATIONARY_CLAIM

    @property
    def biased(self) -> bool:
        """Whether a penalty, a search or a constraint shaped the edges, beyond a given graph."""
        lower, upper = self.model.bounds(self.names).at()
        plain = (lower == upper) | (np.isinf(lower) & np.isinf(upper))
        return hasattr(self, "search") or bool(self.model.extension) or not plain.all()

    def uncertainty(
        self,
        rows: Any = None,
        *,
        weights: Any = None,
        draws: int = 200,
        rng: Seed = 0,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> "EdgeUncertainty":
        """Standard errors, intervals and p-values of the partial correlations.

        Given the `rows` and `weights` that were fitted, they allow for heavy tails. For polychoric
        or rank correlations, and for missing cells, they come from `draws` resamples. Without the
        rows they assume normality. If the fit is `biased`, they refer to the unrestricted model.
        """
        from cvxgrad.gaussian.uncertainty import uncertainty

        return uncertainty(
            self, rows, weights, draws=draws, rng=rng, n_jobs=n_jobs, progress=progress
        )

    def logpdf(self, rows: Any) -> Array:
        return map_rows(self.distribution.logpdf, rows, self.columns or self.names)

    def _draw(self, n: int, rng: Seed = None) -> Array:
        return self.distribution.sample(n, rng)

    def marginal(self, columns: Columns, *more: Name) -> Gaussian:
        """The fitted distribution of these columns alone."""
        return self.distribution.marginal(columns, *more)

    def conditional(
        self, given: Mapping[Name, float] | Columns = (), /, **values: float
    ) -> Gaussian:
        """The fitted distribution of the other columns, given values by name."""
        return self.distribution.conditional(given, **values)

    def independent(self, a: Columns, b: Columns, given: Columns = ()) -> bool:
        """Whether the fit makes `a` independent of `b`, given `given`: names or lists."""
        return self.distribution.independent(a, b, given)

    def _correlations(self) -> tuple[Array, Array]:
        """The sample's correlations S, and the fit's covariance W on their scale."""
        W, excess = scaled(self.covariance, 1 / self.scale), self.multipliers["bounds"]
        return W - (excess if self.model.standardize else scaled(excess, 1 / self.scale)), W

    @cached_property
    def deviance(self) -> float | None:
        """Twice the log-likelihood ratio of the full Gaussian model to this fit.

        With missing cells, both likelihoods are those of the observed cells. None if the number
        of rows is unknown, or if the full model has no fit, as when S is singular.
        """
        if self.incomplete:
            full, own = self.saturated_loglik, self.loglik
            return None if full is None or own is None else max(0.0, 2 * (full - own))
        p = len(self.names)
        if self.nobs is None or self.nobs < p + (self.model.mean is None) or p > MAX_DENSE:
            return None
        S, K = self._correlations()[0], self.standardized_precision
        if not is_definite(S):
            return None
        return max(0.0, self.nobs * (float(np.vdot(S, K)) - log_det(S) - log_det(K) - len(S)))

    @property
    def residual_df(self) -> int:
        """How many parameters the full Gaussian model has beyond this fit's."""
        p = len(self.names)
        return p * (p + 1) // 2 + p * (self.model.mean is None) - self.df

    @property
    def title(self) -> str:
        return self.model.title

    def findings(self) -> Sequence[Block]:
        findings = self._edge_table()
        if self.solver_stats.gap_before_polish is not None and not self.solver_stats.values:
            findings.append("This is the solver's own answer, whose zeros are not exact.")
        if self._is_wide:  # The deviance and the misfit take dense matrices.
            return findings
        if self.deviance is not None:
            findings.append(
                f"Deviance {self.deviance:.6g} on {self.residual_df} degrees of freedom."
            )
        return findings + self._misfit()

    def _misfit(self) -> list[Block]:
        """The correlation that the model reproduces worst, and advice if it is far off."""
        p = len(self.names)
        S, W = self._correlations()
        errors = scaled(W, W.diagonal() ** -0.5)
        errors -= S
        i, j = sorted(divmod(int(np.abs(errors).argmax()), p))
        misfit = abs(errors[i, j])
        if i == j or misfit < 1e-6:
            return ["The fit reproduces every sample correlation."]
        # The largest of p² / 2 errors, each about 1 / √n, is seldom above this.
        chance = math.sqrt((4 * math.log(p) + 4) / self.nobs) if self.nobs else LARGE_MISFIT
        advice = self.model.remedy(S[i, j]) if misfit > chance else ""
        fitted = W[i, j] / math.sqrt(W[i, i] * W[j, j])
        return [
            f"Worst misfit: {listing([self.names[i], self.names[j]])} have correlation "
            f"{S[i, j]:.3f} in the data and {fitted:.3f} in the fit. {advice}".strip()
            + " The certificate proves the optimum, not that the model suits the data."
        ]

    if not TYPE_CHECKING:  # Type checkers would take any attribute to exist.

        def __getattr__(self, name: str) -> Any:
            ours = OTHER_NAMES.get(name)
            if ours is None and name.endswith("_") and name[:-1] in dir(self):
                ours = name[:-1]
            hint = f" Here it is called fit.{ours}." if ours else ""
            raise AttributeError(f"A Gaussian fit has no attribute {name!r}.{hint}")
