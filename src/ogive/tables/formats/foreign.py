"""Formats that ogive does not read, and would otherwise take for delimited text."""

import re

from ogive._util.errors import InputError
from ogive.tables.formats.contents import Contents

_BLANKS = rb"(?:\xef\xbb\xbf)?\s*"
_LONGEST_PREAMBLE = 2**20  # bytes of comments before an ARFF file's first declaration
#: How each format begins.
_STARTS = {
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


def refuse_foreign(contents: Contents) -> None:
    """Refuse a file that begins as one of these formats does, whatever it is called."""
    start = contents.head
    if re.match(_BLANKS + b"%", start):
        with contents.open() as file:
            start = file.read(_LONGEST_PREAMBLE)
    for name, pattern in _STARTS.items():
        if re.match(pattern, start, re.DOTALL):
            raise InputError(
                f"Cannot read {contents.title}: its format is {name}, which is not supported. "
                "Save the table as CSV, Excel or Parquet."
            )
