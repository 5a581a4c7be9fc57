"""`likelihood_ratio_test`, and what a family tells it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from cvxgrad.errors import InputError
from cvxgrad.fit import Fit
from cvxgrad.inference.comparison import incomparability
from cvxgrad.inference.procedure import Repeats
from cvxgrad.inference.ratio_test import Law, RatioTest, simulated_test
from cvxgrad.util.aliases import Seed
from cvxgrad.util.arguments import require_choice
from cvxgrad.util.threads import one_thread

HYPOTHESIS = "the smaller model"

# Beyond the duality gap, by how much rounding may put the larger model's likelihood below.
ROUNDED_LOGLIK = 1e-6

NOT_NESTED = (
    "The second model does not contain the first. Give the smaller one first, or compare models "
    "that are not nested by their AIC."
)
PENALIZED = "A penalised fit is no maximum of the likelihood. Compare held-out scores."


@dataclass(frozen=True)
class Nesting:
    """How the statistic behaves if the smaller of two nested models is true.

    Attributes:
        laws: the default first: "sandwich", for large samples, or "bootstrap", which refits.
        obstacle: why the χ² law may not hold, to follow the word "as"; empty if it does hold.
    """

    laws: Mapping[str, Law]
    obstacle: str


class Testable(ABC):
    """The capability of a fit to be tested against the fit of a larger model."""

    @abstractmethod
    def nested_in(self, larger: Any, data: Any, weights: Any) -> Nesting:
        """For `likelihood_ratio_test`. `data` is None unless the user passed the rows again.

        Raises InputError if `larger` is of another family, is fitted to other rows or does not
        contain this model, or if either fit is penalised.
        """


@one_thread()
def likelihood_ratio_test(
    smaller: Fit,
    larger: Fit,
    data: Any = None,
    *,
    weights: Any = None,
    method: str = "auto",
    draws: int = 199,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> RatioTest:
    """Test the model of the fit `smaller` against that of `larger`, fitted to the same rows.

    The χ² law fails when the smaller model is on the edge of the larger, when a constraint binds,
    under survey weights, and for some models under heavy tails. "auto" then simulates the
    statistic `draws` times. `method` may also be "chi-square"; "sandwich", the large-sample law,
    which needs no refits and no true model; or "bootstrap", if the family can simulate data.

    Args:
        data, weights: the rows that were fitted, if the fits do not hold them.

    Raises:
        InputError: if the fits are penalised, are to different rows, or are not nested.
    """
    if not isinstance(smaller, Testable) or not isinstance(larger, Testable):
        odd = larger if isinstance(smaller, Testable) else smaller
        raise InputError(
            f"The test takes fits of a GModel, a Regression or a Likelihood, not {odd!r}."
        )
    nesting = smaller.nested_in(larger, data, weights)
    require_choice("method", method, ("auto", "chi-square", *nesting.laws))
    if smaller.loglik is None or larger.loglik is None:
        raise InputError("The test needs the log-likelihood of both fits, and one has none.")
    if reason := incomparability([smaller, larger]):
        raise InputError(f"The two fits must be to the same rows. {reason}")
    statistic, df = 2 * (larger.loglik - smaller.loglik), larger.df - smaller.df
    if statistic < -2 * (larger.nobs or 1) * abs(larger.certificate.gap) - ROUNDED_LOGLIK:
        raise InputError(NOT_NESTED)
    notes = (f"The χ² law may not hold, as {nesting.obstacle}.",) if nesting.obstacle else ()
    if method == "chi-square" or (method == "auto" and not nesting.obstacle):
        return RatioTest(max(statistic, 0.0), None, HYPOTHESIS, notes, df)
    law = next(iter(nesting.laws)) if method == "auto" else method
    repeats = Repeats(draws, rng, n_jobs, progress)
    test = simulated_test(HYPOTHESIS, statistic, nesting.laws[law], repeats, notes)
    return replace(test, df=df, law=law)
