"""A model as one SELECT, from a table's raw columns to probabilities."""

from ogive._util.extras import import_optional

import_optional("sqlglot", "Exporting to SQL")

from ogive.export.sql.query import to_sql as to_sql
