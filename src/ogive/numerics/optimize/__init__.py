"""Minimisers of functions of plain vectors. They know no statistics."""
