"""Telling a file's format from its first bytes.

A file that matches no other signature is taken for delimited text. Formats that ogive does not
read, such as JSON, are recognised and refused rather than misread as text. The file's name counts
only in `Contents`, which refuses the suffixes of such formats. Each format's libraries are imported
only when such a file is met.
"""

import os
import re
from typing import Final

from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive._util.files import PathLike
from ogive._util.forks import require_polars
from ogive.tables.formats.file import ZIP, Contents, File
from ogive.tables.formats.options import ParserSettings

# The signature of an .xls file. Newer workbooks are zip archives.
_OLD_EXCEL: Final = b"\xd0\xcf\x11\xe0"
# The signatures of Stata, SPSS and SAS files. Each group is named for the usual suffix.
_STATA_SPSS_SAS: Final = re.compile(
    rb"(?P<dta><stata_dta>|[\x66-\x73][\x01\x02]\x01.{0,6}\0)"
    rb"|(?P<sav>\$FL[23]@\(#\))"
    rb"|(?P<por>.{456,470}SPSSPORT)"
    rb"|(?P<xpt>HEADER RECORD\*{7}LIB|\*\*COMPRESSED\*\* )"
    rb"|(?P<sas7bdat>\0{12}\xc2\xea\x81\x60)",
    re.DOTALL,
)
# Any comments and bare labels, and then a line of pairs such as 3:0.5, which may be cut short.
_LIBSVM: Final = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:[ \t]*+(?:%(label)b)?+[ \t]*+(?:#[^\r\n]*+)?+[\r\n])*+"
    rb"[ \t]*+(?:%(label)b|%(pair)b)(?:[ \t]++%(pair)b)+(?:[ \t]*+[#\r\n]|[ \t]*+\S*+\Z)"
    % {b"label": rb"[-+]?[\d.][-+\d.,eE]*", b"pair": rb"(?:qid|\d++):[-+]?[\d.][-+\d.eE]*+"}
)

# An optional byte-order mark and white space.
_BLANKS: Final = rb"(?:\xef\xbb\xbf)?\s*"
_LONGEST_PREAMBLE: Final = 2**20  # bytes of comments before an ARFF file's first declaration
# How each format begins that ogive does not read.
_UNSUPPORTED_SIGNATURES: Final = {
    "JSON or JSON Lines": _BLANKS + rb'(?:\[\s*)?\{\s*"(?:[^"\\]|\\.)*"\s*:|\[\s*\[\s*["\d-]',
    "Weka's ARFF": _BLANKS + rb"(?:%[^\r\n]*+\s*+)*+(?i:@relation)\s",
    "HTML or XML": _BLANKS + rb"(?i:<\?xml|<!doctype|<(?:html|head|meta|table)[\s>])",
    "Matrix Market": rb"%%MatrixMarket",
    "PDF": rb"%PDF-\d",
    "Arrow or Feather": rb"ARROW1\0|FEA1\0|\xff\xff\xff\xff",
    "ORC": rb"ORC[\0-\x08\x11]|ORC\n[\0-\x08]",
    "Avro": rb"Obj\x01",
    "SQLite": rb"SQLite format 3\0",
    "DuckDB": rb".{8}DUCK.\0\0",
    "HDF5": rb"\x89HDF",
    "MATLAB": rb"MATLAB \d\.\d MAT-file",
    "NumPy": rb"\x93NUMPY",
    "R's RDS or RData": rb"RD[ABX][23]\n|X\n\0\0\0",
    "Python's pickle": rb"\x80[\x02-\x05]",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "7-Zip": rb"7z\xbc\xaf",
    "tar": rb".{257}ustar[\0 ]",
}


def open_file(path: PathLike, options: ParserSettings) -> File:
    """Open a file, or "-" for standard input, with the reader for the format of its content."""
    require_polars(f"Reading {os.fspath(path)}")
    contents = Contents(path)
    head = contents.head
    if head.startswith(b"PAR1") and b"\0" in head[:1000]:  # a column may be called PAR1
        import_optional("pyarrow", f"Reading the Parquet file {os.fspath(path)}")
        from ogive.tables.formats.parquet import Parquet

        return Parquet(contents, options)
    if head.startswith((ZIP, _OLD_EXCEL)):
        from ogive.tables.formats.workbook import Workbook

        return Workbook(contents, options)
    if package := _STATA_SPSS_SAS.match(head):
        import_optional("pyreadstat", f"Reading the Stata, SPSS or SAS file {os.fspath(path)}")
        from ogive.tables.formats.stata_spss_sas import StatisticalPackageFile

        return StatisticalPackageFile(contents, options, str(package.lastgroup))
    if options.separator is None:
        _refuse_unsupported(contents)
        if _LIBSVM.match(head):
            from ogive.tables.formats.libsvm import LibSvm

            return LibSvm(contents, options)
    from ogive.tables.formats.delimited import Delimited

    return Delimited(contents, options)


def _refuse_unsupported(contents: Contents) -> None:
    """Raise InputError if the file has the signature of a format that ogive does not read."""
    start = contents.head
    if re.match(_BLANKS + b"%", start):  # comments, perhaps of an ARFF file
        with contents.open() as file:
            start = file.read(_LONGEST_PREAMBLE)
    for name, pattern in _UNSUPPORTED_SIGNATURES.items():
        if re.match(pattern, start, re.DOTALL):
            raise InputError(
                f"Cannot read {contents.title}: its format is {name}, which is not supported. "
                "Save the table as CSV, Excel or Parquet."
            )
