"""Fits as versioned JSON. docs/saving.md describes the format."""
