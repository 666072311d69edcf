"""Add and remove samples. Between refits, each is added or removed at its own weight."""

from collections.abc import Sequence

from spamfilter.bayes.formulas import HAM
from spamfilter.model.samples import SITE_SCOPE, SUSPECT_CONFIDENCE_THRESHOLD, TrainingSample
from spamfilter.training.eviction import compute_quota_bytes, flag_near_duplicates, select_over_quota
from spamfilter.training.refit import REFIT_DRIFT_FRACTION, has_drifted, is_refit_due, refit_model
from spamfilter.training.scope_weights import (
    SHARED_SCOPES,
    enforce_corrections,
    fit_scope,
    refit_scope,
    share_samples,
    split_shared,
)
from spamfilter.training.tombstones import add_tombstones
from spamfilter.training.transaction import ModelTransaction


def replace_samples(
    transaction: ModelTransaction, removed: Sequence[TrainingSample], added: Sequence[TrainingSample]
) -> int:
    """Take `removed` out of the model, and put the unfitted `added` in. Return the eviction count."""
    metadata = transaction.metadata
    textless = [sample for sample in added if not sample.normalized_text]
    add_tombstones(transaction, textless)
    added = [sample for sample in added if sample.normalized_text]
    has_public_changed = any(sample.is_public for sample in (*removed, *added))
    transaction.remove_samples(removed)
    if not metadata.settings.is_weighted:
        transaction.add_samples([sample._replace(weight=1) for sample in added])
        transaction.store_public_counts(has_public_changed)
        return len(textless)

    transaction.add_samples(added)
    if metadata.user_scopes.sample_counts[HAM]:  # a user's ham may share a token only because of one removed
        added_keys = {sample.key for sample in added}
        metadata.is_refit_pending |= any(sample.key not in added_keys for sample in removed)
    # Relabeling many samples may leave the sizes of the classes as they were.
    metadata.is_refit_pending |= len(removed) > REFIT_DRIFT_FRACTION * sum(metadata.sample_counts)
    if not transaction.defer_refit and is_refit_due(metadata):
        return len(textless) + refit_model(transaction)

    removed_groups, added_groups = map(metadata.settings.group_samples, (removed, added))
    evicted_count = len(textless)
    for scope in removed_groups | added_groups:
        samples = added_groups.get(scope, [])
        if scope not in SHARED_SCOPES:
            evicted_count += _update_user(transaction, scope, samples, has_removals=scope in removed_groups)
        else:
            _add_incrementally(transaction, scope, samples)
    transaction.store_public_counts(has_public_changed)
    return evicted_count


def _add_incrementally(transaction: ModelTransaction, scope: str, samples: list[TrainingSample]) -> None:
    """Fit the new `samples` of `scope`, and revisit the corrections that they bear on."""
    with fit_scope(transaction, scope, samples) as (fitter, weighted_samples):
        fitter.add_samples(weighted_samples)
    doubted_labels = {
        sample.label
        for sample in weighted_samples
        if sample.selection and sample.label_confidence < SUSPECT_CONFIDENCE_THRESHOLD
    }
    has_presumed_weight = any(sample.weight and not sample.selection for sample in weighted_samples)
    if not (doubted_labels or has_presumed_weight):
        return
    corrections = _list_corrections(transaction, scope)
    if doubted_labels:  # earlier corrections of similar mail may confirm it, and it them
        related = [sample.key for sample in corrections if sample.label in doubted_labels]
        related_samples = transaction.training_set.find_samples(
            related[-fitter.parameters.max_related_corrections :]
        )
        with fit_scope(transaction, scope, related_samples) as (fitter, weighted_samples):
            fitter.refit_corrections(weighted_samples)
    if has_presumed_weight:
        enforce_corrections(
            transaction, scope, transaction.training_set.find_samples(sample.key for sample in corrections)
        )


def _list_corrections(transaction: ModelTransaction, scope: str) -> list[TrainingSample]:
    """Return the corrections that are fitted in `scope`, in training order and without their text."""
    if not any(transaction.get_scope_metadata(scope).correction_counts):
        return []
    candidates = transaction.training_set.get_samples(False, None if scope == SITE_SCOPE else scope)
    corrections = [sample for sample in candidates if sample.is_correction]
    return transaction.metadata.settings.group_samples(corrections).get(scope, [])


def _update_user(
    transaction: ModelTransaction, user: str, added: list[TrainingSample], has_removals: bool
) -> int:
    """Fit the samples `added` by `user`, or all of theirs if that is due. Return how many were evicted."""
    statistics = transaction.get_scope_counts(user).metadata
    quota_bytes = compute_quota_bytes(transaction.metadata.settings)
    if has_drifted(statistics) or statistics.size_bytes > quota_bytes:
        evicted = select_over_quota(_refit_user(transaction, user), transaction.metadata.settings)
        if evicted:
            transaction.remove_samples(evicted)
            add_tombstones(transaction, evicted)
            _refit_user(transaction, user)
        return len(evicted)
    shared = transaction.training_set.get_samples(scope=user, only_weighted=True)
    # A removed sample may have offset the influence of the others, or have made their tokens known.
    fitted = (
        share_samples(transaction, added + shared)
        if has_removals
        else share_samples(transaction, added, shared)
    )
    _add_incrementally(transaction, user, fitted[: len(added)])
    return 0


def _refit_user(transaction: ModelTransaction, user: str) -> list[TrainingSample]:
    """Refit all samples of `user`, in the shared counts and in their own, and return them."""
    previous = transaction.training_set.get_samples(scope=user)
    transaction.prepare_samples(previous)
    samples = flag_near_duplicates([sample.clear_fit() for sample in previous], transaction.signature_cache)
    transaction.replace_samples(previous, samples)
    shared, rest = split_shared(transaction, samples)
    samples = share_samples(transaction, shared) + rest
    refit_scope(transaction, user, samples)
    return samples
