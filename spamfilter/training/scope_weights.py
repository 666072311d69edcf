"""Fit the weights of one scope's samples, on top of the scopes below it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from spamfilter.bayes import influence
from spamfilter.bayes.formulas import HAM, SPAM, compute_public_credibility
from spamfilter.bayes.samples import Samples
from spamfilter.model.metadata import MAX_SPAM_PER_HAM, ScopeMetadata
from spamfilter.model.samples import PUBLIC_SCOPE, SITE_SCOPE, TrainingSample
from spamfilter.training.transaction import Fit, ModelTransaction

SHARED_SCOPES = (PUBLIC_SCOPE, SITE_SCOPE)
CREDIBILITY_STEPS = 16  # a user's is rounded, so that the views of most users need not read the public counts


@contextmanager
def fit_scope(transaction: ModelTransaction, scope: str, samples: list[TrainingSample]) -> Iterator[Fit]:
    """Yield a fitter on the counts of `scope`, and `samples` for it. Then update `samples` in place."""
    metadata = transaction.metadata
    samples.sort(key=_get_age_key)  # of conflicting corrections the newest prevails, in any training order
    context = (
        transaction.fit_shared(samples) if scope in SHARED_SCOPES else transaction.fit_user(scope, samples)
    )
    with context as (fitter, weighted_samples):
        if scope == PUBLIC_SCOPE:
            fitter.multiplier = metadata.site_scope.public_credibility
        elif scope != SITE_SCOPE:
            own = transaction.get_scope_counts(scope).metadata
            shared_fraction = 1 - sum(own.message_counts) / max(sum(fitter.message_counts), 1)
            fitter.multiplier = 1 + (fitter.parameters.user_multiplier - 1) * shared_fraction
            _balance_presumed_spam(weighted_samples, own)
        elif any(metadata.public_scope.sample_counts):
            fitter.multiplier = fitter.parameters.site_multiplier
        yield fitter, weighted_samples


def _balance_presumed_spam(samples: Samples, own: ScopeMetadata) -> None:
    """Discount a user's presumed spam. Without ham, whatever is particular to them would mean spam."""
    balanced_spam_count = MAX_SPAM_PER_HAM * own.message_counts[HAM] + 1
    balance = min(balanced_spam_count / max(own.presumed_counts[SPAM], 1), 1)
    for sample in samples:
        if sample.label == SPAM and not sample.selection:
            sample.multiplier *= balance


def refit_scope(transaction: ModelTransaction, scope: str, samples: list[TrainingSample]) -> None:
    """Fit all `samples` of `scope`, which have no weight in its counts yet."""
    statistics = transaction.get_scope_metadata(scope)
    statistics.counts_at_refit = list(statistics.message_counts)
    if scope not in SHARED_SCOPES and any(transaction.metadata.public_scope.sample_counts):
        site = transaction.metadata.site_scope
        own_count = sum(site.counts_at_refit) + sum(statistics.message_counts)
        ratio = (
            compute_public_credibility(own_count, transaction.method.parameters.public_pseudocount)
            / site.public_credibility
        )
        statistics.public_credibility = max(round(CREDIBILITY_STEPS * ratio), 1) / CREDIBILITY_STEPS
    with fit_scope(transaction, scope, samples) as (fitter, weighted_samples):
        fitter.fit_samples(weighted_samples)
    if scope in SHARED_SCOPES:
        transaction.metadata.label_noise_rates = list(fitter.noise_rates)


def enforce_corrections(transaction: ModelTransaction, scope: str, samples: Sequence[TrainingSample]) -> None:
    """Restore each correction among `samples`, of `scope`, that no longer holds."""
    if corrections := [sample for sample in samples if sample.is_correction]:
        with fit_scope(transaction, scope, corrections) as (fitter, weighted_samples):
            fitter.enforce_corrections(weighted_samples)


def share_samples(
    transaction: ModelTransaction,
    samples: Sequence[TrainingSample],
    fixed_samples: Sequence[TrainingSample] = (),
    is_common: NDArray[np.bool_] | None = None,
) -> list[TrainingSample]:
    """Return one user's `samples`, fitted into the shared counts as `influence.share_samples` does."""
    all_samples = [*samples, *fixed_samples]
    with transaction.fit_shared(all_samples) as (fitter, weighted_samples):
        fitter.multiplier = fitter.parameters.shared_multiplier
        if samples:
            _balance_presumed_spam(weighted_samples, transaction.get_scope_counts(samples[0].scope).metadata)
        fitted, fixed = weighted_samples[: len(samples)], weighted_samples[len(samples) :]
        influence.share_samples(fitter, fitted, fixed, is_common)
    return all_samples[: len(samples)]


def split_shared(
    transaction: ModelTransaction, samples: Sequence[TrainingSample]
) -> tuple[list[TrainingSample], list[TrainingSample]]:
    """Split a user's `samples` into the newest of each class, which are shared, and the rest."""
    shared: list[TrainingSample] = []
    rest: list[TrainingSample] = []
    counts = [0, 0]
    for sample in sorted(samples, key=_get_age_key, reverse=True):
        counts[sample.label] += 1
        is_recent = counts[sample.label] <= transaction.method.parameters.max_shared_samples
        (shared if is_recent else rest).append(sample)
    return shared, rest


def _get_age_key(sample: TrainingSample) -> tuple[int, tuple[str, str]]:
    return sample.date, sample.key
