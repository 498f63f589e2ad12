"""Tables that stay in chunks, because they are streamed from files or held by Dask.

`opening` decides whether a source is read whole. If not, it gives a `ChunkedTable`, whose columns
`typed_chunks` types consistently across all chunks.
"""
