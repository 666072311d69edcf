"""Which samples a full training set keeps: those that the classifier needs most, and some of every kind."""

import math
from collections.abc import Sequence
from itertools import accumulate

from spamfilter.bayes.formulas import HAM, SPAM
from spamfilter.model.flags import hash_text
from spamfilter.model.metadata import ModelMetadata, Settings
from spamfilter.model.samples import PUBLIC_SCOPE, SITE_SCOPE, SampleKey, TrainingSample
from spamfilter.tokens import minhash

FILL_FRACTION = 0.9  # of the limit, after an eviction
MIN_CLASS_FRACTION = 0.1  # the rarer class keeps about this much, so that no flood displaces it
USER_QUOTA_FRACTION = 0.25
MAX_USER_QUOTA_BYTES = 20_000_000  # keeps a user's refit quick
BASE_PRIORITY = 5  # in fixed-point units of weight; gives each sample without a weight a chance
SPAM_HALF_LIFE_SECONDS = 365 * 86400
MIN_AGE_FACTOR = 0.05


def compute_quota_bytes(settings: Settings) -> int:
    return min(int(USER_QUOTA_FRACTION * settings.max_training_set_bytes), MAX_USER_QUOTA_BYTES)


def select_over_quota(samples: Sequence[TrainingSample], settings: Settings) -> list[TrainingSample]:
    """Return which of one user's `samples` to evict."""
    return _select_excess(_rank_scope(samples, [0, 0]), compute_quota_bytes(settings))


def select_evictions(samples: Sequence[TrainingSample], metadata: ModelMetadata) -> list[TrainingSample]:
    """Return which of all `samples` to evict: each user's excess, then that of the scopes that fill most."""
    settings, evicted = metadata.settings, []
    groups = settings.group_samples(samples)
    users = groups.keys() - {PUBLIC_SCOPE, SITE_SCOPE}
    if metadata.training_set_bytes <= settings.max_training_set_bytes:
        return [sample for user in sorted(users) for sample in select_over_quota(groups[user], settings)]
    fill_levels: list[tuple[bool, float, TrainingSample]] = []
    for scope, members in groups.items():
        ranked = _rank_scope(members, metadata.evicted_counts if scope == SITE_SCOPE else [0, 0])
        if scope in users:
            over_quota = _select_excess(ranked, compute_quota_bytes(settings))
            evicted += over_quota
            ranked = ranked[: len(ranked) - len(over_quota)]
        share = max(len(users), 1 / USER_QUOTA_FRACTION) if scope == SITE_SCOPE else 1
        sizes = accumulate(sample.size_bytes / share for sample in ranked)
        fill_levels += [
            (sample.is_near_duplicate, size, sample) for size, sample in zip(sizes, ranked, strict=True)
        ]
    fill_levels.sort(key=lambda item: item[:2])
    return evicted + _select_excess([sample for *_, sample in fill_levels], settings.max_training_set_bytes)


def sort_by_priority(samples: Sequence[TrainingSample]) -> list[TrainingSample]:
    """Sort `samples` of one class, with corrections first and near-duplicates last.

    The priority is the weight, over a pseudorandom number: by weight alone, the hard cases would displace
    the typical ones. A suspect label lowers it, and so does the age of a spam.
    """
    newest_date = max((sample.date for sample in samples), default=0)

    def compute_rank(sample: TrainingSample) -> tuple[bool, bool, float]:
        priority = (BASE_PRIORITY + sample.weight + sample.user_weight) * sample.label_confidence
        if sample.label == SPAM and sample.date:
            priority *= max(0.5 ** ((newest_date - sample.date) / SPAM_HALF_LIFE_SECONDS), MIN_AGE_FACTOR)
        priority /= math.sqrt(1 + hash_text(sample.message_id))
        return sample.is_near_duplicate, not sample.is_correction, -priority

    return sorted(samples, key=compute_rank)


def _rank_scope(samples: Sequence[TrainingSample], evicted_counts: Sequence[int]) -> list[TrainingSample]:
    """Sort `samples` by priority, with the classes in proportion to all their mail, to keep the prior."""
    trained_counts = list(evicted_counts)
    for sample in samples:
        trained_counts[sample.label] += not sample.is_near_duplicate
    quantiles: dict[SampleKey, float] = {}
    for label in (HAM, SPAM):
        class_size = max(trained_counts[label], MIN_CLASS_FRACTION * sum(trained_counts), 1)
        members = sort_by_priority([sample for sample in samples if sample.label == label])
        quantiles.update((sample.key, rank / class_size) for rank, sample in enumerate(members))
    return sorted(samples, key=lambda sample: (sample.is_near_duplicate, quantiles[sample.key], sample.label))


def _select_excess(ranked: list[TrainingSample], max_bytes: int) -> list[TrainingSample]:
    if sum(sample.size_bytes for sample in ranked) <= max_bytes:
        return []
    return ranked[count_fitting(ranked, FILL_FRACTION * max_bytes) :]


def count_fitting(samples: Sequence[TrainingSample], max_bytes: float) -> int:
    """Return the length of the longest prefix of `samples` within `max_bytes`."""
    for index, sample in enumerate(samples):
        max_bytes -= sample.size_bytes
        if max_bytes < 0:
            return index
    return len(samples)


def flag_near_duplicates(
    samples: Sequence[TrainingSample], signature_cache: minhash.SignatureCache
) -> list[TrainingSample]:
    """Return `samples` with `is_near_duplicate` recomputed. It depends on their keys, not their order."""
    flagged: set[SampleKey] = set()
    for label in (HAM, SPAM):
        members = [sample for sample in samples if sample.label == label]
        if len(members) > minhash.MAX_SIMILAR_MESSAGES:
            members.sort(key=lambda sample: (not sample.is_correction, sample.key))
            signatures = signature_cache.get_signatures([sample.normalized_text for sample in members])
            flagged.update(
                members[index].key for index in minhash.find_near_duplicates(signatures).nonzero()[0]
            )
    return [
        sample
        if sample.is_near_duplicate == (sample.key in flagged)
        else sample._replace(is_near_duplicate=not sample.is_near_duplicate)
        for sample in samples
    ]
