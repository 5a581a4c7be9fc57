"""Automatic densities: a search over chains of certified g-models."""
