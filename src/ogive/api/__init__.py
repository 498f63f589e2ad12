"""The Python interface: `ogive.fit` and its results, and the estimators in scikit-learn's style.

A call of `fit` (in `entry`) has its options checked (`options`) and turned into a `FitRequest`,
which says what to fit and how (`request_builder`). `pipeline` carries that out, and the result is
an `Analysis` (`analysis`).
"""
