"""The header of a file that may be an SQLite database, read without opening the file ourselves.

Closing any descriptor of a file releases all the POSIX locks that the process holds on it, including those of
other threads' transactions. SQLite defers its own `close` until they end, so only SQLite may open a database.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal
from urllib.parse import quote

WRITE_VERSION_OFFSET, WAL_WRITE_VERSION = 18, 2


def build_file_uri(path: Path, uri_query: str) -> str:
    name = quote(os.fsencode(path.absolute()), safe="")  # as_uri would give a network share a host
    return f"file:{name}?{uri_query}"


def read_header_field(path: Path, name: Literal["application_id", "user_version", "page_count"]) -> int:
    """Return the field `name` of the file `path`, or 0 if it is not a readable database."""
    with suppress(sqlite3.DatabaseError), _open_main_file(path) as connection:
        return connection.execute(f"PRAGMA {name}").fetchone()[0]
    return 0


def is_sqlite_file(path: Path) -> bool:
    return read_header_field(path, "page_count") > 0


def is_in_wal_mode(path: Path) -> bool:
    """Check the header of `path`. This reads the whole file, since no pragma ignores an adjacent WAL."""
    with suppress(sqlite3.DatabaseError), _open_main_file(path) as connection:
        return connection.serialize()[WRITE_VERSION_OFFSET] == WAL_WRITE_VERSION
    return False


@contextmanager
def _open_main_file(path: Path) -> Iterator[sqlite3.Connection]:
    """Open `path` without its sidecar files, and take no lock."""
    with closing(sqlite3.connect(build_file_uri(path, "immutable=1"), uri=True)) as connection:
        connection.execute("PRAGMA writable_schema = ON")  # tolerates a truncated file or a corrupt schema
        yield connection
