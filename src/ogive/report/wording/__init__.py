"""A fit's warnings, notes and account of its methods, worded from the records in its results.

The words suit the link function: odds ratios for a logit, say. Nothing reads these sentences back:
code that needs a fact asks the record that holds it.
"""

# Importing them registers the sentence for each kind of diagnostic with `messages.worded`.
from ogive.report.wording import findings, preparation

__all__ = ["findings", "preparation"]
