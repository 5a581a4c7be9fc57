"""The algorithms of the discrete models. No check imports them."""
