"""From a table's columns to the named columns of a design.

An `Encoder` reads one column as variables. A `Factor` makes design columns of variables, a `Term`
multiplies factors, and `Terms` holds a model's encoders and terms. These classes are also the
model file's vocabulary: a closed set, in which no text is ever code.
"""
