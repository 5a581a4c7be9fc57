"""The limit on dense matrices."""

from cvxgrad.errors import InputError

# A dense fit holds about six (p, p) matrices at once, which is 5 GB at the limit.
MAX_DENSE = 10_000


class TooDenseError(InputError):
    """The graph needs a dense block of more columns than the limit allows."""


def require_room(p: int, what: str, remedy: str) -> None:
    """Refuse to make a dense (p, p) matrix beyond the limit."""
    if p > MAX_DENSE:
        raise InputError(
            f"{what} would be a dense matrix of {p:,} columns and {8 * p * p / 1e9:,.1f} GB; the "
            f"limit is {MAX_DENSE:,} columns. {remedy}"
        )
