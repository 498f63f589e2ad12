"""The numerical layer: design matrices, compiled kernels, optimisers and passes over chunks."""
