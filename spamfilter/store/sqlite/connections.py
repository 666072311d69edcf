"""Connections to an SQLite file, its lock files, and the translation of errors."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from filelock import FileLock

from spamfilter.errors import CorruptModelError, ModelError
from spamfilter.sqlite_header import build_file_uri
from spamfilter.store.schema import CorruptTableError

CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)


def open_connection(path: Path, uri_query: str, timeout_seconds: float) -> sqlite3.Connection:
    uri = build_file_uri(path, uri_query)
    return sqlite3.connect(
        uri, timeout=timeout_seconds, uri=True, isolation_level=None, check_same_thread=False
    )


def get_sidecar_path(path: Path, suffix: str) -> Path:
    return Path(f"{path.resolve()}-{suffix}")


@contextmanager
def lock_file(path: Path, timeout_seconds: float) -> Iterator[None]:
    """Hold the lock file `path`. It is world-writable, so that one left by root blocks nobody."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path, mode=0o666).acquire(timeout_seconds, poll_interval=0.01):
        try:
            yield
        finally:
            with suppress(OSError):  # a waiting process detects the removal, and creates a new file
                path.unlink()


def get_error_code(error: Exception) -> int:
    """Return the extended result code of `error`. One raised by Python has none, and means invalid data."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)


def get_primary_error_code(error: Exception) -> int:
    return get_error_code(error) & 0xFF


def build_foreign_file_error(path: Path) -> ModelError:
    return ModelError(f"{path} is not a spamfilter model, or is corrupt; it was not modified")


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Re-raise SQLite, file system and table errors as a `ModelError` that names `path`."""
    try:
        yield
    except CorruptTableError as error:
        raise CorruptModelError(str(path), error) from error
    except UnicodeDecodeError as error:  # SQLite's error message quotes a corrupt table name
        raise CorruptModelError(str(path), "its schema is not valid UTF-8") from error
    except sqlite3.Error as error:
        if get_error_code(error) == sqlite3.SQLITE_NOTADB:
            raise build_foreign_file_error(path) from error
        if get_primary_error_code(error) in CORRUPTION_CODES:
            raise CorruptModelError(str(path), error) from error
        raise ModelError(f"cannot use the model {path}: {error}") from error
    except OSError as error:
        raise ModelError(f"cannot use the model {path}: {error.strerror or error}") from error
