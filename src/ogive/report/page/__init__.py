"""The HTML report: one page that needs nothing else, and holds summaries but no rows."""
