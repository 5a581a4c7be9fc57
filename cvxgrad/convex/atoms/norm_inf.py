"""Moved."""

from cvxgrad.convex.atoms.norms import NormInf

__all__ = ["NormInf"]
