"""What a paper reports from a fit: contrasts, marginal effects, curves, hypotheses, crude effects.

Each is computed from a `FittedModel`. A column's effect is always found by predicting the same rows
with other values in that column, so it holds for any term, family and link.
"""
