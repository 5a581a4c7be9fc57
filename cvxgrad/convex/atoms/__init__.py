"""Convex functions with their conjugates, derivatives and proximal maps, one to a file."""
