"""Selection of the reasons that the summary of an explanation names."""

from collections.abc import Sequence
from typing import NamedTuple

from spamfilter.explanation.attribution import clip_log_factor
from spamfilter.explanation.reasons import Reason

PRIOR_INDEX = -1  # stands for the prior odds among the indexes of reasons
MAX_SUPPORTING_COUNT, MAX_OPPOSING_COUNT = 3, 2
MIN_RUNNER_UP_FRACTION = 0.5  # of the magnitude of the strongest factor on the same side
MIN_OPPOSING_FRACTION = 0.15  # of the supporting side's total magnitude; less is called little


class Side(NamedTuple):
    """The factors that favor one class."""

    indexes: list[int]  # of those to name, strongest first
    magnitude: float  # of all of them
    named_magnitude: float


class SummarySelection(NamedTuple):
    favors_spam: bool  # whether the supporting side is spam
    supporting: Side
    opposing: Side

    @property
    def reason_indexes(self) -> list[int]:
        return [index for index in self.supporting.indexes + self.opposing.indexes if index != PRIOR_INDEX]


def select_summary(
    reasons: Sequence[Reason], log_prior_odds: float, log_odds: float, is_unsure: bool
) -> SummarySelection:
    """Select the strongest factors on the side of `log_odds`, and on the other unless they are negligible."""
    sign = 1 if log_odds > 0 else -1
    supporting = _select_side(reasons, log_prior_odds, sign, MAX_SUPPORTING_COUNT - is_unsure)
    opposing = _select_side(reasons, log_prior_odds, -sign, MAX_OPPOSING_COUNT)
    if not is_unsure and opposing.magnitude < MIN_OPPOSING_FRACTION * supporting.magnitude:
        opposing = Side([], opposing.magnitude, 0)
    return SummarySelection(sign > 0, supporting, opposing)


def _select_side(reasons: Sequence[Reason], log_prior_odds: float, sign: int, max_count: int) -> Side:
    log_factors = {index: reason.log_factor for index, reason in enumerate(reasons)}
    if reasons:
        log_factors[PRIOR_INDEX] = log_prior_odds
    magnitudes = {
        index: abs(clip_log_factor(value)) for index, value in log_factors.items() if value * sign > 0
    }
    order = sorted(magnitudes, key=magnitudes.__getitem__, reverse=True)
    min_magnitude = MIN_RUNNER_UP_FRACTION * max(magnitudes.values(), default=0)
    count = sum(magnitudes[index] >= min_magnitude for index in order[:max_count])
    # Neither the prior odds nor the rest is a part of the message that a reader can find.
    specific = [index for index in order if index != PRIOR_INDEX and reasons[index].kind != "rest"]
    indexes = order[: max(count, order.index(specific[0]) + 1 if specific else 0)]
    return Side(indexes, sum(magnitudes.values()), sum(magnitudes[index] for index in indexes))
