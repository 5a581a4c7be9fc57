"""Moved."""

from cvxgrad.convex.atoms.norms import Absolute

__all__ = ["Absolute"]
