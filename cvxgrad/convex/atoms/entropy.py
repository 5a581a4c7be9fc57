"""Moved."""

from cvxgrad.convex.atoms.smooth import Entropy

__all__ = ["Entropy"]
