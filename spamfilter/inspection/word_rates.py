"""Estimates of a token's rate in ham and in spam. No verdict depends on them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import betaincinv

from spamfilter.bayes.classifier import Counts
from spamfilter.bayes.formulas import HAM, SPAM, Floats, estimate_success_probability

CREDIBLE_LEVEL = 0.95


class RateEstimate(NamedTuple):
    """The probability that the next message of a class contains a token, and its credible interval."""

    probability: float
    low: float
    high: float


def estimate_rate(document_frequency: int, message_count: int) -> RateEstimate:
    quantiles = [(1 - CREDIBLE_LEVEL) / 2, (1 + CREDIBLE_LEVEL) / 2]
    low, high = betaincinv(document_frequency + 1, message_count - document_frequency + 1, quantiles)
    return RateEstimate(
        estimate_success_probability(document_frequency, message_count), float(low), float(high)
    )


def compute_discriminative_probability(frequencies: Counts, message_counts: Sequence[int]) -> Floats:
    """Compute, for each row of `frequencies`, the posterior probability that ham and spam differ in rate.

    Separate rates and a shared rate have equal prior probability, and each rate has the prior Beta(1, 1).
    For s of S spam and h of H ham, the odds are
    B(s + 1, S - s + 1) B(h + 1, H - h + 1) / B(s + h + 1, S + H - s - h + 1).

    >>> frequencies = np.array([[0, 1], [0, 20], [20, 20]])
    >>> compute_discriminative_probability(frequencies, [100, 100]).round(2).tolist()
    [0.04, 1.0, 0.12]
    """
    log_factorials = np.array([math.lgamma(value + 1) for value in range(sum(message_counts) + 2)])

    def compute_log_evidence(successes: Counts, trials: int) -> Floats:
        """Compute the log marginal likelihood of one sequence with `successes` in `trials`."""
        return log_factorials[successes] + log_factorials[trials - successes] - log_factorials[trials + 1]

    ham_evidence = compute_log_evidence(frequencies[:, HAM], message_counts[HAM])
    spam_evidence = compute_log_evidence(frequencies[:, SPAM], message_counts[SPAM])
    shared_evidence = compute_log_evidence(frequencies[:, HAM] + frequencies[:, SPAM], sum(message_counts))
    return 1 / (1 + np.exp(shared_evidence - (ham_evidence + spam_evidence)))


def compare_rates[T: (int, Counts)](
    ham_frequency: T, spam_frequency: T, ham_total: int, spam_total: int
) -> T:
    """Return a value with the sign of `spam_frequency / spam_total - ham_frequency / ham_total`."""
    return spam_frequency * ham_total - ham_frequency * spam_total
