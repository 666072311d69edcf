import numpy as np
import pytest

from spamfilter.model.count_table import MIN_INDEXED_TOKENS, CountTable


@pytest.mark.parametrize("size", [10, MIN_INDEXED_TOKENS, 3 * MIN_INDEXED_TOKENS])
@pytest.mark.parametrize(("min_key", "max_key"), [(0, 2**54), (0, 2**63), (2**53, 2**53 + 2**20), (0, 2**18)])
def test_get_counts_handles_any_key_distribution(size, min_key, max_key):
    rng = np.random.default_rng(0)
    keys = np.unique(rng.integers(min_key, max_key, 2 * size, np.uint64))
    table = CountTable(keys, rng.integers(1, 100, (len(keys), 2)))
    query_keys = np.concatenate([keys, keys + 1, np.array([0, 2**64 - 1], np.uint64)])
    counts = dict(zip(keys.tolist(), table.counts.tolist(), strict=True))
    assert table.get_counts(query_keys).tolist() == [counts.get(key, [0, 0]) for key in query_keys.tolist()]
