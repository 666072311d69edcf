"""The uncommitted samples and flags of a transaction, overlaid on the stored ones."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain

from spamfilter.model.samples import SampleKey, TrainingSample, index_by_key
from spamfilter.model.storage import FlagLookup, FlagMap, SampleReader, select_samples


class SampleOverlay:
    def __init__(self, store: SampleReader | None) -> None:
        self.store = store
        self.removed: set[SampleKey] = set()  # from the store
        self.added: dict[SampleKey, TrainingSample] = {}
        self._updated: dict[SampleKey, TrainingSample] = {}
        self._stored: dict[SampleKey, TrainingSample] = {}  # those read so far with their text

    def find_samples(self, keys: Iterable[SampleKey], with_text: bool = True) -> list[TrainingSample]:
        """Return the samples that exist among `keys`, each once, in training order if stored."""
        keys = list(dict.fromkeys(keys))
        stored = self.store.get_samples(keys, with_text) if self.store and keys else []
        return self._apply_changes(stored, with_text) + [self.added[key] for key in keys if key in self.added]

    def get_samples(
        self, with_text: bool = True, scope: str | None = None, only_weighted: bool = False
    ) -> list[TrainingSample]:
        """Return samples as `SampleReader.get_samples` does."""
        if with_text and scope is None:
            stored = self._all_stored
        elif self.store:
            stored = self.store.get_samples(None, with_text, scope, only_weighted and not self._updated)
        else:
            stored = []
        samples = chain(self._apply_changes(stored, with_text), self.added.values())
        return select_samples(samples, scope, only_weighted)

    def mark_as_stored(self, samples: Iterable[TrainingSample]) -> dict[SampleKey, TrainingSample]:
        """Record that `samples` were read from the store with their text, and return them by key."""
        samples_by_key = index_by_key(samples)
        self._stored |= samples_by_key
        return samples_by_key

    def put(self, samples: Iterable[TrainingSample]) -> None:
        """Add `samples`. One that was read with its text, and not removed since, is updated in place."""
        for sample in samples:
            key = sample.key
            is_stored = key in self._stored and key not in self.removed
            (self._updated if is_stored else self.added)[key] = sample

    def remove(self, samples: Iterable[TrainingSample]) -> None:
        for sample in samples:
            self._updated.pop(sample.key, None)
            if not self.added.pop(sample.key, None):
                self.removed.add(sample.key)

    def list_updated(self) -> list[TrainingSample]:
        return [sample for key, sample in self._updated.items() if sample != self._stored[key]]

    @cached_property
    def _all_stored(self) -> list[TrainingSample]:
        return self.store.get_samples() if self.store else []

    def _apply_changes(self, stored: list[TrainingSample], with_text: bool) -> list[TrainingSample]:
        if with_text:
            self.mark_as_stored(stored)
        return [self._updated.get(sample.key, sample) for sample in stored if sample.key not in self.removed]


class FlagOverlay:
    def __init__(self, get_stored: FlagLookup | None) -> None:
        self.get_stored = get_stored
        self.changes: dict[int, int] = {}

    def get_flags(self, hashes: Iterable[int]) -> FlagMap:
        hashes = list(hashes)
        stored = self.get_stored(hashes) if self.get_stored and hashes else {}
        return {key: value for key in hashes if (value := self.changes.get(key, stored.get(key)))}
