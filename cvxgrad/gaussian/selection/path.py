"""The old place of `penalty_path`, until its importers have moved."""

from cvxgrad.inference.path import NAMES, PenaltyPath, penalty_path

__all__ = ["NAMES", "PenaltyPath", "penalty_path"]
