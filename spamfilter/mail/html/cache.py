"""Memoization for markup, which repeats within a message and between the issues of a newsletter."""

from collections.abc import Callable

MAX_CACHE_CHARACTERS = 4_000_000  # per cache
ENTRY_OVERHEAD_CHARACTERS = 100


class SizeBoundedCache[Key, Value](dict[Key, Value]):
    """The results of `compute_value` by key, cleared when their total size passes the limit.

    `lru_cache` bounds only the number of entries, and a hit in cachetools takes at least twice as long.
    """

    def __init__(self, compute_value: Callable[[Key], Value], get_size: Callable[[Key], int]) -> None:
        self.compute_value, self.get_size = compute_value, get_size
        self.size = 0

    def __missing__(self, key: Key) -> Value:
        value = self[key] = self.compute_value(key)
        self.add_size(self.get_size(key) + ENTRY_OVERHEAD_CHARACTERS)
        return value

    def add_size(self, character_count: int) -> None:
        self.size += character_count
        if self.size > MAX_CACHE_CHARACTERS:
            self.clear()
            self.size = 0
