"""Train, relabel and forget samples. A label is a correction, or is presumed from the message's mailbox."""

import operator
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spamfilter.bayes.formulas import HAM, SPAM
from spamfilter.bayes.samples import Selection
from spamfilter.model.samples import PUBLIC_SCOPE, SITE_SCOPE, SampleKey, TrainingSample, index_by_key
from spamfilter.tokens.document import Document
from spamfilter.training import allowlist
from spamfilter.training.batch import Effect, TrainingBatch
from spamfilter.training.sample_weights import replace_samples
from spamfilter.training.scope_weights import enforce_corrections
from spamfilter.training.tombstones import find_evicted, find_tombstones, remove_tombstones
from spamfilter.training.transaction import ModelTransaction

MAX_INDIVIDUAL_MOVES = (
    50  # in one batch; if more go back, they undo a mistaken command, and are only presumed
)


class TrainingResult(NamedTuple):
    """The message counts of a training call. The field names are documented attributes."""

    ham: int = 0  # newly labeled ham
    spam: int = 0
    moved: int = 0  # of those, had the other label
    known: int = 0  # already trained, or repeated in the input
    contradicted: int = 0  # of those, occurred under both labels
    left: int = 0  # evicted from the training set
    refused: tuple[tuple[str, str], ...] = ()  # the source and reason of each rejected message
    confirmed: int = 0  # of the known, changed from presumed to correction
    overruled: int = 0  # of the known, keep the other label because of a correction
    doubts: int = 0  # suspect labels in the whole training set afterwards

    def merge(self, later: TrainingResult) -> TrainingResult:
        return TrainingResult._make(map(operator.add, self, later, strict=True))._replace(doubts=later.doubts)


def train_documents(
    transaction: ModelTransaction, documents: Iterable[Document], user: str = ""
) -> TrainingResult:
    """Train on `documents` for an evaluation, in which a changed label does not imply a correction."""
    batch = TrainingBatch(documents, transaction.metadata.settings, user)
    return apply_batch(transaction, batch, moves_are_corrections=False)


def apply_batch(
    transaction: ModelTransaction, batch: TrainingBatch, moves_are_corrections: bool = True
) -> TrainingResult:
    """Train on `batch`. Each message is counted once in its scope, however often it is trained."""
    incoming = batch.samples
    existing = index_by_key(transaction.training_set.find_samples(incoming, with_text=False))
    evicted = index_by_key(find_evicted(transaction, incoming.keys() - existing.keys()))
    by_effect: dict[Effect, list[TrainingSample]] = defaultdict(list)
    for key, sample in incoming.items():
        by_effect[batch.determine_effect(sample, existing.get(key) or evicted.get(key))].append(sample)

    def convert_move(sample: TrainingSample) -> TrainingSample:
        # A sample without a training time may be an unrecorded correction, which its mailbox would revert.
        is_undated = sample.key in existing and not existing[sample.key].trained_at
        is_correction = moves_are_corrections and not (is_undated or sample.is_public)
        return batch.convert_to_correction(sample) if is_correction else sample

    moved, moved_back = list(map(convert_move, by_effect[Effect.MOVED])), by_effect[Effect.MOVED_BACK]
    moved += moved_back if len(moved_back) > MAX_INDIVIDUAL_MOVES else map(convert_move, moved_back)
    repeated = by_effect[Effect.REPEATED]
    readmitted = [sample for sample in repeated if sample.key in evicted and len(incoming) == 1]
    trained = by_effect[Effect.NEW] + moved

    if batch.sent:
        allowlist.record_sent(transaction, batch.sent, batch.user)
    accepted = trained + by_effect[Effect.CONFIRMED] + readmitted
    readmitted_keys = [sample.key for sample in accepted if sample.key in evicted]
    remove_tombstones(transaction, find_tombstones(transaction, readmitted_keys))
    replaced = transaction.training_set.find_samples(
        sample.key for sample in accepted if sample.key in existing
    )
    added = _restore_texts(accepted, replaced)
    # So many moves at once may be a mistaken command, which must not end any sender's protection.
    bulk_keys = {sample.key for sample in moved if not incoming[sample.key].is_correction}
    bulk_keys = bulk_keys if len(bulk_keys) > MAX_INDIVIDUAL_MOVES else set()
    allowlist.apply_corrections(
        transaction,
        [sample for sample in replaced if sample.key not in bulk_keys],
        [sample for sample in added if sample.key not in bulk_keys],
    )
    evicted_count = replace_samples(transaction, replaced, added)
    _enforce_repeated(transaction, [sample.key for sample in repeated])
    spam_count = sum(sample.label for sample in trained)
    return TrainingResult(
        ham=len(trained) - spam_count,
        spam=spam_count,
        moved=len(moved),
        known=batch.repeat_count + len(incoming) - len(trained),
        contradicted=len(batch.contradicted_keys),
        left=evicted_count,
        refused=tuple(batch.rejections),
        confirmed=len(by_effect[Effect.CONFIRMED]),
        overruled=len(by_effect[Effect.OVERRULED]),
        doubts=transaction.metadata.suspect_label_count,
    )


def relabel_samples(
    transaction: ModelTransaction,
    message_ids: Sequence[str],
    label: int,
    selection: Selection,
    user: str = "",
) -> TrainingResult:
    """Set `label` and `selection` on the samples of `message_ids` that `user`, or the site, has trained."""
    keys = [
        SampleKey(message_id, scope) for message_id in message_ids for scope in list_scopes(transaction, user)
    ]
    existing, now = transaction.training_set.find_samples(keys), int(time.time())
    replaced = [
        sample
        for sample in existing
        if (sample.label, sample.selection, sample.mailbox_hash) != (label, selection, 0)
    ]
    relabeled = index_by_key(
        sample.clear_fit()._replace(
            # The public corpus has no corrections.
            key=SampleKey(sample.message_id) if sample.is_public and selection else sample.key,
            label=label,
            selection=selection,
            trained_at=now,
            mailbox_hash=0,
        )
        for sample in replaced
    )
    replaced += [sample for sample in existing if sample.key in relabeled and sample not in replaced]
    added = list(relabeled.values())
    allowlist.apply_corrections(transaction, replaced, added)
    evicted_count = replace_samples(transaction, replaced, added)
    _enforce_repeated(transaction, keys)
    moved_count = sum(sample.label != label for sample in existing)
    return TrainingResult(
        ham=moved_count * (label == HAM),
        spam=moved_count * (label == SPAM),
        moved=moved_count,
        known=len(existing) - moved_count,
        left=evicted_count,
        confirmed=(len(replaced) - moved_count) * (selection != Selection.PRESUMED),
        doubts=transaction.metadata.suspect_label_count,
    )


def forget_samples(transaction: ModelTransaction, message_ids: Iterable[str], user: str = "") -> set[str]:
    """Forget what `user` trained of `message_ids`, or with no user what anyone did. Return the ids found."""
    message_ids = set(message_ids)
    keys = [
        SampleKey(message_id, scope) for message_id in message_ids for scope in list_scopes(transaction, user)
    ]
    metadata = transaction.metadata
    if not user and (any(metadata.user_scopes.sample_counts) or not metadata.settings.is_weighted):
        all_samples = transaction.training_set.get_samples(with_text=False)
        keys += [sample.key for sample in all_samples if sample.message_id in message_ids]
    samples, evicted = transaction.training_set.find_samples(keys), find_evicted(transaction, keys)
    remove_tombstones(transaction, find_tombstones(transaction, keys))
    if samples:
        allowlist.apply_corrections(transaction, samples, [])
        replace_samples(transaction, samples, [])
    return {sample.message_id for sample in samples + evicted}


def list_scopes(transaction: ModelTransaction, user: str) -> set[str]:
    """Return the scopes whose samples `user`, or the site, can name by id."""
    return {user} if user else {PUBLIC_SCOPE, SITE_SCOPE, transaction.metadata.settings.site_user}


def _enforce_repeated(transaction: ModelTransaction, keys: Sequence[SampleKey]) -> None:
    """Make each correction among `keys` hold again, since the user has repeated it."""
    settings = transaction.metadata.settings
    if settings.is_weighted:
        for scope, samples in settings.group_samples(transaction.training_set.find_samples(keys)).items():
            enforce_corrections(transaction, scope, samples)


def _restore_texts(
    samples: Iterable[TrainingSample], replaced: Iterable[TrainingSample]
) -> list[TrainingSample]:
    """Return `samples`. One whose text a large batch dropped gets that of its counterpart in `replaced`."""
    previous = index_by_key(replaced)
    return [
        sample._replace(sender=old.sender, subject=old.subject, normalized_text=old.normalized_text)
        if not sample.normalized_text and (old := previous.get(sample.key))
        else sample
        for sample in samples
    ]
