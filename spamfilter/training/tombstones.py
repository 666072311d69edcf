"""An evicted sample leaves a tombstone, so that training on the same mail again changes nothing."""

from collections.abc import Iterable

from spamfilter.bayes.formulas import HAM, SPAM
from spamfilter.bayes.samples import Selection
from spamfilter.model.flags import FLAG_MASK, TombstoneFlags, compute_owner_tag, hash_text
from spamfilter.model.metadata import Settings
from spamfilter.model.samples import PUBLIC_SCOPE, SITE_SCOPE, SampleKey, TrainingSample
from spamfilter.model.storage import FlagMap
from spamfilter.training.transaction import ModelTransaction

UNKNOWN_MAILBOX_HASH = -1  # a tombstone records only that its sample had a mailbox


def hash_key(key: SampleKey, settings: Settings) -> int:
    """Return the hash of the tombstone of `key`. All scopes that are not fitted as a user's share one."""
    scope = settings.get_fitted_scope(key.scope)
    return hash_text(SampleKey(key.message_id, SITE_SCOPE if scope == PUBLIC_SCOPE else scope).serialize())


def add_tombstones(transaction: ModelTransaction, samples: Iterable[TrainingSample]) -> None:
    metadata = transaction.metadata
    for sample in samples:
        # Only the site's classes keep their proportions through all evictions.
        is_counted = not (sample.is_near_duplicate or metadata.settings.get_fitted_scope(sample.scope))
        metadata.evicted_counts[sample.label] += is_counted
        transaction.tombstones.changes[hash_key(sample.key, metadata.settings)] = (
            TombstoneFlags.PRESENT
            + TombstoneFlags.SPAM * sample.label
            + TombstoneFlags.CORRECTION * sample.is_correction
            + TombstoneFlags.UNCOUNTED * (not is_counted)
            + TombstoneFlags.HAD_MAILBOX * bool(sample.mailbox_hash)
            + compute_owner_tag(sample.user)
        )


def remove_tombstones(transaction: ModelTransaction, tombstones: FlagMap) -> None:
    evicted_counts = transaction.metadata.evicted_counts
    for key_hash, tombstone in tombstones.items():
        transaction.tombstones.changes[key_hash] = 0
        label = decode_label(tombstone)
        is_counted = not tombstone & TombstoneFlags.UNCOUNTED.value
        evicted_counts[label] = max(evicted_counts[label] - is_counted, 0)


def find_tombstones(transaction: ModelTransaction, keys: Iterable[SampleKey]) -> FlagMap:
    return {key_hash: tombstone for _, key_hash, tombstone in _match_tombstones(transaction, keys)}


def _match_tombstones(
    transaction: ModelTransaction, keys: Iterable[SampleKey]
) -> list[tuple[SampleKey, int, int]]:
    """Return each of `keys` that has a tombstone, with its hash and value.

    A user's sample that was evicted while it was fitted as the site's has the site's hash and the user's tag.
    """
    keys = list(keys)
    pooled_keys = {hash_text(key.message_id): key for key in keys}
    own_keys = {hash_key(key, transaction.metadata.settings): key for key in keys}
    candidates = pooled_keys | own_keys
    return [
        (candidates[key_hash], key_hash, tombstone)
        for key_hash, tombstone in transaction.tombstones.get_flags(candidates).items()
        if key_hash in own_keys or tombstone & ~FLAG_MASK == compute_owner_tag(candidates[key_hash].scope)
    ]


def find_evicted(transaction: ModelTransaction, keys: Iterable[SampleKey]) -> list[TrainingSample]:
    """Return what the tombstones record of the evicted samples among `keys`."""
    return [
        TrainingSample(
            key,
            decode_label(tombstone),
            Selection.EXPLICIT if tombstone & TombstoneFlags.CORRECTION.value else Selection.PRESUMED,
            mailbox_hash=UNKNOWN_MAILBOX_HASH if tombstone & TombstoneFlags.HAD_MAILBOX.value else 0,
        )
        for key, _, tombstone in _match_tombstones(transaction, keys)
    ]


def decode_label(tombstone: int) -> int:
    # Without `.value`, the enum would create and cache a member for each distinct owner tag.
    return SPAM if tombstone & TombstoneFlags.SPAM.value else HAM
