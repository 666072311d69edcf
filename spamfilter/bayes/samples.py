"""Labeled rows, as weight fitting sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from spamfilter.bayes.classifier import NaiveBayes
from spamfilter.bayes.formulas import HAM, SPAM, Floats
from spamfilter.tokens.matrix import SparseRow


class Selection(IntEnum):
    """How a sample came to be trained. All but `PRESUMED` are corrections."""

    PRESUMED = 0  # with the rest of its mailbox, whatever its verdict
    MOVED = 1  # the user moved it, in a mailbox whose other mail is trained too
    EXPLICIT = 2  # the user named it, mostly because its verdict was wrong


@dataclass(slots=True)
class WeightedSample:
    row: SparseRow
    label: int
    message_id: str  # a hash, which determines the training order
    selection: Selection = Selection.PRESUMED
    is_near_duplicate: bool = False
    counts_toward_prior: bool = True
    weight: int = 0  # in units of 1 / WEIGHT_SCALE
    token_mask: NDArray[np.bool_] | None = None  # the tokens that `weight` is added to; None for all
    label_confidence: float = 1.0
    multiplier: float = 1.0  # of its target weight
    margin: float = 0.0  # the log odds of its label, from the model without it

    @property
    def counted_row(self) -> SparseRow:
        return self.row if self.token_mask is None else SparseRow(self.row.indices[self.token_mask], None)


type Samples = Sequence[WeightedSample]


def update_counts(classifier: NaiveBayes, samples: Samples, sign: int) -> None:
    """Add the tokens of `samples` at their current weights, or subtract them if `sign` is -1."""
    weighted_rows = [(sample.counted_row, sample.label, sample.weight) for sample in samples if sample.weight]
    classifier.add_rows(weighted_rows, sign)


def compute_margins(classifier: NaiveBayes, samples: Samples) -> Floats:
    """Return the log odds of each sample's label."""
    log_odds = classifier.compute_log_odds([sample.row for sample in samples])
    return log_odds * [1 if sample.label == SPAM else -1 for sample in samples]


def order_stratified(samples: Samples, reverse_ids: bool = False) -> Samples:
    """Interleave the classes of `samples` in proportion, each sorted by id, with near-duplicates last.

    In a run of one class or one kind of mail, all but the first few samples would have no gradient. Ids are
    hashes, so the order is pseudorandom and independent of the input order. `reverse_ids` gives another one.
    """
    if len(samples) == 1:
        return samples
    by_id = sorted(samples, key=lambda sample: sample.message_id[::-1] if reverse_ids else sample.message_id)
    quantiles = []
    for label in (HAM, SPAM):
        members = [sample for sample in by_id if sample.label == label and not sample.is_near_duplicate]
        quantiles += [(rank / len(members), sample) for rank, sample in enumerate(members, 1)]
    quantiles.sort(key=itemgetter(0))
    return [sample for _, sample in quantiles] + [sample for sample in by_id if sample.is_near_duplicate]
