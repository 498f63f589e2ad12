"""Facts about a fit as plain records, which any layer can make and `report.wording` words."""

from ogive.facts.diagnostic import DataNote, Diagnostic, Severity, without_repeats
