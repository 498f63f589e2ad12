"""Writing output files safely.

`replacing` writes atomically, so that a failure leaves the old file as it was. The `require_`
functions refuse, before any work is done, a name that is misleading or would overwrite an input.
"""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Final, TypeGuard

from ogive._util.errors import InputError, OutputError

PathLike = str | os.PathLike[str]
# Errors that are the fault of the path that was given, and not of the disk.
_BAD_PATHS: Final = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
#: Extensions that promise a format. A file with any other may hold whatever ogive writes.
FORMAT_SUFFIXES: Final = {
    *(".csv", ".tsv", ".tab", ".psv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".xml"),
    *(".parquet", ".pq", ".parq", ".orc", ".avro", ".feather", ".arrow", ".arrows", ".ipc"),
    *(".xlsx", ".xls", ".xlsb", ".xlsm", ".xltx", ".ods", ".fods", ".numbers", ".dbf"),
    *(".dta", ".sav", ".zsav", ".por", ".xpt", ".sas7bdat", ".sas7bcat", ".jmp", ".mat"),
    *(".rds", ".rda", ".rdata", ".fst", ".qs", ".arff", ".libsvm", ".svm", ".svmlight", ".mtx"),
    *(".npy", ".npz", ".pkl", ".pickle", ".joblib", ".h5", ".hdf", ".hdf5", ".nc", ".zarr"),
    *(".db", ".sqlite", ".sqlite3", ".duckdb", ".mdb", ".accdb", ".sql", ".onnx", ".pmml"),
    *(".html", ".htm", ".md", ".tex", ".rtf", ".doc", ".docx", ".odt", ".pptx", ".pdf"),
    *(".png", ".jpg", ".jpeg", ".svg"),
    *(".gz", ".bz2", ".xz", ".zip", ".zst", ".lz4", ".7z", ".rar", ".tar", ".tgz"),
}


def require_suffix(path: PathLike, *suffixes: str) -> None:
    """Refuse a name whose extension is a known format's, unless it is one of `suffixes`."""
    if Path(path).suffix.lower() in FORMAT_SUFFIXES.difference(suffixes):
        raise InputError(f"Cannot write {os.fspath(path)}: end its name in {suffixes[0]}.")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a scratch file, which takes the place of `path` once the `with` block succeeds.

    A pipe or device is written directly. A bad path raises InputError, and another failure, such as
    a full disk, OutputError. A broken pipe is left to the caller.
    """
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or device has no old content
            with open(path, "wb") as device:
                yield device
            return
        target = Path(path).resolve()
        scratch = target.with_name(f".ogive-{os.urandom(8).hex()}.tmp")
        try:
            with scratch.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, scratch)
                yield file
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        kind = InputError if isinstance(error, _BAD_PATHS) else OutputError
        raise kind(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error


def require_writable(outputs: Iterable[PathLike | None], inputs: Iterable[object]) -> None:
    """Refuse outputs that would replace an input or each other, are folders, or have no folder."""
    input_files = list(_statuses(inputs))
    taken: set[Path] = set()
    for path in (Path(output) for output in outputs if output is not None):
        if path.is_file() and any(os.path.samestat(path.stat(), file) for file in input_files):
            raise InputError(f"{path} is also an input, and ogive never writes over one.")
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise InputError(f"Cannot write {path}: {cause}.")
        if path.resolve() in taken:
            raise InputError(f"Two outputs would both be written to {path}.")
        taken.add(path.resolve())


def is_path(source: object) -> TypeGuard[PathLike]:
    """Whether an input names a file, a folder or a glob, unlike "-" (stdin) or a data frame."""
    return isinstance(source, str | os.PathLike) and source != "-"


def paths_among(*sources: object) -> list[str]:
    """The absolute paths of those inputs that are paths."""
    return [os.path.abspath(os.path.expanduser(path)) for path in sources if is_path(path)]


def _statuses(inputs: Iterable[object]) -> Iterator[os.stat_result]:
    """`os.stat` of each input that is a file. Standard input, "-", may be redirected from one."""
    for path in inputs:
        if isinstance(path, str | os.PathLike):
            with suppress(OSError, ValueError):
                yield os.stat(sys.stdin.fileno() if path == "-" else os.path.expanduser(path))
