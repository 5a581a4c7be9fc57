"""Moved."""

from cvxgrad.convex.atoms.smooth import Huber

__all__ = ["Huber"]
