"""Arrays, frames and files, as the `Table`, `Covariance` and `Counts` that models read."""
