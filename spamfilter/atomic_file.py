"""Output files that are written atomically, and are readable only by their owner."""

import io
import os
import sys
import zlib
from collections.abc import Buffer, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO
lazy from compression import zstd

from spamfilter.errors import SpamfilterError
lazy from spamfilter.sqlite_header import is_sqlite_file

GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS  # 16 selects the gzip container


class CompressingWriter(io.RawIOBase):
    """A stream without a buffer. `GzipFile` has one, which prints a traceback after a write has failed."""

    def __init__(self, file: BinaryIO, compressor: Any) -> None:
        self.file, self.compressor = file, compressor

    def writable(self) -> bool:
        return True

    def write(self, data: Buffer) -> int:
        self.file.write(self.compressor.compress(data))
        return memoryview(data).nbytes


@contextmanager
def open_output(target: str | os.PathLike[str]) -> Iterator[TextIO]:
    """Open `target` for text, compressed if its name ends in .gz or .zst. "-" is standard output."""
    try:
        with (
            _open_binary_output(target) as file,
            _open_compressor(file, str(target)) as stream,
            io.TextIOWrapper(stream, encoding="utf-8", errors="replace", newline="") as text_stream,
        ):
            yield text_stream
    except OSError as error:
        if error.errno and not error.filename and target != "-":
            error.filename = os.fspath(target)
        raise


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Write to a temporary file, and rename it to `path` on success.

    The temporary name is fixed, so that a file left by a crash is visible and the next attempt removes it.
    """
    path = path.resolve()
    temporary_path = Path(f"{path}.partial")
    temporary_path.unlink(missing_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    try:
        with os.fdopen(os.open(temporary_path, flags, 0o600), "wb") as temporary_file:
            descriptor = temporary_file.fileno()
            with os.fdopen(descriptor, "wb", closefd=False) as file:  # the caller may close this one
                yield file
            os.fsync(descriptor)
            if not os.path.samestat(os.fstat(descriptor), temporary_path.stat()):
                raise SpamfilterError(f"another program is writing {path} too")
        _replace_file(path, temporary_path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def _replace_file(path: Path, temporary_path: Path) -> None:
    try:
        temporary_path.replace(path)
    except PermissionError as error:  # on Windows, also while another program has `path` open
        message = f"cannot replace {path}: it is write-protected, or open in another program"
        raise SpamfilterError(message) from error


def _open_binary_output(target: str | os.PathLike[str]) -> AbstractContextManager[BinaryIO]:
    path = Path(target)
    if str(target) == "-":
        return os.fdopen(sys.stdout.fileno(), "wb", closefd=False)
    if path.exists() and not path.is_file():  # a pipe or a device
        return path.open("wb")
    if is_sqlite_file(path):
        raise SpamfilterError(f"{path} is a model or another database; name a different file")
    if not path.parent.is_dir():
        raise SpamfilterError(f"cannot write {path}: there is no directory {path.parent}")
    return write_atomically(path)


@contextmanager
def _open_compressor(file: BinaryIO, file_name: str) -> Iterator[Any]:
    if not file_name.endswith((".gz", ".zst")):
        yield file
        return
    compressor = (
        zlib.compressobj(level=1, wbits=GZIP_WINDOW_BITS)
        if file_name.endswith(".gz")
        else zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: True})
    )
    yield CompressingWriter(file, compressor)
    file.write(compressor.flush())  # only on success, so that a pipe's reader detects a truncated stream
