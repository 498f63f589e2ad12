"""Renderers, which know no statistics.

Sections become `text` or `html`, charts become `svg` or matplotlib `figures`, and a paper's table
becomes one of the `documents`.
"""
