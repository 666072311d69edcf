"""Refit all weights from the samples and the settings alone: the public corpus, the site, then the users."""

from collections.abc import Mapping, Sequence

import numpy as np

from spamfilter.bayes.classifier import is_known
from spamfilter.bayes.formulas import compute_public_credibility
from spamfilter.model.metadata import ModelMetadata, ScopeMetadata
from spamfilter.model.samples import PUBLIC_SCOPE, SITE_SCOPE, TrainingSample
from spamfilter.training.eviction import flag_near_duplicates, select_evictions
from spamfilter.training.scope_weights import enforce_corrections, refit_scope, share_samples, split_shared
from spamfilter.training.tombstones import add_tombstones
from spamfilter.training.transaction import ModelTransaction

REFIT_DRIFT_FRACTION = 0.1
MIN_COMMON_USER_COUNT = 3  # with two, a user could confirm a guess at another's ham by training it
SHARING_PASS_COUNT = 2  # in the second, each user is fitted against all the others


def is_refit_due(metadata: ModelMetadata) -> bool:
    """Return whether the training set is too large, or has changed much since the last refit."""
    if not metadata.settings.is_weighted or metadata.is_read_only:
        return False
    is_full = metadata.training_set_bytes > metadata.settings.max_training_set_bytes
    has_site_drifted = has_drifted(metadata.public_scope) or has_drifted(metadata.site_scope)
    have_users_drifted = has_drifted(metadata.user_scopes, metadata.site_scope.counts_at_refit)
    return metadata.is_refit_pending or is_full or has_site_drifted or have_users_drifted


def has_drifted(scope: ScopeMetadata, base_counts: Sequence[int] = (0, 0)) -> bool:
    """Return whether a class of `scope` has changed by a tenth of its refitted size plus `base_counts`."""
    sizes = zip(scope.message_counts, scope.counts_at_refit, base_counts, strict=True)
    return any(
        abs(count - refitted) > REFIT_DRIFT_FRACTION * (refitted + base) for count, refitted, base in sizes
    )


def refit_model(transaction: ModelTransaction) -> int:
    """Refit, and evict the samples that do not fit. Return how many those were."""
    fit_all_scopes(transaction)
    evicted = select_evictions(transaction.training_set.get_samples(), transaction.metadata)
    if evicted:
        transaction.remove_samples(evicted)
        add_tombstones(transaction, evicted)
        fit_all_scopes(transaction)
    return len(evicted)


def fit_all_scopes(transaction: ModelTransaction) -> None:
    metadata, samples = transaction.metadata, transaction.training_set.get_samples()
    transaction.clear_counts()
    transaction.prepare_samples(samples)
    groups = {
        scope: flag_near_duplicates([sample.clear_fit() for sample in members], transaction.signature_cache)
        for scope, members in metadata.settings.group_samples(samples).items()
    }
    public, site = groups.pop(PUBLIC_SCOPE, []), groups.pop(SITE_SCOPE, [])

    transaction.add_samples(public)
    refit_scope(transaction, PUBLIC_SCOPE, public)
    if site:
        site_count = sum(not sample.is_near_duplicate for sample in site)
        credibility = compute_public_credibility(site_count, transaction.method.parameters.public_pseudocount)
        metadata.site_scope.public_credibility = credibility
        scaled = [sample._replace(weight=round(credibility * sample.weight)) for sample in public]
        transaction.replace_samples(public, scaled)
        transaction.add_samples(site)
        refit_scope(transaction, SITE_SCOPE, site)

    transaction.add_samples([sample for members in groups.values() for sample in members])
    transaction.store_public_counts()
    if groups:
        _share_users(transaction, groups)
        enforce_corrections(transaction, SITE_SCOPE, site)
    for user, members in groups.items():
        refit_scope(transaction, user, members)
    metadata.user_scopes.counts_at_refit = list(metadata.user_scopes.message_counts)
    metadata.is_refit_pending = False


def _share_users(transaction: ModelTransaction, samples_by_user: Mapping[str, list[TrainingSample]]) -> None:
    """Fit each user's newest samples into the shared counts, and update `samples_by_user` in place."""
    splits = [split_shared(transaction, samples) for samples in samples_by_user.values()]
    user_counts = np.zeros(len(transaction.count_table.keys), np.int32)
    for shared, _ in splits:
        # An index that occurs several times is incremented once.
        user_counts[np.concatenate([row.indices for row in transaction.prepare_samples(shared)])] += 1
    is_common = is_known(transaction.count_table.counts) | (user_counts >= MIN_COMMON_USER_COUNT)
    for _ in range(SHARING_PASS_COUNT):
        for shared, _ in splits:
            shared[:] = share_samples(transaction, shared, is_common=is_common)
    for samples, (shared, rest) in zip(samples_by_user.values(), splits, strict=True):
        samples[:] = shared + rest
