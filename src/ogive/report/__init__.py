"""Results as people read them.

Results become `sections` of typed `blocks`, and `charts`. `render` turns those into text, a
notebook's HTML, a page or a matplotlib figure, and knows no statistics.
"""
