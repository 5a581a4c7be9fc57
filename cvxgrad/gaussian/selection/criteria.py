"""What an edge costs under each information criterion, and how many chance will pay for."""

import math
import numbers

from cvxgrad.errors import InputError
from cvxgrad.util.arguments import require_rows

CRITERIA = {"aic": "AIC", "bic": "BIC", "ebic": "extended BIC"}

# These settle the degree that chance gives.
ROUNDS = 30


def edge_price(criterion: str, n: float | None, p: int, gamma: float) -> float:
    """What one more edge adds to −2 loglik: 2, log n, or Foygel and Drton's log n + 4γ log p."""
    n = require_rows(CRITERIA[criterion], n)
    if criterion == "aic":
        return 2.0
    return math.log(n) + 4 * gamma * math.log(p) * (criterion == "ebic")


def chance_edges(price: float, n: float, p: int, max_degree: int) -> int:
    """About how many edges are worth their `price` among independent columns.

    An edge gains about χ²₁ times n / (n − 1 − d), where d is the degree that such edges lead to.
    """
    degree = 0.0
    for _ in range(ROUNDS):
        threshold = price * max(1 - (degree + 1) / n, 0.0)
        degree = min((p - 1) * math.erfc(math.sqrt(threshold / 2)), max_degree)
    return round(p * degree / 2)


def require_gamma(gamma: object) -> None:
    if not isinstance(gamma, numbers.Real) or not 0 <= float(gamma) < math.inf:
        raise InputError(f"gamma must be a number of at least 0, such as 0.5; got {gamma!r}.")
