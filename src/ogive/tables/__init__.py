"""Reading data: from a file or a data frame to typed columns.

`formats` turns files into cells, and `sources` handles tables that are too large for memory. The
modules here decide whether a column holds numbers, dates or categories, and which of its cells are
missing. Start with `table.Table`, which is what the rest of the library sees.
"""
