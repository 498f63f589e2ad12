"""The version, which the package's metadata copies. A frozen program has no such metadata."""

__version__ = "0.1.0.dev0"
