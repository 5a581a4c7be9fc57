"""The parts of the model of all MTP2 tables: its lattice, and the solver on it."""
