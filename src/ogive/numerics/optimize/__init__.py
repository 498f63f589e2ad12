"""Minimisers on plain vectors. They know no statistics."""
