"""Choosing among Gaussian models: signs, trees, graphs and penalties."""
