"""The native solver of g-models."""
