"""The Python interface: `ogive.fit` and its results, and the estimators in scikit-learn's style.

A call of `fit` (in `entry`) has its options checked (`options`) and turned into a request
(`request_builder`), which `pipeline` carries out. The result is an `Analysis` (`analysis`).
"""
