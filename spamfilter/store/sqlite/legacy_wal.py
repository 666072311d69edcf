"""Format 1 used a write-ahead log (WAL), which may remain beside its file or beside a later one."""

import os
import sqlite3
from collections.abc import Callable
from pathlib import Path

from spamfilter.sqlite_header import is_in_wal_mode, read_header_field
from spamfilter.store.sqlite import recovery
from spamfilter.store.sqlite.connections import get_error_code, get_sidecar_path


def open_read_only(path: Path, connect: Callable[[str], sqlite3.Connection]) -> sqlite3.Connection:
    """Call `connect` with the URI query that reads `path` with its own WAL, if any, and with no other."""
    if not os.access(path, os.W_OK) and read_header_field(path, "user_version") <= 1 and _has_empty_wal(path):
        return connect("immutable=1")  # otherwise SQLite would leave a read-only WAL behind
    discard_foreign_wal(path)
    try:
        return connect("mode=ro")
    except sqlite3.OperationalError as error:
        if get_error_code(error) == sqlite3.SQLITE_READONLY_ROLLBACK or not _has_empty_wal(path):
            raise
        return connect("immutable=1")  # SQLite cannot create the WAL


def discard_foreign_wal(path: Path) -> None:
    """Remove a WAL that belongs to another file: SQLite would apply it even if `path` is not in WAL mode.

    In WAL mode, the WAL is foreign if `path` is valid without it and corrupt with it.
    """
    if not get_sidecar_path(path, "wal").exists() or not recovery.is_model_file(path) or _has_empty_wal(path):
        return
    if not is_in_wal_mode(path) or (recovery.is_corrupt(path) and not recovery.is_partially_written(path)):
        recovery.remove_sidecars(path, "wal", "shm")


def _has_empty_wal(path: Path) -> bool:
    wal_path = get_sidecar_path(path, "wal")
    return not (wal_path.exists() and wal_path.stat().st_size) and is_in_wal_mode(path)
