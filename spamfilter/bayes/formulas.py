"""Multinomial naive Bayes. Every score in the project is computed by these functions.

    P(t | c)    = (count[c, t] + alpha) / (total[c] + alpha * vocabulary)      alpha = 1: Laplace
    ratio(t)    = P(t | spam) / P(t | ham)
    prior odds  = (spam messages + 1) / (ham messages + 1)                     the rule of succession
    odds        = prior odds * product over the message's known tokens of ratio(t) ** power(t)

A token is known if it has a count. Unknown tokens change nothing, not even the powers: smoothing them would
favor the class with fewer tokens, and counting them would let random words dilute a spam.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

HAM, SPAM = 0, 1


def compute_likelihood(counts: NDArray[Any], total: int, vocabulary_size: int, alpha: float) -> Floats:
    """Compute P(t | c) from the `counts` of tokens t in class c."""
    return (counts + alpha) / (total + alpha * vocabulary_size)


def compute_ratio(counts: NDArray[Any], totals: Sequence[int], vocabulary_size: int, alpha: float) -> Floats:
    """Compute ratio(t) from `counts`, which has a row for each token and a column for each class."""
    spam_likelihood = compute_likelihood(counts[:, SPAM], totals[SPAM], vocabulary_size, alpha)
    ham_likelihood = compute_likelihood(counts[:, HAM], totals[HAM], vocabulary_size, alpha)
    return spam_likelihood / ham_likelihood


def compute_prior_odds(message_counts: Sequence[int]) -> float:
    """Compute the prior odds of spam from the `message_counts` of the two classes."""
    return (message_counts[SPAM] + 1) / (message_counts[HAM] + 1)


def compute_log_odds(
    prior_odds: float, log_ratios: Floats, powers: Floats, sum_by_message: Callable[[Floats], Floats]
) -> Floats:
    """Compute ln(odds) for each message of a batch. `log_ratios` is 0 for unknown tokens."""
    return math.log(prior_odds) + sum_by_message(powers * log_ratios)


def compute_power(log_ratios: Floats, length_discounts: Floats) -> Floats:
    """Compute power(t) of the weighted method. In the textbook method, it is how often t occurs."""
    strength = np.abs(log_ratios)
    reliability = strength / (strength + 1)  # a ratio near 1 is mostly noise
    return reliability * length_discounts


def compute_length_discount(known_token_counts: NDArray[Any], independent_token_count: int) -> Floats:
    """Compute each message's discount. Tokens are correlated: 400 are twice the evidence of 100."""
    return np.sqrt(independent_token_count / np.maximum(known_token_counts, independent_token_count))


def compute_probability(log_odds: float) -> float:
    """Convert `log_odds` to a probability, without overflow.

    >>> round(compute_probability(math.log(0.6)), 3)
    0.375
    """
    return 0.5 + 0.5 * math.tanh(log_odds / 2) if log_odds > -20 else math.exp(log_odds)


def compute_public_credibility(own_message_count: int, pseudocount: int) -> float:
    """Compute the factor on the public corpus's counts, in a model of `own_message_count` other samples."""
    return math.sqrt(pseudocount / (pseudocount + own_message_count))


def estimate_success_probability(success_count: int, trial_count: int) -> float:
    """Estimate the probability that the next trial succeeds, by Laplace's rule of succession.

    >>> estimate_success_probability(8, 8)
    0.9
    """
    return (success_count + 1) / (trial_count + 2)
