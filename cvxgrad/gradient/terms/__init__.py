"""The terms whose sum is a potential."""
