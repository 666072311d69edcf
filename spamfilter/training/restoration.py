"""Undo the training of one message."""

from collections.abc import Sequence

from spamfilter.model.samples import SampleKey, TrainingSample
from spamfilter.training import allowlist
from spamfilter.training.operations import list_scopes
from spamfilter.training.sample_weights import replace_samples
from spamfilter.training.transaction import ModelTransaction


def restore_samples(
    transaction: ModelTransaction, message_id: str, samples: Sequence[TrainingSample], user: str = ""
) -> None:
    """Replace the samples of `message_id` by the earlier `samples`, unless it has been forgotten since."""
    keys = [SampleKey(message_id, scope) for scope in list_scopes(transaction, user)]
    current = transaction.training_set.find_samples(keys)
    if not current or current == list(samples):
        return
    allowlist.apply_corrections(transaction, current, samples)
    # A user's weights are fitted again, since the bound on that user's influence covers them together.
    replace_samples(transaction, current, [sample.clear_fit() for sample in samples if sample.user])
    shared_samples = [sample for sample in samples if not sample.user]
    transaction.add_samples(shared_samples)
    if any(sample.is_public for sample in shared_samples):
        transaction.store_public_counts()
