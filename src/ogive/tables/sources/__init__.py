"""Tables that stay in pieces, because they are streamed from files or held by Dask."""
