"""Results as people read them.

Results become `sections` of `blocks` (paragraphs, tables) and `charts`, with sentences from
`wording`. `render` turns those into text, HTML, a document or a matplotlib figure.
`page` adds the sections that only the HTML report has.
"""
