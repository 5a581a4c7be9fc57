"""Moved."""

from cvxgrad.convex.atoms.norms import Hinge

__all__ = ["Hinge"]
