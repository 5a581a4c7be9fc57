"""The three ways in which a call fails."""

from collections.abc import Iterable
from typing import Any

from cvxgrad.util.aliases import Name
from cvxgrad.util.console import encodable


class CvxgradError(Exception):
    """The base of every error that cvxgrad raises."""

    def __str__(self) -> str:
        return encodable(super().__str__())


class InputError(CvxgradError, ValueError):
    """Bad data or a bad model. The message names the place and the remedy."""


class NoMLEError(CvxgradError):
    """The likelihood has no maximum. `columns` holds the columns to blame."""

    def __init__(self, message: str, columns: Iterable[Name] = ()) -> None:
        super().__init__(message)
        self.columns = tuple(columns)


class NotCertifiedError(CvxgradError):
    """The check failed. `fit` holds the attempt, or None if the solver gave no usable point."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit
