"""A model's SQLite file: creating it, opening it, and transactions. A foreign file is never modified.

It uses a rollback journal, so between writes the one file is the whole model, and reading writes nothing.
Readers and a write exclude each other, so both are kept short: a writer computes its changes beforehand,
while a lock file excludes other writers.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from spamfilter.atomic_file import write_atomically
from spamfilter.errors import ModelError, NoModelError
from spamfilter.model.metadata import ModelMetadata, Settings
from spamfilter.model.storage import ModelSnapshot
from spamfilter.store.rows import write_snapshot
from spamfilter.store.schema import FORMAT_VERSION
from spamfilter.store.sqlite import legacy_wal, recovery
from spamfilter.store.sqlite.connections import (
    build_foreign_file_error,
    get_error_code,
    get_sidecar_path,
    lock_file,
    open_connection,
    translate_errors,
)
from spamfilter.store.sqlite.tables import APPLICATION_ID, SqliteTables
lazy from spamfilter.store.migrations import get_legacy_format, read_migrated_snapshot

type FileSignature = tuple[int, ...]  # changes whenever the file is written or replaced

LOCK_TIMEOUT_SECONDS = 600
BUSY_TIMEOUT_SECONDS = (
    1  # a write waits this long for readers, then lets new ones run for as long, and retries
)
MAX_MIGRATION_ATTEMPTS = 10
MIGRATION_RETRY_SECONDS = 0.1
TIMESTAMP_RESOLUTION_SECONDS = 2.5  # the coarsest file system has 2 s
PAGE_BYTES = 2**14
RETRYABLE_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY_DBMOVED)
# Deleted text is overwritten; nothing is written before the commit; and a commit survives a power failure.
WRITE_PRAGMAS = """
PRAGMA secure_delete = ON; PRAGMA cache_spill = OFF; PRAGMA synchronous = EXTRA;
PRAGMA journal_mode = DELETE; PRAGMA temp_store = MEMORY;
"""


class ModelFile:
    def __init__(self, path: Path, workers: int, is_bundled: bool) -> None:
        self.path, self.workers, self.is_bundled = path, workers, is_bundled
        self._idle_connections: list[tuple[FileSignature, sqlite3.Connection]] = []
        self._thread_state = threading.local()
        self._last_signature: tuple[FileSignature, float] = (), 0  # with the time when it was first seen

    def get_stable_signature(self) -> FileSignature | None:
        """Return the file's signature if it is old enough that any later write must change it."""
        try:
            signature = self._read_signature()
        except OSError:
            return None
        last_signature, first_seen_at = self._last_signature
        if signature != last_signature:
            self._last_signature = signature, time.monotonic()
            return None
        return signature if time.monotonic() - first_seen_at > TIMESTAMP_RESOLUTION_SECONDS else None

    @contextmanager
    def begin_read(self) -> Iterator[SqliteTables]:
        with translate_errors(self.path):
            signature = self._read_signature()
            connection = self._reuse_connection(signature) or self._open_current_format()
            try:
                yield SqliteTables(connection)
            finally:
                connection.rollback()
                self._idle_connections.append((signature, connection))

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        self._reject_bundled_model()
        if getattr(self._thread_state, "has_lock", False):
            yield
            return
        with (
            translate_errors(self.path),
            lock_file(get_sidecar_path(self.path, "lock"), LOCK_TIMEOUT_SECONDS),
        ):
            self._thread_state.has_lock = True
            try:
                self.close()
                if self.path.is_file():
                    legacy_wal.discard_foreign_wal(self.path)
                    recovery.recover_journal(self.path, LOCK_TIMEOUT_SECONDS)
                yield
            finally:
                self._thread_state.has_lock = False

    @contextmanager
    def try_lock_refit(self) -> Iterator[bool]:
        self._reject_bundled_model()
        with ExitStack() as stack:
            has_lock = False
            with translate_errors(self.path), suppress(TimeoutError):
                stack.enter_context(lock_file(get_sidecar_path(self.path, "weighing"), timeout_seconds=0))
                has_lock = True
            yield has_lock

    def ensure_exists(self, settings: Settings) -> None:
        """Create an empty model with `settings` if the file is missing or is a corrupt model.

        It is empty because a crash may leave the temporary file behind, which must not contain mail.
        """
        with self.lock_for_writing(), closing(sqlite3.connect(":memory:")) as connection:
            exists = self.path.exists()
            if exists and not recovery.is_corrupt_model(self.path):
                return
            recovery.remove_sidecars(self.path, "journal", "wal", "shm")
            connection.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            write_snapshot(SqliteTables(connection), ModelSnapshot(ModelMetadata(settings)))
            connection.commit()
            # Writing in place keeps the owner. It releases this process's SQLite locks, which is safe only
            # here: the lock file excludes writers until the caller's write has waited for every reader.
            with self.path.open("wb") if exists else write_atomically(self.path) as file:
                file.write(connection.serialize())

    def run_write[T](self, write: Callable[[SqliteTables], T]) -> T:
        """Run `write` in an atomic, durable transaction. Retry while the file is busy or being replaced."""
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        with self.lock_for_writing():
            while True:
                self._read_signature()  # raises NoModelError if the file has been removed
                self._migrate_file()
                try:
                    return self._run_transaction(write)
                except sqlite3.OperationalError as error:
                    if get_error_code(error) not in RETRYABLE_CODES or time.monotonic() > deadline:
                        raise
                time.sleep(BUSY_TIMEOUT_SECONDS)

    def close(self) -> None:
        with suppress(IndexError):  # other threads may pop too
            while True:
                self._idle_connections.pop()[1].close()

    def _reject_bundled_model(self) -> None:
        if self.is_bundled:
            raise ModelError("the demonstration model is read-only; name another with --model")

    def _read_signature(self) -> FileSignature:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            self.close()
            raise NoModelError(
                f"there is no model at {self.path} yet; make one with"
                " `spamfilter train --ham MAIL --spam MAIL`, or try `spamfilter demo`"
            ) from None
        return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns

    def _reuse_connection(self, signature: FileSignature) -> sqlite3.Connection | None:
        try:
            signature_when_opened, connection = self._idle_connections.pop()
        except IndexError:
            return None
        with suppress(sqlite3.OperationalError):  # a hot journal has appeared
            if signature_when_opened == signature and _begin_and_get_version(connection) == FORMAT_VERSION:
                return connection
        connection.close()
        return None

    def _open_current_format(self) -> sqlite3.Connection:
        connection = self._open_read_only()
        if SqliteTables(connection).get_format_version() == FORMAT_VERSION:
            return connection
        connection.close()
        with suppress(ModelError), self.lock_for_writing():
            self._migrate_file()
            return self._open_read_only()
        # The file cannot be written (a full or read-only disk, or it is in use), so migrate a copy in memory.
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        with closing(self._open_read_only()) as source:
            self._migrate_tables(SqliteTables(source), SqliteTables(connection))
        return connection

    def _open_read_only(self) -> sqlite3.Connection:
        """Begin a read transaction on a read-only connection, on which SQLite never rolls back a journal."""
        if not self.path.is_file():
            raise ModelError(f"{self.path} is not a file; name the model's file")
        try:
            return self._recover_and_open()
        except (OSError, ModelError) as error:  # a sidecar file cannot be removed
            if not isinstance(error.__cause__ or error, OSError) or recovery.is_partially_written(self.path):
                raise
            return self._connect_and_begin("immutable=1")

    def _recover_and_open(self) -> sqlite3.Connection:
        try:
            return legacy_wal.open_read_only(self.path, self._connect_and_begin)
        except sqlite3.OperationalError as error:
            if get_error_code(error) != sqlite3.SQLITE_READONLY_ROLLBACK:
                raise
        with self.lock_for_writing():  # recovers the hot journal
            return self._connect_and_begin("mode=ro")

    def _connect_and_begin(self, uri_query: str) -> sqlite3.Connection:
        connection = open_connection(self.path, uri_query, LOCK_TIMEOUT_SECONDS)
        try:
            connection.execute("PRAGMA temp_store = MEMORY")
            if (version := _begin_and_get_version(connection)) is None:
                raise build_foreign_file_error(self.path)
            if version > FORMAT_VERSION:
                raise ModelError(f"the model {self.path} has format {version}, from a newer spamfilter")
        except BaseException:
            connection.close()
            raise
        return connection

    def _run_transaction[T](self, write: Callable[[SqliteTables], T]) -> T:
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise ModelError(f"cannot use the model {self.path}: it is read-only")
        with closing(open_connection(self.path, "mode=rw", BUSY_TIMEOUT_SECONDS)) as connection:
            connection.executescript(WRITE_PRAGMAS)
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                return write(SqliteTables(connection))

    def _migrate_file(self) -> None:
        with closing(self._open_read_only()) as connection:
            tables = SqliteTables(connection)
            if (version := tables.get_format_version()) == FORMAT_VERSION:
                return
            get_legacy_format(version).read_tables(tables)  # fails before the journal mode is changed
        for _ in range(MAX_MIGRATION_ATTEMPTS):
            try:
                self._run_transaction(lambda tables: self._migrate_tables(tables, tables))
                return
            except sqlite3.OperationalError as error:
                if get_error_code(error) != sqlite3.SQLITE_BUSY:
                    raise
            time.sleep(MIGRATION_RETRY_SECONDS)
        raise ModelError(
            f"cannot migrate {self.path} from format {version}: an older spamfilter or another program has it"
            " open; restart that program"
        )

    def _migrate_tables(self, source: SqliteTables, target: SqliteTables) -> None:
        write_snapshot(target, read_migrated_snapshot(source, source.get_format_version(), self.workers))


def _begin_and_get_version(connection: sqlite3.Connection) -> int | None:
    """Begin a read transaction, and return the format version, or None if the file is not a model."""
    connection.execute("BEGIN")
    is_model = connection.execute("PRAGMA application_id").fetchone() == (APPLICATION_ID,)
    return SqliteTables(connection).get_format_version() if is_model else None
