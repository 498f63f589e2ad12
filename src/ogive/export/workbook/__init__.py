"""A model as an Excel workbook, whose formulas score the rows that are pasted into it."""

from ogive.export.workbook.writing import to_xlsx as to_xlsx
