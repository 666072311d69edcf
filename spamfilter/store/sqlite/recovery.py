"""Crash recovery that never applies the journal of another file.

SQLite finds a journal by file name alone. Users remove and replace models, also after a crash, so the journal
beside a model may belong to an earlier file of that name.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from spamfilter.sqlite_header import read_header_field
from spamfilter.store.schema import FORMAT_VERSION, CorruptTableError
from spamfilter.store.sqlite.connections import get_primary_error_code, get_sidecar_path, open_connection
from spamfilter.store.sqlite.tables import APPLICATION_ID, SqliteTables
lazy from spamfilter.store.migrations import get_legacy_format

ACCESS_ERROR_CODES = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
)


def recover_journal(path: Path, timeout_seconds: float) -> None:
    """Roll back or discard the hot journal of `path`. The caller must hold the write lock.

    A valid file needs no journal, whichever file that came from: the interrupted write was never
    acknowledged, so either outcome is correct. Only a partially written file is rolled back.
    """
    if not get_sidecar_path(path, "journal").exists() or not is_model_file(path):
        return
    if is_partially_written(path):
        with closing(open_connection(path, "mode=rw", timeout_seconds)) as connection:
            connection.execute("PRAGMA user_version")  # any read triggers the rollback
    remove_sidecars(path, "journal")


def remove_sidecars(path: Path, *suffixes: str) -> None:
    for suffix in suffixes:
        get_sidecar_path(path, suffix).unlink(missing_ok=True)


def is_partially_written(path: Path) -> bool:
    """Return whether `path` is invalid when its sidecar files are ignored."""
    return _find_error(path, "immutable=1") is not None


def is_corrupt(path: Path) -> bool:
    """Return whether `path` is known to be invalid with its sidecar files. An inaccessible file is not."""
    error = _find_error(path, "mode=ro")
    return error is not None and get_primary_error_code(error) not in ACCESS_ERROR_CODES


def is_corrupt_model(path: Path) -> bool:
    """Return whether `path` is a corrupt model, as opposed to a valid one, a newer one or a foreign file."""
    if not path.is_file() or not is_model_file(path):
        return False
    return read_header_field(path, "user_version") <= FORMAT_VERSION and is_corrupt(path)


def is_model_file(path: Path) -> bool:
    return read_header_field(path, "application_id") == APPLICATION_ID


def _find_error(path: Path, uri_query: str) -> Exception | None:
    try:
        with closing(open_connection(path, uri_query, 0)) as connection:
            connection.execute("BEGIN")
            tables = SqliteTables(connection)
            if (version := tables.get_format_version()) >= FORMAT_VERSION:
                tables.verify()
            else:
                legacy_format = get_legacy_format(version)
                tables.verify(legacy_format.tables)
                legacy_format.read_tables(tables)
    except (sqlite3.DatabaseError, CorruptTableError, UnicodeDecodeError) as error:
        return error
    return None
