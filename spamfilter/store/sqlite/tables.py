"""A model's tables in SQLite.

Triggers keep the sum of all row checksums in the table `digest`, which exposes a missing or stale row.
"""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from spamfilter.parallel import batch_by_size
from spamfilter.store.schema import (
    FORMAT_VERSION,
    INDEXED_SAMPLE_COLUMNS,
    SAMPLES,
    SCOPE_COUNTS,
    TABLES,
    CorruptTableError,
    Row,
    TableSchema,
    append_checksum,
)
lazy from spamfilter.store.migrations import LEGACY_TABLE_NAMES

APPLICATION_ID = int.from_bytes(b"SpmF")
MAX_STATEMENT_ROWS = 50  # a statement that fires a trigger first copies the pages that it changes
MAX_STATEMENT_BYTES = 2**20  # SQLite copies all rows of a statement


class SqliteTables:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def select(self, table: TableSchema, keys: Iterable[Any] | None = None, by: str = "") -> list[Row]:
        return [table.verify_row(row) for row in self._select_stored_rows(table, keys, by)]

    def upsert(self, table: TableSchema, rows: Iterable[Row]) -> None:
        self.connection.execute("PRAGMA recursive_triggers = ON")  # so that REPLACE fires the DELETE trigger
        prefix = f"REPLACE INTO {table.name} ({', '.join(table.stored_columns)}) VALUES "
        placeholders = f"({', '.join('?' * len(table.stored_columns))})"
        for batch in batch_by_size(rows, _get_blob_size, MAX_STATEMENT_BYTES, MAX_STATEMENT_ROWS):
            parameters = list(chain.from_iterable(map(append_checksum, batch)))
            self.connection.execute(prefix + ", ".join([placeholders] * len(batch)), parameters)

    def delete(self, table: TableSchema, keys: Iterable[Any] | None = None, by: str = "") -> None:
        where, parameters = _build_where_clause(table, keys, by)
        self.connection.execute(f"DELETE FROM {table.name} {where}", parameters)

    def get_next_row_id(self, table: TableSchema) -> int:
        return self.connection.execute(f"SELECT coalesce(max(rowid), 0) + 1 FROM {table.name}").fetchone()[0]

    def get_format_version(self) -> int:
        return self.connection.execute("PRAGMA user_version").fetchone()[0]

    def reset(self) -> None:
        execute = self.connection.execute
        for name in sorted({"digest", *LEGACY_TABLE_NAMES, *(table.name for table in TABLES)}):
            execute(f"DROP TABLE IF EXISTS {name}")
        execute(f"PRAGMA application_id = {APPLICATION_ID}")
        execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        execute("CREATE TABLE digest AS SELECT 0 AS sum")
        for table in TABLES:
            name = table.name
            execute(f"CREATE TABLE {name} ({table.definitions})")
            for event, term in (("INSERT", "+ NEW.checksum"), ("DELETE", "- OLD.checksum")):
                update = f"UPDATE digest SET sum = sum {term}"
                execute(f"CREATE TRIGGER {name}_{event} AFTER {event} ON {name} BEGIN {update}; END")
        execute(f"CREATE UNIQUE INDEX {SAMPLES.name}_id ON {SAMPLES.name} (id)")
        for column in INDEXED_SAMPLE_COLUMNS:
            execute(f"CREATE INDEX {SAMPLES.name}_{column} ON {SAMPLES.name} ({column})")
        execute(f"CREATE INDEX {SCOPE_COUNTS.name}_scope ON {SCOPE_COUNTS.name} (scope)")

    def verify(self, tables: Sequence[TableSchema] = TABLES) -> None:
        if self.connection.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise CorruptTableError("it fails SQLite's integrity check")
        if not all(table.has_checksum for table in tables):
            return
        digest = 0
        for table in tables:
            for row in self._select_stored_rows(table):
                table.verify_row(row)
                digest += row[-1]
        if self.connection.execute("SELECT sum FROM digest").fetchall() != [(digest,)]:
            raise CorruptTableError("rows are missing")

    def _select_stored_rows(
        self, table: TableSchema, keys: Iterable[Any] | None = None, by: str = ""
    ) -> sqlite3.Cursor:
        where, parameters = _build_where_clause(table, keys, by)
        query = f"SELECT {', '.join(table.stored_columns)} FROM {table.name} {where} ORDER BY 1"
        return self.connection.execute(query, parameters)


def _get_blob_size(row: Row) -> int:
    return len(row[-1]) if isinstance(row[-1], bytes) else 0


def _build_where_clause(table: TableSchema, keys: Iterable[Any] | None, by: str) -> tuple[str, list[str]]:
    if keys is None:
        return "", []
    return f"WHERE {by or table.columns[0]} IN (SELECT value FROM json_each(?))", [json.dumps(list(keys))]
