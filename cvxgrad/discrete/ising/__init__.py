"""The parts of the Ising model: its two likelihoods, existence, missing answers and sampling."""
