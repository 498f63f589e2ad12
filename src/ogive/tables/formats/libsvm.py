"""LIBSVM and svmlight files, whose lines are such as `+1 qid:7 3:0.5 12:1 # a comment`."""

import io
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from ogive._util.errors import InputError
from ogive.tables import limits
from ogive.tables.formats.file import File
from ogive.tables.formatting import quoted
from ogive.tables.sparse import SparseTable

_RUN_BYTES = 2**22


class LibSvm(File):
    """Indices are kept as written, so it does not matter whether they count from 0 or from 1."""

    kind, unit = "a LIBSVM file", "line"

    def table(self) -> SparseTable:
        runs, line, size = [], 1, 0
        with self.contents.open() as file, io.TextIOWrapper(file, "utf-8-sig", "replace") as text:
            while lines := text.readlines(_RUN_BYTES):
                runs.append(self._parse(lines, line))
                line, size = line + len(lines), size + sum(map(len, lines))
                if self.contents.is_packed:
                    self.contents.require_modest(size, "Unpack it first.")
        rows, entries = (pl.concat(frames) for frames in zip(*runs, strict=True))
        runs.clear()
        lines_of_rows = rows["line"].to_numpy()
        starts = np.append(entries["line"].search_sorted(rows["line"], "left"), len(entries))
        indices, values = (entries[name].to_numpy(writable=True) for name in ("index", "value"))
        starts = starts.astype(np.int32 if len(entries) < 2**31 else np.int64)
        matrix = csr_array((values, indices, starts), (len(rows), int(indices.max(initial=0)) + 1))
        matrix.sort_indices()
        if not matrix.has_canonical_format:
            repeats = entries.filter(entries.select("line", "index").is_duplicated())
            raise self._refusal(repeats, "as an index, twice", pl.col("index"))
        described = {"label": rows["label"].to_numpy()}
        if rows["qid"].is_not_null().any():
            described["qid"] = rows["qid"].cast(pl.Float64).to_numpy()
        return SparseTable(described, matrix, replace(self.origin, positions=lines_of_rows))

    def _parse(self, lines: list[str], first: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Some lines as a row for each that is not blank, and a row for each entry."""
        text, word = pl.col("text"), pl.col("word")
        found = pl.DataFrame({"text": lines}).with_row_index("line", first)
        found = found.with_columns(text.str.replace("#.*", "").str.strip_chars()).filter(text != "")
        start = r"^(?:([^\s:]+)(?:\s+|$))?(?:qid:([0-9]{1,15})(?:\s+|$))?"
        rows = found.select(
            "line",
            word=text.str.extract(start, 1),
            qid=text.str.extract(start, 2).cast(pl.Int64),
            pairs=text.str.replace(start, "").str.extract_all(r"\S+"),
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
        line, word = bad.select("line", shown).row(0)
        return InputError(
            f"Line {line} of the LIBSVM file {self.origin.title} has {quoted(word)}, {cause}."
        )
