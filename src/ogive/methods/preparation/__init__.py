"""From a user's options and table to the `Problem` that an estimation method solves.

`reading` makes a `Source` of the table's usable rows. `problem.build_problem` then chooses the
terms (`formula_terms`, `automatic_terms` or `given_terms`) and the family for a `FitRequest`.
"""
