"""Token counts in SQL. Each row is a bucket: all tokens whose keys share a prefix.

So a whole table is written in thousands of rows instead of millions, and one message reads only its buckets.
"""

from collections.abc import Iterator

import numpy as np

from spamfilter.model.count_table import CountTable
from spamfilter.store.schema import COUNTS, Tables
from spamfilter.tokens.tokenizer import KEY_BITS, Keys

BUCKET_BITS = 14
BUCKET_COUNT = 2**BUCKET_BITS
TOKEN_DTYPE = np.dtype([("key", "<u8"), ("counts", "<i8", 2)])


def pack_counts(count_table: CountTable) -> bytes:
    records = np.empty(len(count_table.keys), TOKEN_DTYPE)
    records["key"], records["counts"] = count_table.keys, count_table.counts
    return records.tobytes()


def unpack_counts(data: bytes, dtype: np.dtype[np.void] = TOKEN_DTYPE) -> CountTable:
    records = np.frombuffer(data, dtype)
    return CountTable(records["key"].copy(), records["counts"].astype(np.int64))


def read_counts(tables: Tables, token_keys: Keys | None = None) -> CountTable:
    """Read the buckets of `token_keys`, or all buckets if it is None."""
    rows = tables.select(COUNTS, None if token_keys is None else _get_bucket_set(token_keys))
    return unpack_counts(b"".join([data for _, data in rows]))


def replace_counts(tables: Tables, count_table: CountTable) -> None:
    tables.delete(COUNTS)
    tables.upsert(COUNTS, _generate_rows(count_table.drop_unknown()))


def update_counts(tables: Tables, changed_counts: CountTable) -> None:
    """Store `changed_counts`, and keep the other tokens of their buckets."""
    count_table = read_counts(tables, changed_counts.keys).merge(changed_counts)
    empty_buckets = _get_bucket_set(changed_counts.keys) - _get_bucket_set(count_table.keys)
    tables.upsert(COUNTS, _generate_rows(count_table))
    tables.delete(COUNTS, empty_buckets)


def _get_buckets(token_keys: Keys) -> Keys:
    return token_keys >> np.uint64(KEY_BITS - BUCKET_BITS)


def _get_bucket_set(token_keys: Keys) -> set[int]:
    return set(np.flatnonzero(np.bincount(_get_buckets(token_keys).astype(np.intp))).tolist())


def _generate_rows(count_table: CountTable) -> Iterator[tuple[int, bytes]]:
    data = pack_counts(count_table)
    offsets = np.searchsorted(_get_buckets(count_table.keys), np.arange(BUCKET_COUNT + 1, dtype=np.uint64))
    buckets = np.flatnonzero(np.diff(offsets))
    offsets *= TOKEN_DTYPE.itemsize
    for bucket, start, end in np.stack([buckets, offsets[buckets], offsets[buckets + 1]], axis=1).tolist():
        yield bucket, data[start:end]
