"""The options of `ogive.fit` and `ogive fit`. Nothing here imports a numerical library."""
