"""Matrices, kernels and optimisers, which know no statistics."""
