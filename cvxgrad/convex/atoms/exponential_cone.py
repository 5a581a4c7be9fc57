"""Moved."""

from cvxgrad.convex.atoms.cones import Exponential

__all__ = ["Exponential"]
