"""All Numba code, and the thread pool that runs it.

A kernel is a compiled function that works on plain arrays and releases the GIL. Callers cut the
rows into chunks, and give each chunk to a thread. Within a chunk, a kernel takes one tile at a
time: a few rows, which stay in the processor's cache while they are used.

An edit to a file here makes its kernels compile again, and those of the files that import it.
"""
