"""Lists and reads files on disk.

Paths are strings, since constructing a Path costs as much as reading a message. They are joined with "/" on
Windows too, since labels are derived from their components.
"""

# ruff: noqa: PTH110, PTH118, PTH123, PTH202
import io
import os
import posixpath
from collections.abc import Callable, Iterator
from typing import IO
lazy from pathlib import Path

from spamfilter.sources.archives import HEAD_BYTES
from spamfilter.sources.file_types import IGNORED_DIRECTORIES, MAILDIR_SUBDIRECTORIES
lazy from spamfilter.sqlite_header import is_sqlite_file

SQLITE_SIGNATURE = b"SQLite format 3\0"
SQLITE_MIN_PAGE_BYTES = 512
PUBLIC_MARKER = ".public-corpus"
PUBLIC_ARCHIVES = {
    "20030228_easy_ham.tar.bz2": "easy_ham",
    "20030228_easy_ham_2.tar.bz2": "easy_ham_2",
    "20030228_hard_ham.tar.bz2": "hard_ham",
    "20030228_spam.tar.bz2": "spam",
    "20050311_spam_2.tar.bz2": "spam_2",
}


def walk_directory(root: str, on_error: Callable[[str, OSError], None]) -> Iterator[tuple[str, list[str]]]:
    """Yield each directory under `root` with its regular files, sorted by name. Follow each symlink once."""
    stack, visited = [root], set()
    while stack:
        directory = stack.pop()
        if (real_path := os.path.realpath(directory)) in visited:
            continue
        visited.add(real_path)
        try:
            entries = list(os.scandir(directory))
            filenames = [entry.name for entry in entries if entry.is_file() and entry.name != PUBLIC_MARKER]
            subdirectories = {entry.name for entry in entries if entry.is_dir()} - IGNORED_DIRECTORIES
        except OSError as error:
            on_error(directory, error)
            continue
        if subdirectories.intersection(MAILDIR_SUBDIRECTORIES):
            subdirectories.discard("tmp")  # partial deliveries
        yield directory, sorted(filenames, key=lambda name: name.zfill(12) if name.isdigit() else name)
        stack += [posixpath.join(directory, name) for name in sorted(subdirectories, reverse=True)]


def open_file(path: str) -> IO[bytes]:
    return io.BytesIO(SQLITE_SIGNATURE) if _is_database(path) else open(path, "rb")


def _is_database(path: str) -> bool:
    """Match a file that must not be opened: closing it would release this process's SQLite locks."""
    size = os.path.getsize(path)
    return size > 0 and size % SQLITE_MIN_PAGE_BYTES == 0 and is_sqlite_file(Path(path))


def read_head(path: str) -> bytes:
    """Read the first HEAD_BYTES of `path`, which for most messages is the whole file."""
    if _is_database(path):
        return SQLITE_SIGNATURE
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        head = os.read(descriptor, HEAD_BYTES)
        while block := os.read(descriptor, HEAD_BYTES - len(head)):
            head += block
        return head
    finally:
        os.close(descriptor)


def is_public_corpus(directory: str) -> bool:
    """Return whether `directory` was created by `fetch`, or is inside one of PUBLIC_ARCHIVES."""
    marker_path = os.path.join(directory, PUBLIC_MARKER)
    return any(name in directory for name in PUBLIC_ARCHIVES) or os.path.exists(marker_path)
