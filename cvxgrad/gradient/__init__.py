"""g-models: densities given by the gradient of a convex potential."""
