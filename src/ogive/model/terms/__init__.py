"""From a table's columns to the named columns of a design matrix.

An `Encoder` (in `encoders`) reads one column as *variables*, which `inputs` holds. A `Factor` makes
design columns of variables, and a `Term` multiplies factors (both in `factors`). `design.Terms`
holds a model's encoders and terms. They come from a formula (`formula`), or else from
`default_terms`. These classes are also the model file's vocabulary: a closed set, in which no text
is ever code.
"""
