"""The variable that an SPSS file was saved under WEIGHT BY, which pyreadstat does not report."""

import re
import struct
from collections.abc import Sequence
from pathlib import Path

_LAYOUT_AT = 64  # a 2 or a 3, which shows the byte order
_WEIGHT_AT = 76
_VARIABLES_AT = 176
# In a portable file: the count of variables, their precision, and the weight's length and name.
_PORTABLE_WEIGHT = re.compile(rb"4[0-9A-T]+/(?:5[0-9A-T]+/)?6([0-9A-T]+)/")


def weight_in_sav(path: Path, numeric_names: Sequence[str]) -> str | None:
    """The weight among the names of a .sav file's numeric variables, in their order.

    The header counts variable records from 1, and text takes a record for each 8 bytes.
    """
    with path.open("rb") as file:
        header = file.read(_VARIABLES_AT)
        order = "<" if header[_LAYOUT_AT] else ">"
        (place,) = struct.unpack_from(f"{order}i", header, _WEIGHT_AT)
        numeric_count = 0
        width = None
        for _ in range(place):
            record, width, has_label, missing_count = struct.unpack(f"{order}4i16x", file.read(32))
            if record != 2:  # past the variables
                return None
            if has_label:
                (length,) = struct.unpack(f"{order}i", file.read(4))
                file.read(length + -length % 4)
            file.read(8 * abs(missing_count))
            numeric_count += width == 0
    return numeric_names[numeric_count - 1] if width == 0 else None


def weight_in_por(head: bytes, numeric_names: Sequence[str]) -> str | None:
    """The same for a portable file, from its first bytes."""
    text = re.sub(rb"[\r\n]", b"", head).partition(b"SPSSPORT")[2]
    if (record := _PORTABLE_WEIGHT.search(text)) is None:
        return None
    name = text[record.end() :][: int(record[1], 30)].decode("latin-1")
    return name if name in numeric_names else None
