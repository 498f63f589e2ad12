"""Every sentence about a fit, worded from its typed facts and the words of its link.

Nothing reads these sentences back: code that needs a fact asks the record that holds it.
"""

# Importing them registers the sentence for each kind of diagnostic with `messages.worded`.
from ogive.report.wording import findings, preparation

__all__ = ["findings", "preparation"]
