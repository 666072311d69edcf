"""Conversion between stored samples and the weighted samples that `bayes` fits."""

import numpy as np

from spamfilter.bayes.samples import WeightedSample
from spamfilter.model.samples import TrainingSample
from spamfilter.tokens.matrix import SparseRow

CONFIDENCE_DIGITS = 3  # rounding keeps most samples unchanged by a refit


def build_weighted_sample(sample: TrainingSample, row: SparseRow, is_own: bool = False) -> WeightedSample:
    """Convert `sample` at its weight in the shared counts or, if `is_own`, in its user's."""
    token_mask = None
    if sample.token_mask and not is_own:
        bits = np.frombuffer(sample.token_mask, np.uint8)
        token_mask = np.unpackbits(bits, count=len(row.indices)).view(bool)
    return WeightedSample(
        row,
        sample.label,
        sample.key.message_id,
        sample.selection,
        sample.is_near_duplicate,
        counts_toward_prior=not (sample.is_near_duplicate or (is_own and sample.is_correction)),
        weight=sample.user_weight if is_own else sample.weight,
        token_mask=token_mask,
        label_confidence=sample.label_confidence,
    )


def read_fit(sample: TrainingSample, fitted: WeightedSample, is_own: bool = False) -> TrainingSample:
    """Return `sample` with the results in `fitted`, or `sample` itself if they are the same."""
    confidence = 1.0 if sample.is_correction else round(fitted.label_confidence, CONFIDENCE_DIGITS)
    if is_own:
        weight, token_mask, user_weight = sample.weight, sample.token_mask, fitted.weight
    else:
        weight, token_mask, user_weight = fitted.weight, b"", sample.user_weight
        if weight and fitted.token_mask is not None and not fitted.token_mask.all():
            token_mask = np.packbits(fitted.token_mask).tobytes()
    previous = sample.label_confidence, sample.weight, sample.token_mask, sample.user_weight
    if previous == (confidence, weight, token_mask, user_weight):
        return sample
    return sample._replace(
        label_confidence=confidence, weight=weight, token_mask=token_mask, user_weight=user_weight
    )
