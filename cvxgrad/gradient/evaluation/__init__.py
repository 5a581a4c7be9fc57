"""A potential and its log-density on blocks of rows, with their derivatives in the weights."""
