"""Sparse token counts, with a row for each document and a column for each token key."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from spamfilter.parallel import batch_by_size, map_in_threads
from spamfilter.tokens.feature_set import FeatureSet
from spamfilter.tokens.tokenizer import KEY_BITS, Indexes, Keys, TokenOccurrences, tokenize

# A key and a row index share one 64-bit integer, so that a plain sort, numpy's fastest, groups by both.
ROW_BITS = 64 - KEY_BITS
BATCH_BYTES = 2**20  # keeps the arrays of one batch in the CPU cache
BATCH_ROWS = 2**8  # so that a radix sort by row takes one pass
MAX_KEY_PARTITIONS = 32


class SparseRow(NamedTuple):
    indices: NDArray[np.int32]  # the column of each distinct token
    data: NDArray[np.int32] | None  # the count of each; None if all are 1


class DocumentTermMatrix:
    """A matrix in compressed sparse row (CSR) format, with the attribute names of `scipy.sparse`."""

    def __init__(self, indices: NDArray[Any], data: NDArray[np.int32] | None, indptr: Indexes) -> None:
        self.indices, self.data, self.indptr = indices, data, indptr
        self.row_lengths = indptr[1:] - indptr[:-1]
        self._nonempty_rows = self.row_lengths.nonzero()[0]
        self._nonempty_starts = indptr.take(self._nonempty_rows)

    @classmethod
    def from_rows(cls, rows: Sequence[SparseRow]) -> Self:
        indices, data = zip(*rows, strict=True)
        indptr = np.array([0, *accumulate(map(len, indices))])
        return cls(
            np.concatenate(indices, dtype=np.intp), None if data[0] is None else np.concatenate(data), indptr
        )

    def split_rows(self) -> list[SparseRow]:
        spans = (slice(start, end) for start, end in pairwise(self.indptr.tolist()))
        return [
            SparseRow(self.indices[span], None if self.data is None else self.data[span]) for span in spans
        ]

    def sum_by_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """Sum `values`, one per stored element, to one per row."""
        nonempty_sums = np.add.reduceat(values, self._nonempty_starts)
        sums = np.zeros(len(self.row_lengths), nonempty_sums.dtype)
        sums[self._nonempty_rows] = nonempty_sums
        return sums

    def repeat_by_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """Repeat `values`, one per row, to one per stored element."""
        return values.repeat(self.row_lengths)


def batch_texts(normalized_texts: Iterable[bytes]) -> Iterator[list[bytes]]:
    return batch_by_size(normalized_texts, len, BATCH_BYTES, BATCH_ROWS)


def pack_cells(keys: Keys, row_indexes: NDArray[np.uint16]) -> Keys:
    cells = keys << np.uint64(ROW_BITS)
    cells |= row_indexes
    return cells


def build_matrix(
    normalized_texts: Sequence[bytes], feature_set: FeatureSet
) -> tuple[Keys, DocumentTermMatrix]:
    """Tokenize and count `normalized_texts`, which must be one batch of `batch_texts`."""
    return count_tokens(tokenize(normalized_texts, feature_set), feature_set)


def count_tokens(occurrences: TokenOccurrences, feature_set: FeatureSet) -> tuple[Keys, DocumentTermMatrix]:
    """Return the sorted distinct keys of `occurrences`, and a matrix with a column for each."""
    cells = pack_cells(occurrences.keys, occurrences.get_document_indexes())
    cells.sort()
    run_starts = mark_run_starts(cells).nonzero()[0]
    data = np.diff(run_starts, append=len(cells)).astype(np.int32) if feature_set.counts_repeats else None
    cells = cells.take(run_starts)
    rows = cells.astype(np.uint16) & (2**ROW_BITS - 1)
    cells >>= ROW_BITS
    is_new_key = mark_run_starts(cells)
    columns = is_new_key.cumsum(dtype=np.int32) - 1

    order = rows.argsort(kind="stable")
    indptr = rows.take(order).searchsorted(
        np.arange(len(occurrences.lines_per_document) + 1, dtype=np.uint16)
    )
    matrix = DocumentTermMatrix(columns.take(order), None if data is None else data.take(order), indptr)
    return cells.take(is_new_key.nonzero()[0]), matrix


def build_rows(
    normalized_texts: Sequence[bytes], feature_set: FeatureSet, workers: int = 1
) -> tuple[Keys, list[SparseRow]]:
    """Return the sorted distinct keys of any number of `normalized_texts`, and a row for each text."""
    batches = list(batch_texts(normalized_texts))
    if not batches:
        return np.empty(0, np.uint64), []
    results = map_in_threads(lambda batch: build_matrix(batch, feature_set), batches, workers)
    keys, column_maps = _merge_keys([batch_keys for batch_keys, _ in results], workers)
    rows = []
    for (_, matrix), column_map in zip(results, column_maps, strict=True):
        matrix.indices[:] = column_map.take(matrix.indices)
        rows += matrix.split_rows()
    return keys, rows


def _merge_keys(key_arrays: list[Keys], workers: int) -> tuple[Keys, list[NDArray[np.int32]]]:
    """Return the union of the sorted `key_arrays`, and each array's indexes in that union.

    The key space is partitioned, so that each partition fits the CPU cache and can have its own thread.
    """
    bounds = np.linspace(0, 2**KEY_BITS, min(len(key_arrays), MAX_KEY_PARTITIONS) + 1).astype(np.uint64)[1:-1]
    partitions = list(
        zip(*(np.split(keys, np.searchsorted(keys, bounds)) for keys in key_arrays), strict=True)
    )

    def merge_partition(segments: tuple[Keys, ...]) -> tuple[Keys, list[NDArray[np.int32]]]:
        keys, indexes = np.unique(np.concatenate(segments), return_inverse=True)
        segment_ends = np.cumsum([len(segment) for segment in segments[:-1]], dtype=int)
        return keys, np.split(indexes.astype(np.int32), segment_ends)

    keys, indexes = zip(*map_in_threads(merge_partition, partitions, workers), strict=True)
    offsets = list(accumulate(map(len, keys[:-1]), initial=0))
    shifted = [list(map(np.add, segments, offsets, strict=True)) for segments in zip(*indexes, strict=True)]
    return np.concatenate(keys), list(map(np.concatenate, shifted))


def find_keys(sorted_keys: Keys, query_keys: Keys) -> tuple[Indexes, Indexes]:
    """Return the indexes of the keys in both arrays: first in `query_keys`, then in `sorted_keys`."""
    if not len(sorted_keys):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    indexes = np.searchsorted(sorted_keys, query_keys)
    found = np.flatnonzero(sorted_keys.take(indexes, mode="clip") == query_keys)
    return found, indexes.take(found)


def mark_run_starts(sorted_values: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of the first occurrence of each distinct value in `sorted_values`."""
    is_start = np.empty(len(sorted_values), bool)
    is_start[:1] = True
    np.not_equal(sorted_values[1:], sorted_values[:-1], out=is_start[1:])
    return is_start
