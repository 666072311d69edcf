"""Evaluation metrics. They use numpy, as scikit-learn would add 90 MB to `imap` for one table."""

import math
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from spamfilter.bayes.formulas import Floats
from spamfilter.classification import DECISIONS, Verdict
from spamfilter.mail.raw import LABELS, Label

Z_SCORE = 1.959964  # for 95% confidence
CALIBRATION_BIN_COUNT = 10
STRICT_HAM_LOSS = 0.001
MAX_LISTED_ERRORS = 5  # per class


class Outcome(NamedTuple):
    label: Label
    verdict: Verdict

    @property
    def margin(self) -> float:
        return -self.verdict.log_odds if self.label == "ham" else self.verdict.log_odds


class Proportion(NamedTuple):
    event_count: int
    total: int

    def to_dict(self) -> dict[str, float]:
        """Return the proportion with its Wilson interval, which is accurate even for few events."""
        count, total = self
        center = (count + Z_SCORE**2 / 2) / (total + Z_SCORE**2)
        radius = Z_SCORE * math.sqrt(count * (1 - count / total) + Z_SCORE**2 / 4) / (total + Z_SCORE**2)
        low, high = max(center - radius, 0) if count else 0.0, min(center + radius, 1)
        return {"count": count, "of": total, "share": count / total, "low": low, "high": high}


def split_log_odds(outcomes: Sequence[Outcome]) -> tuple[Floats, Floats]:
    """Return the sorted log odds of the ham, and of the spam, in `outcomes`."""
    ham, spam = ([verdict.log_odds for actual, verdict in outcomes if actual == label] for label in LABELS)
    return np.sort(ham), np.sort(spam)


def compute_one_minus_roca(ham: Floats, spam: Floats) -> float:
    """Compute the probability that a score in the sorted `ham` exceeds one in `spam`. Ties count half."""
    ranks = (np.searchsorted(ham, spam, "left") + np.searchsorted(ham, spam, "right")) / 2
    return float(1 - ranks.mean() / len(ham))


def compute_miss_rate(ham: Floats, spam: Floats, max_ham_loss: float) -> float:
    """Compute the fraction of `spam` missed at the lowest threshold that loses at most `max_ham_loss`."""
    return float(np.mean(spam <= ham[-1 - int(len(ham) * max_ham_loss)]))


def compute_calibration(outcomes: Sequence[Outcome]) -> list[dict[str, float]]:
    """Compute the predicted and the observed fraction of spam in each non-empty probability bin."""
    probabilities = np.array([outcome.verdict.probability for outcome in outcomes])
    is_spam = np.array([outcome.label == "spam" for outcome in outcomes])
    bin_indexes = np.minimum(probabilities * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    bins = []
    for in_bin in (bin_indexes == index for index in np.unique(bin_indexes)):
        observed = Proportion(int(is_spam[in_bin].sum()), int(in_bin.sum())).to_dict()
        bins.append(
            {
                "messages": observed["of"],
                "predicted": float(probabilities[in_bin].mean()),
                "observed": observed["share"],
                "low": observed["low"],
                "high": observed["high"],
            }
        )
    return bins


def summarize_outcomes(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Compute all metrics of `outcomes`, under the keys of `evaluate --json`."""
    ham, spam = split_log_odds(outcomes)
    confusion = Counter((label, verdict.verdict) for label, verdict in outcomes)
    bins = compute_calibration(outcomes)
    total_error = sum(row["messages"] * abs(row["predicted"] - row["observed"]) for row in bins)
    errors = sorted((outcome for outcome in outcomes if outcome.margin < 0), key=attrgetter("margin"))
    return {
        "ham": len(ham),
        "spam": len(spam),
        "ham_lost": Proportion(confusion["ham", "spam"], len(ham)).to_dict(),
        "spam_missed": Proportion(confusion["spam", "ham"], len(spam)).to_dict(),
        "spam_caught": Proportion(confusion["spam", "spam"], len(spam)).to_dict(),
        "unsure": Proportion(sum(confusion[label, "unsure"] for label in LABELS), len(outcomes)).to_dict(),
        "confusion": {
            label: {decision: confusion[label, decision] for decision in DECISIONS} for label in LABELS
        },
        "one_minus_roca_percent": 100 * compute_one_minus_roca(ham, spam),
        "spam_missed_at_strict_cutoff": compute_miss_rate(ham, spam, STRICT_HAM_LOSS),
        "calibration_error": total_error / len(outcomes),
        "calibration": bins,
        "worst": [
            {"label": label, **error.verdict.to_dict()}
            for label in LABELS
            for error in [error for error in errors if error.label == label][:MAX_LISTED_ERRORS]
        ],
    }
