"""The densities q onto which a gradient map carries the data."""
