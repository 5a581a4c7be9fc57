"""Moved."""

from cvxgrad.convex.atoms.norms import LambdaMax

__all__ = ["LambdaMax"]
