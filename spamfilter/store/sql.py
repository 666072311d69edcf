"""The read operations that the SQLite and PostgreSQL stores share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from spamfilter.bayes.classifier import Counts
from spamfilter.model.count_table import CountTable
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.samples import SampleKey, TrainingSample
from spamfilter.model.storage import EMPTY_SCOPE, ChangeSet, FlagMap, ModelSnapshot, ScopeCounts
from spamfilter.store import buckets, rows
from spamfilter.store.schema import CONTACTS, TOMBSTONES, Tables
from spamfilter.tokens.tokenizer import Keys

MAX_CACHED_SCOPE_BYTES = 2**26
SCOPE_OVERHEAD_BYTES = 1000


@dataclass
class RevisionCache:
    """What has been read of one revision."""

    metadata: ModelMetadata
    count_table: CountTable | None = None
    lookup_count: int = 0
    was_previous_hot: bool = False  # then this revision is likely to be hot too
    scopes: dict[str, ScopeCounts] = field(default_factory=dict)
    scope_bytes: int = 0

    @property
    def is_hot(self) -> bool:
        """Whether the lookups so far have cost as much as loading all counts."""
        return self.lookup_count > buckets.BUCKET_COUNT

    def load_count_table(self, tables: Tables) -> CountTable:
        if self.count_table is None:
            self.count_table = rows.read_count_table(tables, self.metadata)
        return self.count_table

    def load_scope_counts(self, tables: Tables, scope: str) -> ScopeCounts:
        if scope_counts := self.scopes.get(scope):
            return scope_counts
        return self._put_scope_counts(scope, rows.read_scope_counts(tables, [scope]).get(scope, EMPTY_SCOPE))

    def merge_changes(self, changes: ChangeSet, metadata: ModelMetadata) -> RevisionCache:
        """Return the cache of the revision that `changes` lead to, so that their writer need not read it."""
        cache = RevisionCache(metadata, was_previous_hot=self.is_hot)
        if not changes.replaces_all_counts:
            cache.count_table = self.count_table and self.count_table.merge(changes.count_table)
            for scope, scope_counts in changes.scope_counts.items():
                cache._put_scope_counts(scope, scope_counts)
        return cache

    def _put_scope_counts(self, scope: str, scope_counts: ScopeCounts) -> ScopeCounts:
        """Cache and return `scope_counts`. A full cache is emptied, which unlike LRU needs no lock."""
        if self.scope_bytes > MAX_CACHED_SCOPE_BYTES:
            self.scopes, self.scope_bytes = {}, 0
        self.scopes[scope] = scope_counts
        table = scope_counts.count_table
        self.scope_bytes += table.keys.nbytes + table.counts.nbytes + SCOPE_OVERHEAD_BYTES
        return scope_counts


class SqlStore(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self._cache = RevisionCache(ModelMetadata())

    @abstractmethod
    def _begin_read(self) -> AbstractContextManager[Tables]:
        """Begin a read transaction on tables of the current format, migrating them first if necessary."""

    @property
    def metadata(self) -> ModelMetadata:
        with self._begin_read() as tables:
            return self._refresh_cache(tables).metadata

    def get_counts(self, token_keys: Keys) -> tuple[ModelMetadata, Counts]:
        with self._begin_read() as tables:
            cache = self._refresh_cache(tables)
            cache.lookup_count += len(token_keys)
            if cache.count_table is not None or cache.is_hot or cache.was_previous_hot:
                count_table = cache.load_count_table(tables)
            else:
                count_table = buckets.read_counts(tables, token_keys)
        return cache.metadata, count_table.get_counts(token_keys)

    def get_scope_counts(self, scope: str) -> ScopeCounts:
        with self._begin_read() as tables:
            return self._refresh_cache(tables).load_scope_counts(tables, scope)

    def get_samples(
        self,
        keys: Iterable[SampleKey] | None = None,
        with_text: bool = True,
        scope: str | None = None,
        only_weighted: bool = False,
    ) -> list[TrainingSample]:
        keys = None if keys is None else list(keys)  # a slow iterator must not prolong the transaction
        with self._begin_read() as tables:
            return rows.read_samples(tables, keys, with_text, scope, only_weighted)

    def get_tombstones(self, hashes: Iterable[int] | None) -> FlagMap:
        with self._begin_read() as tables:
            return rows.read_flags(tables, TOMBSTONES, hashes)

    def get_contacts(self, hashes: Iterable[int]) -> FlagMap:
        with self._begin_read() as tables:
            return rows.read_flags(tables, CONTACTS, hashes)

    def read_scoring_snapshot(self) -> ModelSnapshot:
        with self._begin_read() as tables:
            return self._read_scoring_snapshot(tables)

    def read_snapshot(self) -> ModelSnapshot:
        with self._begin_read() as tables:
            return self._read_scoring_snapshot(tables)._replace(
                samples=rows.read_samples(tables),
                tombstones=rows.read_flags(tables, TOMBSTONES),
                document_frequencies=rows.read_document_frequencies(tables),
                scope_counts=rows.read_scope_counts(tables),
            )

    def verify(self) -> None:
        with self._begin_read() as tables:
            tables.verify()

    def _read_scoring_snapshot(self, tables: Tables) -> ModelSnapshot:
        cache = self._refresh_cache(tables)
        contacts = rows.read_flags(tables, CONTACTS)
        return ModelSnapshot(cache.metadata, cache.load_count_table(tables), contacts=contacts)

    def _refresh_cache(self, tables: Tables) -> RevisionCache:
        cache = self._cache
        metadata = rows.read_metadata(tables, cache.metadata)
        if metadata is not cache.metadata:
            self._cache = cache = RevisionCache(metadata, was_previous_hot=cache.is_hot)
        return cache
