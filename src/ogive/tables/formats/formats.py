"""Telling a file's format by its first bytes. A format's libraries load only when it is met."""

import os
import re
from typing import Final

from ogive._util.extras import import_optional
from ogive._util.files import PathLike
from ogive._util.forks import require_polars
from ogive.tables.formats.contents import ZIP, Contents
from ogive.tables.formats.file import File
from ogive.tables.formats.foreign import refuse_foreign
from ogive.tables.formats.options import ReadOptions

_OLD_EXCEL: Final = b"\xd0\xcf\x11\xe0"
# Each group is named for the usual suffix.
_PACKAGES: Final = re.compile(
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


def open_file(path: PathLike, options: ReadOptions) -> File:
    """The file in the format that its content shows."""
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
    if package := _PACKAGES.match(head):
        import_optional("pyreadstat", f"Reading the Stata, SPSS or SAS file {os.fspath(path)}")
        from ogive.tables.formats.packages import PackageFile

        return PackageFile(contents, options, str(package.lastgroup))
    if options.separator is None:
        refuse_foreign(contents)
        if _LIBSVM.match(head):
            from ogive.tables.formats.libsvm import LibSvm

            return LibSvm(contents, options)
    from ogive.tables.formats.delimited import Delimited

    return Delimited(contents, options)
