"""What a parameter costs under each information criterion."""

import math
import numbers

from cvxgrad.errors import InputError
from cvxgrad.util.arguments import require_rows

CRITERIA = {"aic": "AIC", "bic": "BIC", "ebic": "extended BIC"}


def prices(criterion: str, n: float | None, p: int, gamma: float) -> tuple[float, float]:
    """What is added to −2 loglik for a parameter, and what more if it is an edge that was chosen.

    The first is 2 or log n. The second is Foygel and Drton's 4γ log p, for the extended BIC alone.
    """
    n = require_rows(CRITERIA[criterion], n)
    selection = 4 * gamma * math.log(p) if criterion == "ebic" else 0.0
    return 2.0 if criterion == "aic" else math.log(n), selection


def require_gamma(gamma: object) -> None:
    if not isinstance(gamma, numbers.Real) or not 0 <= float(gamma) < math.inf:
        raise InputError(f"gamma must be a number of at least 0, such as 0.5; got {gamma!r}.")
