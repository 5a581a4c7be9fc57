"""The Student mixture that may end a chain, and how it is chosen."""
