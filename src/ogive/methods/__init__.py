"""The ways to estimate a model, and the results that are computed from an estimate.

`preparation` builds a `Problem` from the user's options and the data. `dispatch.solve` hands it to
the module of the requested method: `maximum_likelihood`, `penalised`, `neural_network`,
`term_search` or `scorecard_fit`. Each returns a `Fit`.
"""
