"""Small things that know no statistics."""
