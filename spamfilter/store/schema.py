"""The SQL tables of the current format, and the operations on them that each database implements.

Table names, column names and column order (which the checksum covers) are part of the format.
"""

import zlib
from collections.abc import Iterable
from typing import Any, Protocol

FORMAT_VERSION = 3  # of stores and exports; `migrations.py` says when and how to increment it

type Row = tuple[Any, ...]  # values in the order of `TableSchema.columns`


class TableSchema:
    """A table's name and its column definitions, in SQLite's types. The first column is the key."""

    def __init__(self, name: str, definitions: str, has_checksum: bool = True) -> None:
        self.name, self.has_checksum = name, has_checksum
        self.columns = [definition.split()[0] for definition in definitions.split(",")]
        self.definitions = f"{definitions}, checksum INTEGER" if has_checksum else definitions
        self.stored_columns = [*self.columns, "checksum"] if has_checksum else self.columns

    def verify_row(self, stored_row: Row) -> Row:
        """Return `stored_row` without its checksum, or raise `CorruptTableError` if that does not match."""
        if not self.has_checksum:
            return stored_row
        row = stored_row[:-1]
        if _compute_checksum(row) != stored_row[-1]:
            raise CorruptTableError(f"a row of table {self.name} does not match its checksum")
        return row


# A `number` column only preserves insertion order.
METADATA = TableSchema("state", "only INTEGER PRIMARY KEY, revision TEXT, json TEXT")
COUNTS = TableSchema("counts", "bucket INTEGER PRIMARY KEY, tokens BLOB")
SAMPLES = TableSchema(
    "ledger",
    "number INTEGER PRIMARY KEY, id TEXT, scope TEXT, weighted_scope TEXT, label INTEGER, selection INTEGER,"
    " trained_at INTEGER, date INTEGER, mailbox_hash INTEGER, is_near_duplicate INTEGER,"
    " label_confidence REAL, weight INTEGER, token_mask BLOB, user_weight INTEGER, sender TEXT, subject TEXT",
)
INDEXED_SAMPLE_COLUMNS = ("scope", "weighted_scope")  # the second is empty for a sample without a weight
TEXTS = TableSchema("transcripts", "number INTEGER PRIMARY KEY, transcript BLOB")
TOMBSTONES = TableSchema("departed", "key INTEGER PRIMARY KEY, mark INTEGER")
CONTACTS = TableSchema("contacts", "key INTEGER PRIMARY KEY, mark INTEGER")
SCOPE_COUNTS = TableSchema("own", "number INTEGER PRIMARY KEY, scope TEXT, json TEXT, tokens BLOB")
FREQUENCIES = TableSchema("census", "number INTEGER PRIMARY KEY, token TEXT, ham INTEGER, spam INTEGER")
TABLES = (METADATA, COUNTS, SAMPLES, TEXTS, TOMBSTONES, CONTACTS, SCOPE_COUNTS, FREQUENCIES)


class CorruptTableError(Exception):
    """Invalid table contents. A store re-raises it as `CorruptModelError`, with the model's name."""


class Tables(Protocol):
    """A model's tables, within one transaction."""

    def select(self, table: TableSchema, keys: Iterable[Any] | None = None, by: str = "") -> list[Row]:
        """Return the rows whose key, or column `by`, is in `keys` (all rows if None), in key order."""

    def upsert(self, table: TableSchema, rows: Iterable[Row]) -> None:
        """Insert `rows`, replacing any with the same keys."""

    def delete(self, table: TableSchema, keys: Iterable[Any] | None = None, by: str = "") -> None:
        """Delete the rows that `select` returns for the same arguments."""

    def get_next_row_id(self, table: TableSchema) -> int: ...

    def reset(self) -> None:
        """Replace the tables of any format version by empty tables of the current one."""

    def verify(self) -> None:
        """Raise `CorruptTableError` if any row is changed or missing."""


def append_checksum(row: Row) -> Row:
    return *row, _compute_checksum(row)


def _compute_checksum(row: Row) -> int:
    if isinstance(row[-1], bytes):
        return zlib.crc32(row[-1], row[0] if len(row) == 2 else _compute_checksum(row[:-1]))
    return zlib.crc32("\0".join(map(str, row)).encode())
