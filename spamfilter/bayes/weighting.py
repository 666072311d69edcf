"""Sample weights of the weighted method: the loss gradient times the confidence in the label.

This is the discriminative frequency estimate (Su, Zhang, Ling and Matwin, ICML 2008) with a margin.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spamfilter.bayes.classifier import NaiveBayes
from spamfilter.bayes.formulas import HAM, SPAM, compute_probability
from spamfilter.bayes.label_noise import compute_label_confidence, estimate_noise_rates
from spamfilter.bayes.parameters import MAX_WEIGHT, WEIGHT_SCALE, WeightingParameters
from spamfilter.bayes.samples import (
    Samples,
    Selection,
    WeightedSample,
    compute_margins,
    order_stratified,
    update_counts,
)


@dataclass
class WeightFitter:
    """Sets the weights of samples, and adds their tokens to `classifier`.

    `message_counts` and the classifier's prior already include the samples to be fitted.
    """

    classifier: NaiveBayes
    message_counts: list[int]  # of the samples that the classifier has learned from, per class
    noise_rates: Sequence[float]
    selection_bias: float = 1.0  # see `compute_selection_bias`
    multiplier: float = 1.0  # of every weight

    @property
    def parameters(self) -> WeightingParameters:
        return self.classifier.parameters

    def fit_samples(self, samples: Samples) -> None:
        """Fit `samples` in two passes: each against those before it, and then against all the others.

        The first pass believes every correction, so that similar ones confirm each other in the second.
        """
        self.noise_rates = [self.parameters.initial_noise_rate] * 2
        self._run_first_pass(samples, self.parameters.first_pass_scale, believes_corrections=True)
        self.noise_rates = estimate_noise_rates(samples, self.parameters)
        self._run_second_pass(samples)
        self.noise_rates = estimate_noise_rates(samples, self.parameters)

    def refit_corrections(self, corrections: Samples) -> None:
        """Fit counted `corrections` again in two passes. Other weights stay."""
        update_counts(self.classifier, corrections, -1)
        self._run_first_pass(corrections, 1.0, believes_corrections=True)
        self._run_second_pass(corrections)

    def add_samples(self, samples: Samples) -> None:
        """Add `samples` in one pass. Other weights stay."""
        self._run_first_pass(samples, 1.0, believes_corrections=False)
        self.enforce_corrections(samples)

    def enforce_corrections(self, samples: Samples) -> None:
        """Raise the weight of each correction among `samples` until it holds. Later ones prevail."""
        corrections = [sample for sample in samples if sample.selection != Selection.PRESUMED]
        for _ in range(self.parameters.enforcement_round_count if corrections else 0):
            margins = compute_margins(self.classifier, corrections).tolist()
            pairs = zip(corrections, margins, strict=True)
            violations = [sample for sample, margin in pairs if margin <= self._get_min_margin(sample)]
            for sample in violations:
                self._boost_weight(sample)
            if not violations or len(corrections) == 1:
                return

    def compute_target_weights(self, batch: Samples, believes_corrections: bool = False) -> list[float]:
        """Return weights for `batch`, whose tokens must not be counted. Set its margins and confidences."""
        parameters = self.parameters
        is_too_small = min(self.message_counts) < parameters.min_messages_for_confidence
        for sample, margin in zip(batch, compute_margins(self.classifier, batch).tolist(), strict=True):
            sample.margin = margin
            # To doubt an explicit correction to ham would risk losing more mail like it.
            is_rescue = sample.selection == Selection.EXPLICIT and sample.label == HAM
            is_believed = is_rescue or (believes_corrections and sample.selection != Selection.PRESUMED)
            if is_believed or is_too_small or parameters.has_uniform_weights:
                sample.label_confidence = 1.0
            else:
                sample.label_confidence = compute_label_confidence(margin, self.noise_rates[sample.label])
        return list(map(self._compute_target_weight, batch))

    def _run_first_pass(self, samples: Samples, scale: float, believes_corrections: bool) -> None:
        self._count_messages(samples, -1)
        for batch in self._split_batches(order_stratified(samples)):
            targets = self.compute_target_weights(batch, believes_corrections)
            for sample, target in zip(batch, targets, strict=True):
                sample.weight = round(scale * target)
            self._count_messages(batch, +1)
            update_counts(self.classifier, batch, +1)

    def _run_second_pass(self, samples: Samples) -> None:
        step = self.parameters.second_pass_step
        for batch in self._split_batches(order_stratified(samples, reverse_ids=True), len(samples)):
            update_counts(self.classifier, batch, -1)
            for sample, target in zip(batch, self.compute_target_weights(batch), strict=True):
                sample.weight = round(step * target + (1 - step) * sample.weight * sample.label_confidence)
            update_counts(self.classifier, batch, +1)
        self.enforce_corrections(samples)

    def _compute_target_weight(self, sample: WeightedSample) -> float:
        parameters, message_count = self.parameters, sum(self.message_counts)
        if parameters.has_uniform_weights:
            return WEIGHT_SCALE
        gradient = compute_probability((parameters.loss_margin - sample.margin) / 2) * sample.label_confidence
        token_count = len(sample.row.indices)
        if gradient * sample.multiplier < parameters.min_loss_gradient or not token_count:
            return 0
        class_weight = (message_count + 1) / (2 * (self.message_counts[sample.label] + 1))
        model_size = (message_count + parameters.message_pseudocount) / parameters.reference_message_count
        learning_rate = parameters.learning_rate * model_size**parameters.learning_rate_exponent
        weight = learning_rate * gradient * self.multiplier * sample.multiplier
        weight *= class_weight**parameters.class_weight_exponent
        weight /= (token_count + parameters.token_pseudocount) ** parameters.length_exponent
        if sample.label == HAM and class_weight > parameters.scarce_ham_class_weight:
            weight *= class_weight / parameters.scarce_ham_class_weight
        if sample.selection == Selection.EXPLICIT:
            weight *= self.selection_bias if sample.label == HAM else 1 / self.selection_bias
        return min(weight * WEIGHT_SCALE, MAX_WEIGHT)

    def _get_min_margin(self, correction: WeightedSample) -> float:
        """Return the margin at which `correction` holds. A move may be a slip, so it gets the least."""
        return self.parameters.explicit_margin if correction.selection == Selection.EXPLICIT else 0.0

    def _boost_weight(self, sample: WeightedSample) -> None:
        parameters, previous_margin = self.parameters, -math.inf
        for _ in range(parameters.max_boost_steps):
            [margin] = compute_margins(self.classifier, [sample])
            if margin > self._get_min_margin(sample) or margin < previous_margin + parameters.min_boost_gain:
                return
            new_weight = max(int(parameters.boost_factor * sample.weight), parameters.min_boosted_weight)
            if new_weight > MAX_WEIGHT:
                return
            self.classifier.add_rows([(sample.row, sample.label, new_weight - sample.weight)], +1)
            # The first weight makes tokens known, which can lower the margin through the length discount.
            previous_margin = margin if sample.weight else -math.inf
            sample.weight = new_weight

    def _count_messages(self, samples: Samples, sign: int) -> None:
        for sample in samples:
            self.message_counts[sample.label] += sign * (not sample.is_near_duplicate)
            self.classifier.totals.message_counts[sample.label] += sign * sample.counts_toward_prior

    def _split_batches(self, samples: Samples, counted_count: int = 0) -> Iterator[Samples]:
        start = 0
        while start < len(samples):
            size = 1 + int(self.parameters.batch_fraction * max(start, counted_count))
            size = min(size, self.parameters.max_batch_size)
            yield samples[start : start + size]
            start += size


def compute_selection_bias(
    message_counts: Sequence[int], explicit_counts: Sequence[int], parameters: WeightingParameters
) -> float:
    """Estimate the factor by which ham is undersampled, given how many samples are explicit corrections.

    Users correct every missed spam, but not the ham that was nearly junked. Each correction stands for a
    stretch of mail. Unless the ham of that stretch was trained too, the boundary would drift into the ham.
    """
    stretch = parameters.ham_per_correction
    expected_ham_count = stretch * explicit_counts[SPAM]
    covered_ham_count = message_counts[HAM] + (stretch - 1) * explicit_counts[HAM]
    return min(max(expected_ham_count / (covered_ham_count + 1), 1), parameters.max_selection_bias)
