"""Reading files: from bytes to a frame of cells under their column names.

`reader.read_table` is the way in, and `detection` lists the formats, each a subclass of
`file.File`. Most give `TableChunk`s, one if the file is read whole, and the rest give a `Table`.
CSV files and workbooks first become a `RawTable`, in which `header` and `layout` find the actual
table. Databases, JSON Lines, Arrow and ARFF are read in one pass, and `snapshot` then settles their
columns. `listing` and `file_sets` treat a folder or a glob as one table.
"""
