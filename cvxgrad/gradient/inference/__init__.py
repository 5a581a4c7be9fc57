"""Standard errors, intervals and tests for fitted g-models."""
