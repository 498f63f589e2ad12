"""Blocks of rows that are not all in memory, and sums over them in a fixed order."""
