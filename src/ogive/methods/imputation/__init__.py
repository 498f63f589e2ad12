"""Multiple imputation that is compatible with the model to be fitted (Bartlett et al., 2015).

A missing value of a predictor x is drawn from

    f(x | other predictors, outcome)  ∝  f(outcome | x, other predictors) · f(x | other predictors)

The first factor, in `outcome_model`, has the fitted model's own terms, so its curves and
interactions survive. The second is in `covariate_model`. `chained_equations` alternates between
them. `stacked_tables` instead reads imputations that another program has made.
"""
