"""Models with free text: a coefficient for each word and pair of words, under a ridge of their own.

`fit` has the steps, `vocabulary` learns the words, and `ridge` chooses their penalty.
"""
