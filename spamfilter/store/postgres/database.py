"""Transactions, advisory locks and migration. No error message contains the URL's password.

The holder of the write lock runs every statement on the connection that has the lock. So if that connection
breaks and the lock is released, the holder can no longer write.

A pooler in transaction mode reassigns the server's session whenever a statement ends outside a transaction.
So every setting is local to a transaction, and a lock's holder begins the next transaction in the statement
that ends the previous one.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg import errors

from spamfilter.database_url import redact_password
from spamfilter.errors import CorruptModelError, ModelError, NoModelError, UnreachableError
from spamfilter.store.postgres.connections import Connection, ConnectionPool
from spamfilter.store.postgres.tables import PostgresTables
from spamfilter.store.rows import write_snapshot
from spamfilter.store.schema import FORMAT_VERSION, METADATA, CorruptTableError
lazy from spamfilter.store.migrations import read_migrated_snapshot

LOCK_TIMEOUT_SECONDS = 600
WRITE_LOCK_KEY, REFIT_LOCK_KEY = int.from_bytes(b"SpmFlern"), int.from_bytes(b"SpmFwegh")

BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off"
# Whatever the server's settings, a commit is durable before it is acknowledged.
BEGIN_WRITE = """BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off;
SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"""
# It lasts while the client computes, but holds no snapshot. `transaction_timeout` is new in PostgreSQL 17.
BEGIN_LOCK_HOLD = """BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
SELECT set_config('transaction_timeout', '0', true)
WHERE current_setting('transaction_timeout', true) != '0'"""

TIMEOUT_SETTINGS = frozendict(  # by SQLSTATE
    {
        "57014": "statement_timeout",
        "55P03": "lock_timeout",
        "25P03": "idle_in_transaction_session_timeout",
        "25P04": "transaction_timeout",
    }
)
CONNECTION_FAILURE_CLASSES = ("08", "57P")  # prefixes of the SQLSTATE


class LegacyFormatError(ModelError):
    """The model must be migrated before it can be read."""


class Database:
    def __init__(self, url: str, workers: int = 1) -> None:
        self.name, self._workers = redact_password(url), workers
        self._pool = ConnectionPool(url)

    def has_revision(self, revision: str) -> bool:
        """Return whether the model is at `revision`, by one query with a short timeout."""
        table_names = f"spamfilter.{METADATA.name}, spamfilter.format"
        query = f"SELECT revision FROM {table_names} WHERE version = {FORMAT_VERSION}"
        with self._begin_transaction(BEGIN_READ) as tables, suppress(errors.UndefinedTable):
            return tables.connection.execute_short(query).fetchall() == [(revision.encode(),)]
        return False

    @contextmanager
    def begin_read(self) -> Iterator[PostgresTables]:
        with self._begin_transaction(BEGIN_READ) as tables:
            if (version := self._read_format_version(tables)) < FORMAT_VERSION:
                raise LegacyFormatError(f"the model {self.name} has format {version}, and must be migrated")
            yield tables

    @contextmanager
    def begin_write(self, replaces_model: bool = False) -> Iterator[PostgresTables]:
        """Begin a write transaction. Unless `replaces_model`, the model must exist, and is migrated first."""
        with self.lock_for_writing(), self._begin_transaction(BEGIN_WRITE) as tables:
            if not replaces_model or tables.has_table("format"):
                version = self._read_format_version(tables)
                if version < FORMAT_VERSION and not replaces_model:
                    write_snapshot(tables, read_migrated_snapshot(tables, version, self._workers))
            yield tables

    def migrate_model(self) -> None:
        """Migrate the model in one transaction, unless another host has done so."""
        with self.begin_write():
            pass

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        if self._pool.has_pinned_connection():
            yield
            return
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with self._acquire_locking_connection() as connection:
                if _try_lock_for_writing(connection):
                    with self._pool.pin_connection(connection):
                        yield
                    return
        raise ModelError(f"another program has kept {self.name} locked for {LOCK_TIMEOUT_SECONDS} seconds")

    @contextmanager
    def try_lock_refit(self) -> Iterator[bool]:
        with self._acquire_locking_connection() as connection:
            cursor = connection.execute_short(f"SELECT pg_try_advisory_lock({REFIT_LOCK_KEY})")
            yield cursor.fetchall() == [(True,)]

    def close(self) -> None:
        self._pool.close()

    def _read_format_version(self, tables: PostgresTables) -> int:
        try:
            version = tables.get_format_version()
        except errors.UndefinedTable:
            raise NoModelError(
                f"there is no model at {self.name} yet; make one with `spamfilter train`, or bring one with"
                " `spamfilter import`"
            ) from None
        if version is None:
            raise CorruptTableError("table format is empty")
        if version > FORMAT_VERSION:
            raise ModelError(f"the model {self.name} has format {version}, from a newer spamfilter")
        return version

    @contextmanager
    def _begin_transaction(self, begin_statement: str) -> Iterator[PostgresTables]:
        prefix, suffix = (
            ("ROLLBACK; ", f"; {BEGIN_LOCK_HOLD}") if self._pool.has_pinned_connection() else ("", "")
        )
        with self._acquire_connection(prefix + begin_statement) as connection:
            try:
                yield PostgresTables(connection)
            except BaseException:
                connection.execute_or_close(f"ROLLBACK{suffix}")
                raise
            execute = connection.execute if begin_statement == BEGIN_WRITE else connection.execute_short
            execute(f"COMMIT{suffix}")

    @contextmanager
    def _acquire_locking_connection(self) -> Iterator[Connection]:
        """Yield a connection that keeps its session, and release its advisory locks afterwards."""
        with self._acquire_connection(BEGIN_LOCK_HOLD) as connection:
            try:
                yield connection
            finally:
                connection.execute_or_close(
                    f"ROLLBACK; {BEGIN_LOCK_HOLD}; SELECT pg_advisory_unlock_all(); COMMIT"
                )

    @contextmanager
    def _acquire_connection(self, first_statement: str) -> Iterator[Connection]:
        try:
            with self._pool.acquire_connection(first_statement) as connection:
                yield connection
        except CorruptTableError as error:
            raise CorruptModelError(self.name, error) from None
        except psycopg.Error as error:
            raise self._translate_error(error) from None

    def _translate_error(self, error: psycopg.Error) -> ModelError:
        cause, sqlstate = _format_cause(error), error.sqlstate
        if isinstance(error, errors.UndefinedTable | errors.UndefinedColumn | errors.DataCorrupted):
            return CorruptModelError(self.name, cause)
        if sqlstate in TIMEOUT_SETTINGS:
            cause += f"; check the role's {TIMEOUT_SETTINGS[sqlstate]}"
        elif isinstance(error, psycopg.OperationalError) and (
            not sqlstate or sqlstate.startswith(CONNECTION_FAILURE_CLASSES)
        ):
            return UnreachableError(f"cannot reach the model {self.name}: {cause}")
        return ModelError(f"cannot use the model {self.name}: {cause}")


def _try_lock_for_writing(connection: Connection) -> bool:
    """Wait for a second at most. A longer wait would hide an unresponsive server, and occupy a pooler."""
    with suppress(errors.LockNotAvailable):
        connection.execute_short(f"SET LOCAL lock_timeout = '1s'; SELECT pg_advisory_lock({WRITE_LOCK_KEY})")
        return True
    return False


def _format_cause(error: psycopg.Error) -> str:
    """Return the first line of `error`. Later lines may quote a row, and therefore mail."""
    return " ".join(str(error).partition("\n")[0].removeprefix("connection failed: ").split())
