"""From training data and a penalty to coefficients that are certified to be the minimum.

`linear.fit_linear` is the usual entry point. `objectives` defines what is minimised, and
`certificate` decides when a fit has converged. The optimisers themselves are in `ogive.numerics`.
"""
