"""From training data and a penalty to the coefficients that minimise the penalised loss.

`linear.fit_linear` is the usual entry point. `objectives` defines what is minimised, and
`certificate` proves that a fit has converged, unless it is ordinal or a network. The optimisers
themselves are in `ogive.numerics`.
"""
