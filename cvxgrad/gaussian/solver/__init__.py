"""The two native methods, block ascent on the dual and Newton steps on the primal."""
