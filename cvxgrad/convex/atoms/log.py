"""Moved."""

from cvxgrad.convex.atoms.smooth import Log

__all__ = ["Log"]
