"""Gaussian models: one bounded problem, its cases, and the searches built on it."""
