"""Opens compressed files and archives as streams, by signature. No member is extracted under its own name.

All layers of one file share one limit on decompressed bytes, so that nesting cannot multiply it.
"""

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import IO, Any, Self, cast
lazy import shutil
lazy import tarfile
lazy import tempfile
lazy import zipfile

from spamfilter.errors import SourceError

HEAD_BYTES = 2**16
MAX_NESTING_DEPTH = 5
BASE_EXPANSION_BYTES = 256 * 2**20  # allowed in addition to MAX_EXPANSION_RATIO
MAX_EXPANSION_RATIO = 100

CODECS = {
    b"\x1f\x8b": "compression.gzip",
    b"\xfd7zXZ\0": "compression.lzma",
    b"\x28\xb5\x2f\xfd": "compression.zstd",
    b"\x50\x2a\x4d\x18": "compression.zstd",  # the skippable frame that pzstd writes first
    **{b"BZh%d" % level: "compression.bz2" for level in range(1, 10)},
}
EMPTY_TARS = (bytes(10240), bytes(1024))  # from GNU tar and BSD tar
UTF_16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
ZIP_SIGNATURES = (b"PK\3\4", b"PK\5\6")


class Stream:
    """A binary reader with lookahead, over a file or over the decoded content of a `parent` stream."""

    def __init__(self, file: IO[bytes], parent: Self | None = None) -> None:
        self.file = file
        self.root: Stream = parent.root if parent else self
        self.depth: int = parent.depth + 1 if parent else 0
        self.input_bytes = self.output_bytes = 0  # counted on the root only
        if self.depth > MAX_NESTING_DEPTH:
            raise SourceError(f"it has more than {MAX_NESTING_DEPTH} layers of archives and compression")
        self.head = self._read_file(HEAD_BYTES)  # buffered and not yet consumed

    def read(self, size: int = HEAD_BYTES) -> bytes:
        data, self.head = self.head[:size], self.head[size:]
        return data if len(data) == size else data + self._read_file(size - len(data))

    def read_all(self, max_bytes: int) -> bytes | None:
        """Read the rest of the stream. Return None if it is longer than `max_bytes`."""
        if not self.depth and self.file.seekable() and self.get_file_size() > max_bytes:
            return None
        data = io.BytesIO()
        while data.tell() <= max_bytes and (block := self.read()):
            data.write(block)
        return data.getvalue() if data.tell() <= max_bytes else None

    def get_file_size(self) -> int:
        offset = self.file.tell()
        size = self.file.seek(0, os.SEEK_END)
        self.file.seek(offset)
        return size

    def _read_file(self, size: int) -> bytes:
        root = self.root
        if self is root:
            data = self.file.read(size)
            root.input_bytes += len(data)
            return data
        with translate_decoder_errors():
            data = self.file.read(size)
        root.output_bytes += len(data)
        if root.output_bytes > BASE_EXPANSION_BYTES + MAX_EXPANSION_RATIO * root.input_bytes:
            raise SourceError(f"it decompresses to more than {MAX_EXPANSION_RATIO} times its size")
        return data


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Convert any exception to SourceError: decoders raise many undocumented types on corrupt input."""
    try:
        yield
    except SourceError:
        raise
    except Exception as error:
        raise SourceError(f"it is corrupt or truncated ({error})") from error


def is_archive(head: bytes) -> bool:
    is_tar = head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]
    return is_tar or head in EMPTY_TARS or head.startswith(ZIP_SIGNATURES)


def decode_stream(stream: Stream) -> Stream:
    """Decompress `stream`, and transcode UTF-16 to UTF-8 so that envelopes and headers are detected."""
    for signature, module_name in CODECS.items():
        if stream.head.startswith(signature):
            return decode_stream(Stream(import_module(module_name).open(stream), stream))
    if stream.head.startswith(UTF_16_BOMS):
        return Stream(codecs.EncodedFile(cast(Any, stream), "utf-8", "utf-16", errors="replace"), stream)
    return stream


def iter_members(stream: Stream) -> Iterator[tuple[str, Stream]]:
    """Yield the path and content of each regular file in an archive. Each is readable until the next."""
    is_zip = stream.head.startswith(ZIP_SIGNATURES)
    with translate_decoder_errors():
        yield from _iter_zip_members(stream) if is_zip else _iter_tar_members(stream)


def _iter_zip_members(stream: Stream) -> Iterator[tuple[str, Stream]]:
    with ExitStack() as stack:
        file = stream.file
        if stream.depth or not file.seekable():  # the central directory is at the end of the file
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
        else:
            stream.input_bytes = stream.get_file_size()
        archive = stack.enter_context(zipfile.ZipFile(file))
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            if member.flag_bits & 1:
                raise SourceError("it is protected by a password; unpack it first")
            if not member.is_dir():
                with archive.open(member) as content:
                    yield member.filename.replace("\\", "/"), Stream(content, stream)


def _iter_tar_members(stream: Stream) -> Iterator[tuple[str, Stream]]:
    module: Any = tarfile  # its type stubs lack the header errors and `stream=`

    class StrictTarInfo(tarfile.TarInfo):
        """A header that raises if corrupt or missing. By default that silently ends the archive."""

        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
            try:
                return super().fromtarfile(archive)
            except (module.InvalidHeaderError, module.TruncatedHeaderError, module.EmptyHeaderError) as error:
                raise tarfile.ReadError(error) from error

    with module.open(fileobj=stream, mode="r|", tarinfo=StrictTarInfo, stream=True) as archive:
        while member := archive.next():
            if member.isfile():
                yield member.name.removeprefix("./"), Stream(archive.extractfile(member), stream)
    while stream.read():  # the decompressor verifies its checksum at the end
        pass
