"""Moved."""

from cvxgrad.convex.atoms.norms import Maximum

__all__ = ["Maximum"]
