"""The native solver for wide data."""
