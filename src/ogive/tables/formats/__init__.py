"""Reading files: from bytes to a frame of cells under their column names.

`reader.read_table` is the way in, and `detection` picks the format. Each format is a subclass of
`file.File`. CSV, Parquet and workbooks give `TableChunk`s, one if the file is read whole; the other
formats give a `Table` directly. CSV files and workbooks first become a `RawTable`, in which
`header` and `layout` find the actual table. `listing` and `file_sets` treat a folder or a glob as
one table.
"""
