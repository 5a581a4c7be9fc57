"""The gradient maps that a search may add to a chain, each a certified g-model."""
