"""The search for three-way interactions among all triplets of columns."""
