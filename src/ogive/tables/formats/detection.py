"""The list of file formats, and telling a file's format from its first bytes.

A file that matches no signature is taken for delimited text. Formats that ogive does not read are
listed too, so that they are refused by name and not misread as text. A format's libraries are
imported only when such a file is met.
"""

import codecs
import os
import re
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Final

from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive._util.files import PathLike
from ogive._util.forks import require_polars
from ogive.tables.formats.file import DUCKDB, SQLITE, ZIP, Contents, File
from ogive.tables.formats.options import ParserSettings


@dataclass(frozen=True)
class Format:
    """A file format: how to recognise it, and what reads it."""

    name: str
    #: A regular expression for the start of the file.
    signature: bytes
    #: What makes its `File`, as "module:name" in this package. None if it is not read.
    reader: str | None = None
    #: The optional libraries that the reader imports.
    libraries: tuple[str, ...] = ()
    #: A file that has one of these suffixes and no known signature is not read as delimited text.
    suffixes: tuple[str, ...] = ()
    #: Whether a delimited file could begin in the same way. Naming a separator says that it is one.
    is_text: bool = False

    def matches(self, start: bytes) -> bool:
        return re.match(self.signature, start, re.DOTALL) is not None


# Any comments and bare labels, and then a line of pairs such as 3:0.5, which may be cut short.
_LIBSVM: Final = (
    rb"(?:[ \t]*+(?:%(label)b)?+[ \t]*+(?:#[^\r\n]*+)?+[\r\n])*+"
    rb"[ \t]*+(?:%(label)b|%(pair)b)(?:[ \t]++%(pair)b)+(?:[ \t]*+[#\r\n]|[ \t]*+\S*+\Z)"
    % {b"label": rb"[-+]?[\d.][-+\d.,eE]*", b"pair": rb"(?:qid|\d++):[-+]?[\d.][-+\d.eE]*+"}
)
_JSON_KEY: Final = rb'"(?:[^"\\]|\\.)*"\s*:'
# An object that does not go on in an indented line, as one in a JSON document would.
_JSON_LINES: Final = rb"\s*\{[ \t]*%b(?![^\r\n]*[,\[{][ \t]*[\r\n])" % _JSON_KEY
_ARFF: Final = rb"\s*(?:%[^\r\n]*+\s*+)*+(?i:@relation)\s"
_LONGEST_PREAMBLE: Final = 2**20  # bytes of comments before an ARFF file's first declaration
_READSTAT: Final = ("pyreadstat",)

#: The first format whose signature matches is the file's.
FORMATS: Final = [
    # Binary data follow the signature, which tells it from a column called PAR1.
    Format("Parquet", rb"PAR1.{0,995}?\0", "parquet:Parquet", ("pyarrow",)),
    Format("Excel or OpenDocument", ZIP + rb"|\xd0\xcf\x11\xe0", "workbook:Workbook"),
    Format(
        "Stata", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01.{0,6}\0", "stata_spss_sas:DTA", _READSTAT
    ),
    Format("SPSS", rb"\$FL[23]@\(#\)", "stata_spss_sas:SAV", _READSTAT),
    Format("SPSS portable", rb".{456,470}SPSSPORT", "stata_spss_sas:POR", _READSTAT),
    Format(
        "SAS transport",
        rb"HEADER RECORD\*{7}LIB|\*\*COMPRESSED\*\* ",
        "stata_spss_sas:XPT",
        _READSTAT,
    ),
    Format("SAS", rb"\0{12}\xc2\xea\x81\x60", "stata_spss_sas:SAS7BDAT", _READSTAT),
    Format("SQLite", SQLITE, "sqlite:SQLite", suffixes=(".db", ".sqlite", ".sqlite3")),
    Format(
        "DuckDB",
        DUCKDB,
        "duckdb:DuckDB",
        ("duckdb", "pyarrow"),
        suffixes=(".db", ".duckdb"),
    ),
    Format(
        "Arrow or Feather",
        rb"ARROW1\0|\xff\xff\xff\xff",
        "arrow:Feather",
        ("pyarrow",),
        suffixes=(".feather", ".arrow", ".arrows"),
    ),
    Format(
        "JSON Lines",
        _JSON_LINES,
        "json_lines:JsonLines",
        suffixes=(".jsonl", ".ndjson"),
        is_text=True,
    ),
    Format("ARFF", _ARFF, "arff:Arff", suffixes=(".arff",), is_text=True),
    Format("LIBSVM", _LIBSVM, "libsvm:LibSvm", is_text=True),
    Format(
        "JSON",
        rb'\s*(?:\[\s*)?\{\s*%b|\[\s*\[\s*["\d-]' % _JSON_KEY,
        suffixes=(".json",),
        is_text=True,
    ),
    Format(
        "HTML or XML",
        rb"\s*(?i:<\?xml|<!doctype|<(?:html|head|meta|table)[\s>])",
        suffixes=(".html", ".xml"),
        is_text=True,
    ),
    Format("Matrix Market", rb"%%MatrixMarket", is_text=True),
    Format("PDF", rb"%PDF-\d", suffixes=(".pdf",)),
    Format("version 1 of Feather", rb"FEA1\0"),
    Format("ORC", rb"ORC[\0-\x08\x11]|ORC\n[\0-\x08]", is_text=True),
    Format("Avro", rb"Obj\x01", is_text=True),
    Format("Microsoft Access", rb"\0\x01\0\0Standard (?:Jet|ACE) DB"),
    Format("HDF5", rb"\x89HDF"),
    Format("MATLAB", rb"MATLAB \d\.\d MAT-file"),
    Format("NumPy", rb"\x93NUMPY", suffixes=(".npy", ".npz")),
    Format("R's RDS or RData", rb"RD[ABX][23]\n|X\n\0\0\0", suffixes=(".rds", ".rdata")),
    Format("a SAS catalogue", rb"\0{12}\xc2\xea\x81\x63", suffixes=(".sas7bcat",)),
    Format("Python's pickle", rb"\x80[\x02-\x05]", suffixes=(".pkl", ".pickle")),
    Format("Zstandard", rb"\x28\xb5\x2f\xfd", suffixes=(".zst",)),
    Format("7-Zip", rb"7z\xbc\xaf"),
    Format("tar", rb".{257}ustar[\0 ]"),
]
_DELIMITED: Final = Format("text", b"", "delimited:Delimited")


def open_file(path: PathLike, options: ParserSettings) -> File:
    """Open a file, or "-" for standard input, with the reader for the format of its content."""
    require_polars(f"Reading {os.fspath(path)}")
    contents = Contents(path)
    file_format = _format_of(contents, is_delimited=options.separator is not None)
    if file_format.reader is None:
        raise InputError(
            f"Cannot read {contents.title}: its format is {file_format.name}, which is not "
            "supported. Save the table as CSV, Excel, Parquet or JSON Lines."
        )
    for library in file_format.libraries:
        import_optional(library, f"Reading the {file_format.name} file {contents.title}")
    file: File = resolve_name(f"{__package__}.{file_format.reader}")(contents, options)
    return file


def _format_of(contents: Contents, *, is_delimited: bool) -> Format:
    """The file's format. Raises InputError if its suffix promises a binary one that it lacks."""
    start = _start(contents)
    for candidate in FORMATS:
        if not (is_delimited and candidate.is_text) and candidate.matches(start):
            return candidate
    suffix = contents.path.suffix.lower()
    promised = [candidate for candidate in FORMATS if suffix in candidate.suffixes]
    if is_delimited or not promised:
        return _DELIMITED
    if promised[0].reader is None or promised[0].is_text:  # a reader of text names the bad line
        return promised[0]
    names = " or ".join(candidate.name for candidate in promised)
    raise InputError(
        f"Cannot read {contents.title}: it is named as a file of {names}, but does not begin as "
        "one. It may be damaged or encrypted."
    )


def _start(contents: Contents) -> bytes:
    """The bytes in which a signature is sought. Text is in UTF-8, without a byte-order mark."""
    start: bytes = contents.head
    if re.match(rb"\W*%", start):  # comments, perhaps of an ARFF file
        with contents.open() as file:
            start = file.read(_LONGEST_PREAMBLE)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return start.decode("utf-16", "replace").encode()
    return start.removeprefix(codecs.BOM_UTF8)
