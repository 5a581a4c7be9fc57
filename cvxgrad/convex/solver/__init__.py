"""The general solvers. No check imports this package."""
