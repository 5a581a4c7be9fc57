"""What an edge costs under each information criterion, and how many chance will pay for."""

import math

from cvxgrad.inference.criteria import CRITERIA, prices, require_gamma

__all__ = ["CRITERIA", "chance_edges", "edge_price", "require_gamma"]

# These settle the degree that chance gives.
ROUNDS = 30


def edge_price(criterion: str, n: float | None, p: int, gamma: float) -> float:
    """What one more edge adds to −2 loglik."""
    return sum(prices(criterion, n, p, gamma))


def chance_edges(price: float, n: float, p: int, max_degree: int) -> int:
    """About how many edges are worth their `price` among independent columns.

    An edge gains about χ²₁ times n / (n − 1 − d), where d is the degree that such edges lead to.
    """
    degree = 0.0
    for _ in range(ROUNDS):
        threshold = price * max(1 - (degree + 1) / n, 0.0)
        degree = min((p - 1) * math.erfc(math.sqrt(threshold / 2)), max_degree)
    return round(p * degree / 2)
