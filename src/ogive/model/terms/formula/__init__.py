"""The formula language: R's, with the spellings of statsmodels and patsy as well.

`syntax` parses the text into a tree, and `algebra` expands its operators into terms. Each factor of
a term is then translated: by `arithmetic` if it is a number or a curve (whose bases are in
`splines`), or else by `categorical`. `target` evaluates the left-hand side.
"""
