"""Convex constraints and penalties as conic data, which numpy can check and Clarabel can solve."""
