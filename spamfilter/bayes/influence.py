"""A user's samples in the shared counts, where they must stay private and have a bounded influence.

A spam may add to any token. A ham adds only to those that other ham, the site or several users have. Only so
many tokens become known that the length discount does not dilute the others' evidence.
"""

import numpy as np
from numpy.typing import NDArray

from spamfilter.bayes.classifier import NaiveBayes, is_known
from spamfilter.bayes.formulas import HAM, SPAM, Floats
from spamfilter.bayes.samples import Samples, WeightedSample, compute_margins, update_counts
from spamfilter.bayes.weighting import WeightFitter


def share_samples(
    fitter: WeightFitter,
    samples: Samples,
    fixed_samples: Samples = (),
    is_common: NDArray[np.bool_] | None = None,
) -> None:
    """Set the weights and token masks of one user's `samples`, and count them.

    `samples` are counted at their current weights, which may be 0. `fixed_samples` are the user's other
    counted samples. `is_common` marks the columns of tokens that the site or several users have.
    """
    classifier, parameters = fitter.classifier, fitter.parameters
    probes = [*samples, *fixed_samples]
    update_counts(classifier, probes, -1)
    baseline = compute_margins(classifier, probes)
    for sample, margin in zip(samples, baseline.tolist(), strict=False):
        sample.token_mask = _select_tokens(classifier, sample, margin, is_common)

    update_counts(classifier, fixed_samples, +1)
    limits = np.full(len(probes), parameters.max_influence)
    if fixed_samples:  # the others' training may have taken the user's influence past the limit
        limits = np.maximum(limits, np.abs(compute_margins(classifier, probes) - baseline))
    # The limit bounds a slip already, and users who agree must be able to overrule the site.
    targets = fitter.compute_target_weights(samples, believes_corrections=True)
    for sample, target in zip(samples, targets, strict=True):
        # Averaging with an earlier weight damps the oscillation between users.
        sample.weight = round((sample.weight + target) / 2 if sample.weight else target)
    _count_within_limits(classifier, samples, probes, baseline, limits)


def _select_tokens(
    classifier: NaiveBayes, sample: WeightedSample, margin: float, is_common: NDArray[np.bool_] | None
) -> NDArray[np.bool_]:
    """Return the token mask of `sample`, which has this `margin` without its user."""
    parameters, columns = classifier.parameters, sample.row.indices
    counts = classifier.counts.take(columns, axis=0)
    known_mask = is_known(counts)
    is_shareable = (counts[:, HAM] > 0) | (sample.label == SPAM)
    if is_common is not None:
        is_shareable |= is_common.take(columns)
    token_mask, new_indexes = is_shareable & known_mask, np.flatnonzero(is_shareable & ~known_mask)
    if abs(margin) > parameters.max_dilution:
        known_count = max(int(known_mask.sum()), parameters.independent_token_count)
        growth = (abs(margin) / (abs(margin) - parameters.max_dilution)) ** 2 - 1
        new_indexes = new_indexes[: int(growth * known_count)]
    token_mask[new_indexes] = True
    return token_mask


def _count_within_limits(
    classifier: NaiveBayes, samples: Samples, probes: Samples, baseline: Floats, limits: Floats
) -> None:
    """Count `samples`, shrunk until each probe's margin is within its limit of `baseline`."""
    parameters, round_index = classifier.parameters, 0
    while any(sample.weight for sample in samples):
        update_counts(classifier, samples, +1)
        excess = np.abs(compute_margins(classifier, probes) - baseline) / limits
        if excess.max() <= 1:
            return
        update_counts(classifier, samples, -1)
        # A margin grows roughly with the square of a small weight.
        factors = np.sqrt(parameters.influence_target / np.maximum(excess, parameters.influence_target))
        factors = np.maximum(factors, parameters.min_shrink_factor)
        if round_index >= parameters.individual_shrink_count or len(samples) == 1:
            factors.fill(factors.min())
        for sample, factor in zip(samples, factors.tolist(), strict=False):
            sample.weight = int(sample.weight * factor)
        round_index += 1
