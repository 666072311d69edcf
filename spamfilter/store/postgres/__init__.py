"""A store in PostgreSQL, shared by many hosts.

It has the same tables as a file. Each write also appends to a change log, from which a server's `Replicator`
updates its in-memory `Replica`. Until `start_replication` is called, every read queries the database.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from spamfilter.bayes.classifier import Counts
from spamfilter.errors import ModelError, NoModelError
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.storage import ChangeSet, FlagMap, ModelSnapshot, ScopeCounts
from spamfilter.store import rows
from spamfilter.store.postgres import change_log
from spamfilter.store.postgres.database import Database, LegacyFormatError
from spamfilter.store.postgres.replication import Replicator
from spamfilter.store.schema import Tables
from spamfilter.store.sql import SqlStore
from spamfilter.tokens.tokenizer import Keys


class PostgresStore(SqlStore):
    def __init__(self, url: str, workers: int = 1) -> None:
        self._database = Database(url, workers)
        self._replicator: Replicator | None = None
        super().__init__(self._database.name)

    @property
    def metadata(self) -> ModelMetadata:
        return self._replicator.get_replica().metadata if self._replicator else super().metadata

    def get_counts(self, token_keys: Keys) -> tuple[ModelMetadata, Counts]:
        if not self._replicator:
            return super().get_counts(token_keys)
        replica = self._replicator.get_replica()
        return replica.metadata, replica.counts.get_counts(token_keys)

    def get_contacts(self, hashes: Iterable[int]) -> FlagMap:
        if not self._replicator:
            return super().get_contacts(hashes)
        return self._replicator.get_replica().get_contacts(hashes)

    def get_scope_counts(self, scope: str) -> ScopeCounts:
        return (
            self._replicator.get_scope_counts(scope) if self._replicator else super().get_scope_counts(scope)
        )

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        """Lock, and synchronize the replica. It then stays current, so the writer can read from it."""
        if self._replicator:
            self._replicator.require_database()
        with self._database.lock_for_writing():
            if self._replicator:
                with suppress(NoModelError):
                    self._replicator.synchronize()
            yield

    def try_lock_refit(self) -> AbstractContextManager[bool]:
        return self._database.try_lock_refit()

    def apply_changes(self, changes: ChangeSet) -> bool:
        with self._begin_write() as tables:
            if rows.read_metadata(tables).revision != changes.metadata.revision:
                return False
            rows.write_changes(tables, changes)
            change_log.append_entry(tables, changes)
            return True

    def replace_model(self, snapshot: ModelSnapshot) -> None:
        with self._begin_write(replaces_model=True) as tables:
            rows.write_snapshot(tables, snapshot)

    def start_replication(self, report: Callable[[str], object]) -> None:
        self._replicator = self._replicator or Replicator(self._database, report)

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _begin_read(self) -> Iterator[Tables]:
        if self._replicator:
            self._replicator.require_database()
        with ExitStack() as stack:
            try:
                tables = stack.enter_context(self._database.begin_read())
            except LegacyFormatError:
                self._database.migrate_model()
                tables = stack.enter_context(self._database.begin_read())
            yield tables

    @contextmanager
    def _begin_write(self, replaces_model: bool = False) -> Iterator[Tables]:
        with self._database.begin_write(replaces_model) as tables:
            yield tables
        if self._replicator:
            with suppress(ModelError):  # the write is committed, so it must not be reported as failed
                self._replicator.synchronize()
