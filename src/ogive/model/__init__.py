"""The fitted model: what it is, how it predicts, and how it is saved.

`model.Model` joins `terms`, which make a design of a table's columns, a family from `families`, and
the coefficients. `ogive.fit` and the scikit-learn estimators both produce one.
"""
