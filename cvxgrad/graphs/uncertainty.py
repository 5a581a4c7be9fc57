"""Standard errors, intervals and p-values of the edges of a graph.

An edge that a penalty, a search or a sign constraint has kept is not normal about its true value,
so the usual errors do not apply to it. For such a fit the inference is on the model without them.
That holds whatever was chosen, and every pair of columns counts as tested.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvxgrad.errors import InputError, NoMLEError
from cvxgrad.inference.procedure import Repeats
from cvxgrad.inference.sandwich import Spread
from cvxgrad.inference.uncertainty import StandardErrors, holm, student_ends
from cvxgrad.report.blocks import Grid, Report
from cvxgrad.util.aliases import Array

# The covariance has a row and a column for each pair: 200 MB at the limit, which is 100 columns.
MAX_PAIRS = 5000
# Other rows change the objective by far more than a certified fit can be off.
SAME_OBJECTIVE = 1e-5
# With more of the resamples left out than this, the rest do not show the estimates' spread.
MAX_FAILED = 0.05

RELAXED = (
    "A penalty, a search or a constraint shaped the `fitted` weights, so the usual errors do not "
    "apply to them. The other columns refer to the model without it."
)
REMEDY = "cg.bootstrap shows how the fitted edges vary."


@dataclass(frozen=True, eq=False, repr=False)
class EdgeUncertainty(StandardErrors):
    """Inference on the edges of `fit`. Matrices are (p, p), with zeros for pairs it does not test.

    Attributes:
        reference: the fit that the errors belong to: `fit` itself, or that of the unrestricted
            model if a penalty, a search or a constraint shaped `fit`.
        method: "sandwich", "bootstrap" or "Fisher information".
        pairs: (2, E), the positions of the columns of each pair that is tested.
    """

    reference: Any = field(kw_only=True)
    pairs: Array = field(kw_only=True)

    @property
    def estimates(self) -> Array:
        return self.reference.strengths[tuple(self.pairs)]

    def unpack(self, vector: Array) -> dict[str, Any]:
        matrix, (i, j) = np.zeros((len(self.fit.names),) * 2), self.pairs
        matrix[i, j] = matrix[j, i] = vector
        name = self.fit.strength_name
        return {name if name in self.fit.params else f"{name}s": matrix}

    @property
    def _is_correlation(self) -> bool:
        return self.fit.strength_name == "partial_correlation"

    def _unbounded(self) -> tuple[Array, Array]:
        """The estimates and their errors; for correlations, on the scale of Fisher's z."""
        if not self._is_correlation:
            return self.estimates, self.errors
        return np.arctanh(self.estimates), self.errors / (1 - self.estimates**2)

    def ends(self, level: float) -> Array:
        ends = student_ends(*self._unbounded(), self.freedom, level)
        return np.tanh(ends) if self._is_correlation else ends

    @property
    def pvalues(self) -> Array:
        """For each pair by itself, the p-value of the hypothesis that it has no edge."""
        from scipy.special import stdtr

        estimates, errors = self._unbounded()
        return 2 * stdtr(self.freedom, -np.abs(estimates) / errors)

    @property
    def adjusted_pvalues(self) -> Array:
        """The p-values by Holm's method, which bounds the chance that any absent edge is found."""
        return holm(self.pvalues)

    def labels(self) -> dict[str, Any]:
        (i, j), names = self.pairs, self.fit.names
        return {
            "source": [names[k] for k in i],
            "target": [names[k] for k in j],
            "fitted": self.fit.strengths[i, j],
            "estimate": self.estimates,
        }

    def to_dict(self) -> dict[str, Any]:
        """A row for each pair, with its error, its 95% interval and its p-values."""
        return super().to_dict() | {
            "pvalue": self.pvalues,
            "adjusted_pvalue": self.adjusted_pvalues,
        }

    def report(self) -> Report:
        order, adjusted = np.argsort(self.pvalues, kind="stable"), self.adjusted_pvalues
        columns = {name: [values[k] for k in order] for name, values in self.to_dict().items()}
        found = (
            f"{np.count_nonzero(adjusted <= 0.05)} of the {len(order)} pairs are joined at the 5% "
            "level, after Holm's correction for their number. The clearest first:"
        )
        title = f"Standard errors and 95% intervals of the edges, by the {self.method}"
        return Report(title, [found, Grid.of(columns, most=20), *self.notes])


@dataclass(frozen=True)
class EdgeInference:
    """The steps that the families share. The fields are those of `EdgeUncertainty`."""

    fit: Any
    reference: Any
    pairs: Array

    @classmethod
    def of(
        cls, fit: Any, data: Any, relaxed: Any, allowed: Array, **options: Any
    ) -> "EdgeInference":
        """Check that `data` was fitted, and fit the `relaxed` model to it if `fit` is biased.

        `allowed` is the (p, p) mask of the pairs that the reference may join.
        """
        pairs = np.array(np.nonzero(np.triu(allowed, 1)))
        if pairs.shape[1] > MAX_PAIRS:
            raise InputError(
                f"There are {pairs.shape[1]:,} pairs to test; the limit is {MAX_PAIRS:,}. {REMEDY}"
            )
        # A loaded fit no longer has the user's own statements, and cannot be repeated.
        refit = fit if fit.model.extension else fit.model.fit(data, start=fit, **options)
        same = math.isclose(refit.objective, fit.objective, abs_tol=SAME_OBJECTIVE)
        if not same or not math.isclose(refit.nobs, fit.nobs):
            raise InputError("These are not the rows and weights that were fitted. Pass those.")
        try:
            return cls(fit, relaxed.fit(data, **options) if fit.biased else fit, pairs)
        except NoMLEError as error:
            raise InputError(
                "The usual errors do not apply after a penalty, a search or a constraint, and the "
                f"model without them has no maximum. {REMEDY} {error}"
            ) from None

    def result(self, method: str, covariance: Array, freedom: Any, note: str) -> EdgeUncertainty:
        notes = (note, RELAXED) if self.fit.biased else (note,)
        parts = {"reference": self.reference, "pairs": self.pairs, "method": method}
        return EdgeUncertainty(self.fit, covariance, None, notes, freedom=freedom, **parts)

    def by_sandwich(
        self, influence: Callable[[slice], Array], weights: Array, squares: Array
    ) -> EdgeUncertainty:
        """From each row's influence on the edges. See `Spread.in_blocks`."""
        spread = Spread.in_blocks(influence, weights, squares)
        covariance = spread.covariance / float(weights.sum()) ** 2
        note = "The errors do not assume that the model is right, and allow for heavy tails."
        return self.result("sandwich", covariance, spread.freedom, note)

    def by_bootstrap(
        self, refit: Callable[[Any], Any], rows: Any, tails: Any = np.inf, **options: Any
    ) -> EdgeUncertainty:
        """From `refit`, which repeats the reference on a resample of the rows.

        `tails` is the `Spread.freedom` that the rows themselves leave to each error.
        """
        draws, (i, j) = options["draws"], self.pairs
        found = Repeats(**options).bootstrap(lambda sample: refit(sample).strengths[i, j], rows)
        if len(found) < (1 - MAX_FAILED) * draws:
            raise InputError(
                f"{draws - len(found)} of {draws} resamples have no maximum without a penalty, so "
                f"the rows are too few for errors of the edges. {REMEDY}"
            )
        note = f"The errors are from {len(found)} resamples of the rows, each estimated afresh."
        covariance = np.atleast_2d(np.cov(found, rowvar=False))
        return self.result("bootstrap", covariance, 1 / (1 / (len(found) - 1) + 1 / tails), note)
