"""A temporary file for what outgrows memory."""

import io
import tempfile
import threading
import weakref
from typing import IO, NamedTuple

from ogive._util.errors import InputError


class Span(NamedTuple):
    """Where some bytes lie in a `ScratchFile`."""

    start: int
    size: int


class ScratchFile:
    """Bytes on disk, which last for as long as anything may read them.

    The file has no name, so not even a crash can leave it behind. `purpose` completes "Cannot ..."
    in the error for a full disk.
    """

    def __init__(self, purpose: str) -> None:
        self._purpose = purpose
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, content: memoryview) -> Span:
        """Write to the end of the file."""
        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                start = self._file.seek(0, io.SEEK_END)
                unwritten = content.cast("B") if content.nbytes else b""
                while unwritten:
                    unwritten = unwritten[self._file.write(unwritten) :]
        except OSError as error:
            raise InputError(
                f"Cannot {self._purpose} in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for them."
            ) from None
        return Span(start, content.nbytes)

    def read(self, span: Span) -> bytes:
        """Read back what `append` wrote."""
        assert self._file is not None
        with self._lock:
            self._file.seek(span.start)
            return self._file.read(span.size)
