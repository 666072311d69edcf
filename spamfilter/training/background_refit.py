"""Refit a stored model while other processes classify and train.

The refit runs on a copy, so writers wait only while its result is committed. What they changed in the
meantime is then trained into the result incrementally.
"""

from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.samples import PUBLIC_SCOPE, SITE_SCOPE, SampleKey, TrainingSample, index_by_key
from spamfilter.model.storage import EMPTY_SCOPE, ModelSnapshot, Store
from spamfilter.training import refit
from spamfilter.training.sample_weights import replace_samples
from spamfilter.training.tombstones import add_tombstones
from spamfilter.training.trainer import Trainer
from spamfilter.training.transaction import ModelTransaction


def refit_if_due(store: Store, workers: int = 1) -> bool:
    """Return whether this call refitted `store`. Of concurrent callers, on any host, only one does."""
    if not refit.is_refit_due(store.metadata):
        return False
    has_refitted = False
    with store.try_lock_refit() as has_lock:
        while has_lock and _is_still_due(store):
            background_refit = BackgroundRefit(store, workers)
            has_refitted |= Trainer(store, workers=workers).run_transaction(background_refit.merge_into)
    return has_refitted


def _is_still_due(store: Store) -> bool:
    with store.lock_for_writing():  # without the lock, a replica may lag behind the last refit
        return refit.is_refit_due(store.metadata)


class BackgroundRefit:
    """The `original` training set of a store, and the `refitted` model."""

    def __init__(self, store: Store, workers: int) -> None:
        self.metadata = store.metadata
        self.original = index_by_key(store.get_samples())
        snapshot = ModelSnapshot(self.metadata, samples=list(self.original.values()))
        transaction = ModelTransaction(self.metadata, snapshot, workers)
        refit.refit_model(transaction)
        self.refitted = transaction.build_snapshot()

    def merge_into(self, transaction: ModelTransaction) -> bool:
        """Apply the refit to `transaction`. Return False if concurrent changes have invalidated it."""
        if _get_preconditions(transaction.metadata) != _get_preconditions(self.metadata):
            return False
        is_unchanged = transaction.metadata.revision == self.metadata.revision
        stored = self.original.values() if is_unchanged else transaction.training_set.get_samples()
        current = transaction.training_set.mark_as_stored(stored)
        merged = self._replay_changes(current)

        kept = index_by_key(merged.samples)
        evicted = [sample for key, sample in current.items() if key not in kept]
        transaction.training_set.put(merged.samples)
        transaction.training_set.remove(evicted)
        add_tombstones(transaction, evicted)
        scopes = {PUBLIC_SCOPE, *(key.scope for key in current)} - {SITE_SCOPE}
        transaction.adopt_counts(
            merged._replace(scope_counts={**dict.fromkeys(scopes, EMPTY_SCOPE), **merged.scope_counts})
        )
        return True

    def _replay_changes(self, current: dict[SampleKey, TrainingSample]) -> ModelSnapshot:
        """Return the refitted model, trained on the differences between `original` and `current`."""
        changed_keys = {
            key for key in {*self.original, *current} if _differ(self.original.get(key), current.get(key))
        }
        if not changed_keys:
            return self.refitted
        transaction = ModelTransaction(self.refitted.metadata, self.refitted)
        transaction.defer_refit = True
        added = [sample.clear_fit() for key, sample in current.items() if key in changed_keys]
        replace_samples(transaction, transaction.training_set.find_samples(changed_keys), added)
        return transaction.build_snapshot()


def _differ(old: TrainingSample | None, new: TrainingSample | None) -> bool:
    """Return whether two versions of a sample differ in more than their fit."""
    return old != new and (old is None or new is None or old.clear_fit() != new.clear_fit())


def _get_preconditions(metadata: ModelMetadata) -> object:
    return metadata.settings, [scope.counts_at_refit for scope in metadata.scopes]
