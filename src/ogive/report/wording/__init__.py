"""Every sentence about a fit, worded from its typed facts and the words of its link.

Nothing reads these sentences back: code that needs a fact asks the record that holds it.
"""

from ogive.report.wording import findings, preparation  # which register their sentences
from ogive.report.wording.caveats import caveats
from ogive.report.wording.estimation import degrees_of_freedom, method, uncertainty
from ogive.report.wording.footnote import footnote
from ogive.report.wording.paragraph import methods_paragraph
from ogive.report.wording.sentences import as_json, sentence, sentences
