"""Moved."""

from cvxgrad.convex.atoms.smooth import Square

__all__ = ["Square"]
