"""Results as people read them.

Results become `sections` of typed `blocks` and `charts`, whose sentences come from `wording`.
`render` turns those into text, a notebook's HTML, a page, a document or a matplotlib figure.
`page` adds the sections that only the HTML report has.
"""
