"""Moved."""

from cvxgrad.gradient.fixed import Fixed as Fixed
