"""A model's tables in PostgreSQL, in the schema `spamfilter`.

Text is stored as UTF-8 in `bytea`, because the type `text` cannot hold the NUL that a subject may contain.
"""

from collections.abc import Iterable
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

from spamfilter.store import schema
from spamfilter.store.postgres.change_log import CHANGE_LOG
from spamfilter.store.postgres.connections import Connection
from spamfilter.store.rows import read_count_table, read_metadata
from spamfilter.store.schema import FORMAT_VERSION, CorruptTableError, Row, TableSchema, append_checksum
lazy from spamfilter.store.migrations import LEGACY_TABLE_NAMES

TABLES = (*schema.TABLES, CHANGE_LOG)
POSTGRES_TYPES = frozendict(INTEGER="int8", REAL="float8", TEXT="bytea", BLOB="bytea")
VERIFY_BATCH_ROWS = 1000


class Column(NamedTuple):
    name: str
    type: str
    is_text: bool
    constraint: str


class PostgresTables:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def select(self, table: TableSchema, keys: Iterable[Any] | None = None, by: str = "") -> list[Row]:
        where, parameters = _build_where_clause(table, keys, by)
        if parameters == [[]]:
            return []
        cursor = self.connection.execute(f"{_build_select(table)} {where}", parameters, binary=True)
        return sorted(_decode_rows(table, cursor.fetchall()), key=itemgetter(0))

    def upsert(self, table: TableSchema, rows: Iterable[Row]) -> None:
        rows = list(rows)
        if not rows:
            return
        self.delete(table, [row[0] for row in rows])
        statement = f"COPY spamfilter.{table.name} ({_format_column_list(table)}) FROM STDIN (FORMAT BINARY)"
        with self.connection.cursor().copy(statement) as copy:
            copy.set_types([column.type for column in _get_columns(table)])
            for row in rows:
                copy.write_row(list(map(_encode_value, append_checksum(row))))

    def delete(self, table: TableSchema, keys: Iterable[Any] | None = None, by: str = "") -> None:
        where, parameters = _build_where_clause(table, keys, by)
        if parameters != [[]]:
            self.connection.execute(f"DELETE FROM spamfilter.{table.name} {where}", parameters)

    def get_next_row_id(self, table: TableSchema) -> int:
        return self._fetch_value(f"SELECT coalesce(max(number), 0) + 1 FROM spamfilter.{table.name}")

    def get_format_version(self) -> int | None:
        return self._fetch_value("SELECT max(version) FROM spamfilter.format")

    def has_table(self, name: str) -> bool:
        return self._fetch_value(f"SELECT to_regclass('spamfilter.{name}') IS NOT NULL")

    def reset(self) -> None:
        """Drop the tables of a legacy format. Current ones are only emptied, which blocks no reader."""
        execute = self.connection.execute
        if self._fetch_value("SELECT to_regnamespace('spamfilter') IS NULL"):
            execute("CREATE SCHEMA spamfilter")
        if not self.has_table("format"):
            execute(f"CREATE TABLE spamfilter.format AS SELECT {FORMAT_VERSION} AS version")
        if self.get_format_version() != FORMAT_VERSION:
            names = sorted({*LEGACY_TABLE_NAMES, CHANGE_LOG.name})
            execute(f"DROP TABLE IF EXISTS {', '.join(f'spamfilter.{name}' for name in names)}")
            execute(f"UPDATE spamfilter.format SET version = {FORMAT_VERSION}")
        for table in TABLES:
            if self.has_table(table.name):
                self.delete(table)
            else:
                self._create_table(table)

    def verify(self) -> None:
        for table in TABLES:
            with self.connection.cursor(table.name, binary=True) as cursor:
                cursor.execute(_build_select(table))
                while batch := cursor.fetchmany(VERIFY_BATCH_ROWS):
                    _decode_rows(table, batch)
        read_count_table(self, read_metadata(self))
        join = f"spamfilter.{schema.SAMPLES.name} s FULL JOIN spamfilter.{schema.TEXTS.name} t USING (number)"
        if self._fetch_value(f"SELECT count(*) FROM {join} WHERE s.number IS NULL OR t.number IS NULL"):
            raise CorruptTableError("rows are missing")

    def read_user_count_sizes(self, users: list[str] | None = None) -> dict[str, int]:
        """Return the bytes of the counts of `users` (of all users if None), most recently changed first."""
        where, parameters = _build_where_clause(schema.SCOPE_COUNTS, users, "scope")
        query = f"SELECT scope, sum(length(tokens)) FROM spamfilter.{schema.SCOPE_COUNTS.name} {where}"
        cursor = self.connection.execute(f"{query} GROUP BY scope ORDER BY max(number) DESC", parameters)
        return {user.decode(): size_bytes for user, size_bytes in cursor}

    def _create_table(self, table: TableSchema) -> None:
        execute, name = self.connection.execute, f"spamfilter.{table.name}"
        columns = (
            f'"{column.name}" {column.type} NOT NULL {column.constraint}' for column in _get_columns(table)
        )
        execute(f"CREATE TABLE {name} ({', '.join(columns)})")
        if table is schema.SAMPLES:
            execute(f"CREATE UNIQUE INDEX ON {name} (id)")
            for column in schema.INDEXED_SAMPLE_COLUMNS:
                execute(f"CREATE INDEX ON {name} ({column})")
        elif table is schema.SCOPE_COUNTS:
            execute(f"CREATE INDEX ON {name} (scope)")
        if "tokens" in table.columns:  # compressing hashes is slow and gains little
            execute(f"ALTER TABLE {name} ALTER tokens SET STORAGE EXTERNAL")

    def _fetch_value(self, query: str) -> Any:
        [(value,)] = self.connection.execute(query).fetchall()
        return value


@cache
def _get_columns(table: TableSchema) -> list[Column]:
    definitions = (definition.split() for definition in table.definitions.split(","))
    return [
        Column(name, POSTGRES_TYPES[sqlite_type], sqlite_type == "TEXT", " ".join(constraint))
        for name, sqlite_type, *constraint in definitions
    ]


def _format_column_list(table: TableSchema) -> str:
    return ", ".join(f'"{name}"' for name in table.stored_columns)


def _build_select(table: TableSchema) -> str:
    return f"SELECT {_format_column_list(table)} FROM spamfilter.{table.name}"


def _build_where_clause(table: TableSchema, keys: Iterable[Any] | None, by: str) -> tuple[str, list[Any]]:
    if keys is None:
        return "", []
    column = _get_columns(table)[table.columns.index(by) if by else 0]
    return f'WHERE "{column.name}" = ANY(%b::{column.type}[])', [list(map(_encode_value, keys))]


def _encode_value(value: Any) -> Any:
    return value.encode(errors="surrogatepass") if isinstance(value, str) else value


def _decode_rows(table: TableSchema, stored_rows: Iterable[Row]) -> list[Row]:
    text_indexes = [index for index, column in enumerate(_get_columns(table)) if column.is_text]
    rows = []
    for values in map(list, stored_rows):
        for index in text_indexes:
            values[index] = values[index].decode(errors="replace")  # invalid text fails the checksum
        rows.append(table.verify_row(tuple(values)))
    return rows
