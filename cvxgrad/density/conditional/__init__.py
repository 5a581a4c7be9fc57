"""The law of one column of any kind, given the columns before it."""
