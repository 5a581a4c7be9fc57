"""The family that a user writes: any concave log-likelihood, stated in CVXPY."""
