"""Measure how much of a verdict its reasons cover, and whether the verdict depends on them.

    python -m benchmarks.reasons [TABLE]...

The names select streams, each of which is one column.
"""

import math
import random
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.streams import load_stream
from benchmarks.tables import create_parser, print_table
from spamfilter import Filter, Mail
from spamfilter.explanation import Clue, Explanation, Reason

TRAINING_FRACTION = 0.7
CLUES_PER_CLASS = 6
TOP_REASON_COUNT = 3


def get_named_reasons(explanation: Explanation) -> list[Reason]:
    return [reason for reason in explanation.reasons if reason.kind != "rest"]


def compute_coverage(explanation: Explanation, rows: list[Reason] | list[Clue]) -> float:
    """Compute the magnitude of `rows` as a fraction of that plus the magnitude of the remainder."""
    log_factors = [row.log_factor for row in rows]
    remainder = explanation.verdict.log_odds - math.log(explanation.prior_odds) - sum(log_factors)
    magnitude = sum(map(abs, log_factors))
    return magnitude / (magnitude + abs(remainder))


def measure_removal(explanation: Explanation, rng: random.Random) -> tuple[float, float]:
    """Return the loss of margin without the top reasons, and without a random span of as many words."""
    attribution, log_odds = explanation.attribution, explanation.verdict.log_odds
    top_spans = [reason.word_indexes for reason in get_named_reasons(explanation)[:TOP_REASON_COUNT]]
    word_count = attribution.line_offsets[-1]
    start = rng.randrange(word_count)
    random_span = np.arange(start, start + sum(map(len, top_spans))) % word_count

    def compute_loss(spans: list[np.ndarray]) -> float:
        return math.copysign(1, log_odds) * (log_odds - attribution.remove_words(spans).score.log_odds)

    return compute_loss(top_spans), compute_loss([random_span])


def measure_stream(mails: list[Mail]) -> dict[str, str]:
    """Return the formatted metrics of `mails`, by row title."""
    training_count = int(TRAINING_FRACTION * len(mails))
    rng, by_reasons, by_clues, losses = random.Random(0), [], [], []
    with TemporaryDirectory() as directory, Filter(Path(directory) / "model") as spam_filter:
        spam_filter.learn_all(mails[:training_count])
        for explanation in map(spam_filter.explain, mails[training_count:]):
            if explanation.clue_count:
                by_reasons.append(compute_coverage(explanation, get_named_reasons(explanation)))
                by_clues.append(compute_coverage(explanation, explanation.get_top_clues(CLUES_PER_CLASS)))
                losses.append(measure_removal(explanation, rng))
    top_factor, random_factor = (math.exp(median(column)) for column in zip(*losses, strict=True))
    return {
        "messages held out": f"{len(losses):,}",
        "median coverage by the reasons": f"{median(by_reasons):.1%}",
        "the same, by the twelve strongest clues": f"{median(by_clues):.1%}",
        "the remainder outweighs the reasons in": f"{mean(value < 0.5 for value in by_reasons):.1%}",
        "it outweighs the twelve clues in": f"{mean(value < 0.5 for value in by_clues):.1%}",
        "without the top three reasons, the odds weaken by a median factor of": f"{top_factor:.3g}",
        "without a random span of as many words": f"{random_factor:.3g}",
        "the top three change the odds more in": f"{mean(top > control for top, control in losses):.1%}",
    }


def main() -> None:
    names = create_parser(__doc__, ["modern", "inbox", "lists", "spamassassin"]).parse_args().tables
    columns = [measure_stream(load_stream(name)) for name in names]
    rows = ([title, *(column[title] for column in columns)] for title in columns[0])
    print_table(["", *(f"`{name}`" for name in names)], rows)


if __name__ == "__main__":
    main()
