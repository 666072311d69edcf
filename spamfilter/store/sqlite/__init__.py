"""A store in an SQLite file."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from spamfilter.bayes.classifier import Counts
from spamfilter.errors import ModelError
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.storage import ChangeSet, ModelSnapshot, ScopeCounts
from spamfilter.store import rows
from spamfilter.store.schema import Tables
from spamfilter.store.sql import RevisionCache, SqlStore
from spamfilter.store.sqlite.model_file import FileSignature, ModelFile
from spamfilter.tokens.tokenizer import Keys


class SqliteStore(SqlStore):
    def __init__(self, path: Path, workers: int = 1, is_bundled: bool = False) -> None:
        super().__init__(str(path))
        self._file = ModelFile(path, workers, is_bundled)
        self._stable_cache: tuple[FileSignature, RevisionCache] | None = None

    @property
    def metadata(self) -> ModelMetadata:
        return cache.metadata if (cache := self._get_stable_cache()) else super().metadata

    def get_counts(self, token_keys: Keys) -> tuple[ModelMetadata, Counts]:
        if (cache := self._get_stable_cache()) and cache.count_table:
            cache.lookup_count += len(token_keys)
            return cache.metadata, cache.count_table.get_counts(token_keys)
        return super().get_counts(token_keys)

    def get_scope_counts(self, scope: str) -> ScopeCounts:
        if not (cache := self._get_stable_cache()):
            return super().get_scope_counts(scope)
        if scope_counts := cache.scopes.get(scope):
            return scope_counts
        with self._begin_read() as tables:
            return cache.load_scope_counts(tables, scope)

    def lock_for_writing(self) -> AbstractContextManager[object]:
        return self._file.lock_for_writing()

    def try_lock_refit(self) -> AbstractContextManager[bool]:
        return self._file.try_lock_refit()

    def apply_changes(self, changes: ChangeSet) -> bool:
        def write_if_current(tables: Tables) -> bool:
            cache = self._refresh_cache(tables)
            if cache.metadata.revision != changes.metadata.revision:
                return False
            rows.write_changes(tables, changes)
            # If the commit fails, no read finds this revision.
            self._cache = cache.merge_changes(changes, rows.read_metadata(tables))
            return True

        return self._file.run_write(write_if_current)

    def replace_model(self, snapshot: ModelSnapshot) -> None:
        with self.lock_for_writing():
            self._file.ensure_exists(snapshot.metadata.settings)
            self._file.run_write(lambda tables: rows.write_snapshot(tables, snapshot))

    def start_replication(self, report: Callable[[str], object]) -> None:
        """Load the counts, so that forked processes share them and start without loading their own."""
        with suppress(ModelError), self._begin_read() as tables:  # the next read reports the error
            self._refresh_cache(tables).load_count_table(tables)

    def close(self) -> None:
        self._file.close()

    def _begin_read(self) -> AbstractContextManager[Tables]:
        return self._file.begin_read()

    def _get_stable_cache(self) -> RevisionCache | None:
        """Return the cache if the file's signature proves it current, which saves a transaction."""
        signature, entry = self._file.get_stable_signature(), self._stable_cache
        if not signature:
            entry = None
        elif not entry or entry[0] != signature:
            with self._begin_read() as tables:
                entry = signature, self._refresh_cache(tables)
        self._stable_cache = entry
        return entry[1] if entry else None
