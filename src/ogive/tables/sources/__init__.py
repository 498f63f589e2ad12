"""Tables that stay in chunks, because they are streamed from files or held by Dask.

`opening` decides whether a source (files or a data frame) is read whole. If not, it gives a
`ChunkedTable`, for whose columns `typed_chunks` infers types that hold across all chunks.
"""
