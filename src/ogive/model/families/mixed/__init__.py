"""Binary and ordinal models with normal random effects, which are integrated out of the likelihood.

`glmm` has the family and its marginal likelihood, `bounds` the observations as binary rows, and
`groupings` the random terms. The integral is taken in `integration`, or for small groups in
`propagation`. `precision` has the sparse linear algebra, `schur` that of crossed groups, and
`probes` the choice of its method. `linearised` has the approximating linear mixed model.
"""
