"""What serves any model: resampling, tests and comparisons."""
