"""The algorithms that fit and sample Ising models. The check imports none of them."""
