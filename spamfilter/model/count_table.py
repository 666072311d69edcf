"""Token counts, sorted by token key."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from spamfilter.bayes.classifier import Counts, create_zero_counts, is_known
from spamfilter.tokens.matrix import find_keys, mark_run_starts
from spamfilter.tokens.tokenizer import Indexes, Keys

MIN_INDEXED_TOKENS = 2**16  # a smaller table fits the CPU cache, where binary search is fast enough


@dataclass(frozen=True, eq=False)
class CountTable:
    keys: Keys  # ascending
    counts: Counts

    def drop_unknown(self) -> CountTable:
        """Return a table without the tokens whose counts are zero."""
        return self.select_rows(np.flatnonzero(is_known(self.counts)))

    def select_rows(self, indexes: Indexes) -> CountTable:
        return CountTable(self.keys.take(indexes), self.counts.take(indexes, axis=0))

    def get_counts(self, keys: Keys) -> Counts:
        """Return the counts of `keys`, with zeros for those not in the table."""
        if not len(self.keys):
            return create_zero_counts(len(keys))
        is_large = len(self.keys) >= MIN_INDEXED_TOKENS
        indexes = self.find_indexes(keys) if is_large else self.keys.searchsorted(keys)
        counts = self.counts.take(indexes, axis=0, mode="clip")
        counts[(self.keys.take(indexes, mode="clip") != keys).nonzero()[0]] = 0
        return counts

    def find_indexes(self, keys: Keys) -> Indexes:
        """Return `searchsorted(keys)`. Keys are hashes, so nearly all are first or second in their bucket."""
        if not len(self.keys):
            return np.zeros(len(keys), np.intp)
        indexes = self._bucket_offsets.take(self._compute_buckets(keys), mode="clip").astype(np.intp)
        indexes += self.keys.take(indexes, mode="clip") < keys
        unresolved = (self.keys.take(indexes, mode="clip") < keys).nonzero()[0]
        indexes[unresolved] = self.keys.searchsorted(keys.take(unresolved))
        return indexes

    @cached_property
    def _bucket_offsets(self) -> NDArray[np.int32]:
        """For each bucket, the index of the first key in it or in a later one."""
        return np.bincount(self._compute_buckets(self.keys) + 1).cumsum(dtype=np.int32)

    def _compute_buckets(self, keys: Keys) -> Indexes:
        """Return the leading bits of `keys`: enough for about one bucket per row of the table."""
        shift = int(self.keys[-1]).bit_length() - len(self.keys).bit_length()
        return (keys >> max(shift, 1)).astype(np.intp)

    def merge(self, changes: CountTable) -> CountTable:
        """Return a table in which `changes` override these counts. Tokens set to zero are dropped."""
        kept_rows = np.delete(np.arange(len(self.keys)), find_keys(self.keys, changes.keys)[1])
        new = changes.drop_unknown()
        offsets = kept_rows.searchsorted(self.keys.searchsorted(new.keys))
        order = np.insert(kept_rows, offsets, len(self.keys) + np.arange(len(new.keys)))
        return _concatenate_tables([self, new]).select_rows(order)

    def add(self, increments: CountTable) -> CountTable:
        """Return a table with `increments`, which may be negative, added to these counts."""
        return self.merge(CountTable(increments.keys, self.get_counts(increments.keys) + increments.counts))

    def equals(self, other: CountTable) -> bool:
        return np.array_equal(self.keys, other.keys) and np.array_equal(self.counts, other.counts)


EMPTY_TABLE = CountTable(np.empty(0, np.uint64), create_zero_counts(0))


def sum_tables(tables: Sequence[CountTable]) -> CountTable:
    """Return the sum of `tables`, without the tokens for which it is zero."""
    table = _concatenate_tables([EMPTY_TABLE, *tables])
    table = table.select_rows(table.keys.argsort())
    starts = np.flatnonzero(mark_run_starts(table.keys))
    return CountTable(table.keys.take(starts), np.add.reduceat(table.counts, starts)).drop_unknown()


def _concatenate_tables(tables: Sequence[CountTable]) -> CountTable:
    """Return the rows of all `tables`, which the caller must sort."""
    keys, counts = zip(*((table.keys, table.counts) for table in tables), strict=True)
    return CountTable(np.concatenate(keys), np.concatenate(counts))
