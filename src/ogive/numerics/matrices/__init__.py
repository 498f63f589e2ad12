"""Matrices of predictors, behind one set of operations that run on the kernels."""
