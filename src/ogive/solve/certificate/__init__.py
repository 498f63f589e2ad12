"""Proving that a fit is at its minimum, and taking it there where it is not.

docs/methods.md derives the bounds.
"""
