"""Gaussian models with structure beyond sparsity: latent factors, groups and Laplacians."""
