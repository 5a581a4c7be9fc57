"""The algorithms that fit MTP2 tables. The check imports none of them."""
