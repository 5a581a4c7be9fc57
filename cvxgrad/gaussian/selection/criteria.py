"""What an edge costs under each information criterion."""

import math
import numbers

from cvxgrad.arguments import require_rows
from cvxgrad.errors import InputError

CRITERIA = {"aic": "AIC", "bic": "BIC", "ebic": "extended BIC"}


def edge_price(criterion: str, n: float | None, p: int, gamma: float) -> float:
    """What one more edge adds to −2 loglik: 2, log n, or Foygel and Drton's log n + 4γ log p."""
    n = require_rows(CRITERIA[criterion], n)
    if criterion == "aic":
        return 2.0
    return math.log(n) + 4 * gamma * math.log(p) * (criterion == "ebic")


def require_gamma(gamma: object) -> None:
    if not isinstance(gamma, numbers.Real) or not 0 <= float(gamma) < math.inf:
        raise InputError(f"gamma must be a number of at least 0, such as 0.5; got {gamma!r}.")
