"""All Numba code, and the thread pool that runs it."""
