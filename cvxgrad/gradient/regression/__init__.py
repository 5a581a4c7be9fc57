"""Conditional g-models: regression, and directed graphs of regressions."""
