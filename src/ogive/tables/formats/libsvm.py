"""LIBSVM and svmlight files, whose lines are such as `+1 qid:7 3:0.5 12:1 # a comment`.

A line has a label, an optional query ID, and an index:value pair for each non-zero feature. The
pairs become a sparse matrix.
"""

import io
from dataclasses import replace
from typing import Final

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from ogive._util.errors import InputError
from ogive.tables import limits
from ogive.tables.formats.file import File
from ogive.tables.formatting import quoted
from ogive.tables.sparse import SparseTable

# How much text is parsed at a time.
_CHUNK_BYTES: Final = 2**22


class LibSvm(File):
    """A LIBSVM file. Indices are kept as written, so they may count from 0 or from 1."""

    kind = "a LIBSVM file"
    unit = "line"

    def table(self) -> SparseTable:
        chunks = []
        next_line = 1
        size = 0
        with self.contents.open() as file, io.TextIOWrapper(file, "utf-8-sig", "replace") as text:
            while lines := text.readlines(_CHUNK_BYTES):
                chunks.append(self._parse(lines, next_line))
                next_line += len(lines)
                size += sum(map(len, lines))
                if self.contents.is_packed:
                    self.contents.require_within_limit(size, "Unpack it first.")
        rows, entries = (pl.concat(frames) for frames in zip(*chunks, strict=True))
        chunks.clear()
        lines_of_rows = rows["line"].to_numpy()
        row_starts = np.append(entries["line"].search_sorted(rows["line"], "left"), len(entries))
        indices, values = (entries[name].to_numpy(writable=True) for name in ("index", "value"))
        row_starts = row_starts.astype(np.int32 if len(entries) < 2**31 else np.int64)
        shape = len(rows), int(indices.max(initial=0)) + 1
        matrix = csr_array((values, indices, row_starts), shape)
        matrix.sort_indices()
        if not matrix.has_canonical_format:
            repeats = entries.filter(entries.select("line", "index").is_duplicated())
            raise self._refusal(repeats, "as an index, twice", pl.col("index"))
        described = {"label": rows["label"].to_numpy()}
        if rows["qid"].is_not_null().any():
            described["qid"] = rows["qid"].cast(pl.Float64).to_numpy()
        return SparseTable(described, matrix, replace(self.origin, positions=lines_of_rows))

    def _parse(self, lines: list[str], first_line: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Parse lines, the first of which has the number `first_line` in the file.

        Returns two frames: (line, label, qid) for each line that is not blank, and (line, index,
        value) for each pair.
        """
        text = pl.col("text")
        word = pl.col("word")
        content = pl.DataFrame({"text": lines}).with_row_index("line", first_line)
        content = content.with_columns(text.str.replace("#.*", "").str.strip_chars())
        content = content.filter(text != "")
        # What comes before the pairs: the label and the query ID, either of which may be absent.
        prefix = r"^(?:([^\s:]+)(?:\s+|$))?(?:qid:([0-9]{1,15})(?:\s+|$))?"
        rows = content.select(
            "line",
            word=text.str.extract(prefix, 1),
            qid=text.str.extract(prefix, 2).cast(pl.Int64),
            pairs=text.str.replace(prefix, "").str.extract_all(r"\S+"),
        ).with_columns(label=word.cast(pl.Float64, strict=False))
        if len(bad := rows.filter(word.is_not_null() & pl.col("label").is_null())):
            raise self._refusal(bad, "which is not one number, as a label must be", word)
        entries = rows.filter(pl.col("pairs").list.len() > 0).select("line", word="pairs")
        halves = word.str.splitn(":", 2).struct
        entries = entries.explode("word").with_columns(
            index=halves.field("field_0").cast(pl.Int64, strict=False),
            value=halves.field("field_1").cast(pl.Float64, strict=False),
        )
        is_pair = (pl.col("index") >= 0) & pl.col("value").is_finite()
        if len(bad := entries.filter(~is_pair.fill_null(False))):
            raise self._refusal(bad, "which is not an index and a number, such as 3:0.5", word)
        if len(bad := entries.filter(pl.col("index") >= limits.MAX_FEATURES)):
            raise self._refusal(bad, f"but indices must be below {limits.MAX_FEATURES:,}", word)
        index = pl.col("index").cast(pl.Int32)
        return rows.select("line", "label", "qid"), entries.select("line", index, "value")

    def _refusal(self, bad: pl.DataFrame, cause: str, shown: pl.Expr) -> InputError:
        """The error for the first of the `bad` rows, quoting its column `shown`."""
        line, word = bad.select("line", shown).row(0)
        return InputError(
            f"Line {line} of the LIBSVM file {self.origin.title} has {quoted(word)}, {cause}."
        )
