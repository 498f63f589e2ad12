"""The certificate of convergence: a duality gap, which bounds a fit's distance from the minimum.

`duality_gap` has the bounds, `exact_steps` the Newton steps that tighten them, and `certifier`
the order in which they are tried. docs/methods.md derives them.
"""
