"""Wrong labels. A sample's margin is the log odds of its label, from the model without it. Bayes' rule gives

label confidence = 1 / (1 + exp(-(margin + ln((1 - noise rate) / noise rate))))
"""

import math

from spamfilter.bayes.formulas import HAM, SPAM, compute_probability
from spamfilter.bayes.parameters import WeightingParameters
from spamfilter.bayes.samples import Samples, Selection


def compute_label_confidence(margin: float, noise_rate: float) -> float:
    """Compute the probability that a label is correct.

    >>> round(compute_label_confidence(0, 0.03), 2), round(compute_label_confidence(-7, 0.03), 2)
    (0.97, 0.03)
    """
    return compute_probability(margin + math.log((1 - noise_rate) / noise_rate))


def estimate_noise_rates(samples: Samples, parameters: WeightingParameters) -> list[float]:
    """Estimate, for each label, the fraction of the other class that has it, by expectation-maximization.

    Explicit corrections are left out: they are selected for their low margins.
    """
    margins: list[list[float]] = [[], []]
    for sample in samples:
        if sample.selection != Selection.EXPLICIT and not sample.is_near_duplicate:
            margins[sample.label].append(sample.margin)
    pseudocount, min_rate = parameters.noise_pseudocount, parameters.min_noise_rate
    rates = [parameters.initial_noise_rate] * 2
    for label, other_label in ((HAM, SPAM), (SPAM, HAM)):
        low_margins = [margin for margin in margins[label] if margin < parameters.max_suspect_margin]
        for _ in range(parameters.noise_iteration_count):
            error_count = sum(1 - compute_label_confidence(margin, rates[label]) for margin in low_margins)
            rate = (error_count + pseudocount * min_rate) / (len(margins[other_label]) + pseudocount)
            rates[label] = min(max(rate, min_rate), parameters.max_noise_rate)
    return rates
