"""The term search: which curves and interactions to add to a model with only straight effects.

`find.find_terms` is the entry point. axes.py and smooths.py define how effects are represented,
and docs/auto.md describes the method.
"""
