"""The influence of training samples on a verdict.

A clue's ratio is (spam count + alpha) / (ham count + alpha), times a constant. The samples of one class
therefore contribute ln(1 + count / alpha), which is divided among them in proportion to their counts.
"""

from typing import Any, NamedTuple

import numpy as np

from spamfilter.bayes.formulas import SPAM, Floats
from spamfilter.explanation.attribution import TokenAttribution
from spamfilter.inspection.document_frequency import search_samples
from spamfilter.mail.raw import LABELS, Label
from spamfilter.model.samples import TrainingSample
from spamfilter.model.view import UserView
from spamfilter.tokens.matrix import build_matrix, find_keys


class Precedent(NamedTuple):
    """A sample and its part of the odds. The fields are the documented JSON keys."""

    id: str
    label: Label
    log_factor: float
    sender: str
    subject: str
    correction: bool
    trust: float
    user: str  # the user who trained it, if any

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


def find_precedents(view: UserView, attribution: TokenAttribution, max_count: int) -> list[Precedent]:
    """Return the `max_count` most influential samples that are visible in `view`, strongest first."""
    counts, feature_set = attribution.counts, attribution.feature_set
    class_contributions = attribution.score.powers[:, None] * np.log1p(counts / attribution.classifier.alpha)
    unit_contributions = class_contributions / np.maximum(counts, 1)
    samples = [sample for sample in view.get_samples() if sample.weight or sample.user_weight]

    influences = []
    for matches in search_samples(samples, attribution.keys, feature_set):
        multiplicities = matches.term_frequencies if feature_set.counts_repeats else 1
        contributions = unit_contributions[matches.columns, matches.labels] * multiplicities
        totals = np.bincount(matches.rows, contributions, len(matches.samples)).tolist()
        for sample, total in zip(matches.samples, totals, strict=True):
            shared_total = (
                _sum_masked(sample, attribution, unit_contributions) if sample.token_mask else total
            )
            own_weight = sample.user_weight if view.user else 0
            influences.append((sample.weight * shared_total + own_weight * total, sample))
    influences.sort(key=lambda influence: -influence[0])
    return [_build_precedent(sample, magnitude) for magnitude, sample in influences[:max_count] if magnitude]


def _sum_masked(sample: TrainingSample, attribution: TokenAttribution, unit_contributions: Floats) -> float:
    """Sum `unit_contributions` over the tokens of `sample` that its `token_mask` shares with the site."""
    keys, _ = build_matrix([sample.normalized_text], attribution.feature_set)
    mask = np.unpackbits(np.frombuffer(sample.token_mask, np.uint8), count=len(keys)).view(bool)
    _, columns = find_keys(attribution.keys, keys[mask])
    return float(unit_contributions[columns, sample.label].sum())


def _build_precedent(sample: TrainingSample, magnitude: float) -> Precedent:
    return Precedent(
        id=sample.message_id,
        label=LABELS[sample.label],
        log_factor=magnitude if sample.label == SPAM else -magnitude,
        sender=sample.sender,
        subject=sample.subject,
        correction=sample.is_correction,
        trust=sample.label_confidence,
        user=sample.user,
    )
