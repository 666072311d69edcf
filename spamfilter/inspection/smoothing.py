"""A model's counts under another alpha. With alpha 0, a count of zero gives a ratio of 0 or infinity."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from spamfilter.bayes.classifier import NaiveBayes, Score, is_known
from spamfilter.bayes.formulas import Floats
from spamfilter.errors import SettingError
from spamfilter.model.metadata import ModelMetadata
from spamfilter.tokens.matrix import SparseRow

MIN_POSITIVE_ALPHA, MAX_ALPHA = 1e-9, 1e9


def override_alpha(classifier: NaiveBayes, metadata: ModelMetadata, alpha: float | None) -> NaiveBayes:
    """Return a copy of `classifier` that smooths with `alpha`, or `classifier` itself if that is None."""
    if alpha is None:
        return classifier
    if alpha != 0 and not MIN_POSITIVE_ALPHA <= alpha <= MAX_ALPHA:
        raise SettingError(f"alpha must be 0, or a number from 1e-9 to 1e9, got {alpha}")
    compute_powers = partial(_compute_finite_powers, classifier)
    scaled_alpha = alpha * metadata.method.weight_scale
    return replace(classifier, alpha=scaled_alpha, compute_powers=compute_powers)


def _compute_finite_powers(classifier: NaiveBayes, matrix: Any, log_ratios: Floats, *others: Any) -> Floats:
    """Compute the powers of `classifier`, taking their limit where `log_ratios` is infinite."""
    return classifier.compute_powers(matrix, np.nan_to_num(log_ratios), *others)


@np.errstate(divide="ignore", invalid="ignore")
def compute_log_ratios(classifier: NaiveBayes) -> Floats:
    """Compute the log ratio of each row of the counts of `classifier`; 0 for an unknown token."""
    log_ratios, known_mask = classifier.compute_log_ratios(classifier.counts)
    return np.where(known_mask, log_ratios, 0)


@np.errstate(divide="ignore", invalid="ignore")
def compute_score(classifier: NaiveBayes, row: SparseRow) -> Score:
    """Score `row`. Its log odds are NaN if one token rules out ham and another spam."""
    score = classifier.compute_score(row)
    if classifier.alpha:
        return score
    log_ratios = np.where(is_known(classifier.counts[row.indices]), score.log_ratios, 0)  # instead of 0 / 0
    log_odds = math.log(classifier.prior_odds) + float(np.sum(log_ratios * score.powers))
    return score._replace(log_odds=log_odds, log_ratios=log_ratios)
