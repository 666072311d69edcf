"""A store in memory."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import replace

from spamfilter.bayes.classifier import Counts
from spamfilter.errors import NoModelError
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.samples import SampleKey, TrainingSample
from spamfilter.model.storage import ChangeSet, FlagMap, ModelSnapshot, ScopeCounts
from spamfilter.tokens.tokenizer import Keys


class MemoryStore:
    """A store whose snapshot is replaced but never mutated, so readers need no lock."""

    def __init__(self) -> None:
        self.name = "the model in memory"
        self._snapshot: ModelSnapshot | None = None
        self._write_lock, self._refit_lock = threading.RLock(), threading.Lock()

    @property
    def metadata(self) -> ModelMetadata:
        return self.read_snapshot().metadata

    def get_counts(self, token_keys: Keys) -> tuple[ModelMetadata, Counts]:
        return self.read_snapshot().get_counts(token_keys)

    def get_scope_counts(self, scope: str) -> ScopeCounts:
        return self.read_snapshot().get_scope_counts(scope)

    def get_samples(
        self,
        keys: Iterable[SampleKey] | None = None,
        with_text: bool = True,
        scope: str | None = None,
        only_weighted: bool = False,
    ) -> list[TrainingSample]:
        return self.read_snapshot().get_samples(keys, with_text, scope, only_weighted)

    def get_tombstones(self, hashes: Iterable[int] | None) -> FlagMap:
        return self.read_snapshot().get_tombstones(hashes)

    def get_contacts(self, hashes: Iterable[int]) -> FlagMap:
        return self.read_snapshot().get_contacts(hashes)

    def read_scoring_snapshot(self) -> ModelSnapshot:
        snapshot = self.read_snapshot()
        return ModelSnapshot(snapshot.metadata, snapshot.count_table, contacts=snapshot.contacts)

    def read_snapshot(self) -> ModelSnapshot:
        if self._snapshot is None:
            raise NoModelError("nothing has been trained yet")
        return self._snapshot

    def verify(self) -> None:
        self.read_snapshot()

    def lock_for_writing(self) -> threading.RLock:
        return self._write_lock

    @contextmanager
    def try_lock_refit(self) -> Iterator[bool]:
        has_lock = self._refit_lock.acquire(blocking=False)
        try:
            yield has_lock
        finally:
            if has_lock:
                self._refit_lock.release()

    def apply_changes(self, changes: ChangeSet) -> bool:
        with self._write_lock:
            old = self.read_snapshot()
            if old.metadata.revision != changes.metadata.revision:
                return False
            self.replace_model(old.merge_changes(changes))
            return True

    def replace_model(self, snapshot: ModelSnapshot) -> None:
        with self._write_lock:
            self._snapshot = snapshot._replace(
                metadata=replace(snapshot.metadata, revision=os.urandom(8).hex())
            )

    def start_replication(self, report: Callable[[str], object]) -> None:
        """Do nothing: the model is local."""

    def close(self) -> None:
        """Do nothing: no file or connection is open."""
