"""Gaussian fits to incomplete rows, by EM."""
