"""The naive Bayes classifier: adding sparse rows to its counts, and scoring rows against them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from spamfilter.bayes import formulas
from spamfilter.bayes.formulas import Floats
from spamfilter.bayes.parameters import DEFAULT_PARAMETERS, WeightingParameters
from spamfilter.parallel import batch_by_size
from spamfilter.tokens.matrix import DocumentTermMatrix, SparseRow, mark_run_starts
from spamfilter.tokens.tokenizer import Indexes

# A row for each token: ham, spam. They are integers, but for a view that discounts the public corpus.
type Counts = NDArray[Any]
CountPair = Annotated[  # ham, spam; the constraints are checked when a stored model is read
    list[Annotated[int, msgspec.Meta(ge=0, le=2**62)]], msgspec.Meta(min_length=2, max_length=2)
]
type WeightedRow = tuple[SparseRow, int, int]  # a row, its label and its weight

BATCH_TOKENS = 2**16  # keeps the arrays of one batch in the CPU cache


class Totals(msgspec.Struct):
    """Sums over a whole model. Each list is ham, then spam. `name` is the key in stored models."""

    message_counts: CountPair = msgspec.field(default_factory=lambda: [0, 0], name="messages")
    token_counts: CountPair = msgspec.field(default_factory=lambda: [0, 0], name="counts")
    vocabulary_size: int = msgspec.field(default=0, name="vocabulary")


class Score(NamedTuple):
    log_odds: float
    known_token_count: int
    log_ratios: Floats  # of each token of the row; 0 for an unknown token
    powers: Floats


@dataclass
class NaiveBayes:
    """The totals of a whole model, and its counts for the columns of the rows in use."""

    totals: Totals
    counts: Counts
    alpha: float  # in the units of `counts`
    compute_powers: Callable[[DocumentTermMatrix, Floats, Counts], Floats]  # see `Method.compute_powers`
    prior: float | None = None  # a probability of spam that overrides the learned prior
    parameters: WeightingParameters = DEFAULT_PARAMETERS

    @property
    def prior_odds(self) -> float:
        if self.prior is not None:
            return self.prior / (1 - self.prior)
        return formulas.compute_prior_odds(self.totals.message_counts)

    def compute_log_ratios(self, counts: Counts) -> tuple[Floats, NDArray[np.bool_]]:
        """Return ln ratio(t) for each row of `counts`, 0 for an unknown token, and a mask of known tokens."""
        vocabulary_size = max(self.totals.vocabulary_size, 1)
        ratios = formulas.compute_ratio(counts, self.totals.token_counts, vocabulary_size, self.alpha)
        known_mask = is_known(counts)
        return np.log(ratios) * known_mask, known_mask

    def compute_score(self, row: SparseRow) -> Score:
        [score] = self.compute_scores([row])
        return score

    def compute_scores(self, rows: Iterable[SparseRow]) -> Iterator[Score]:
        for matrix in _build_matrices(rows):
            log_odds, known_counts, log_ratios, powers = self._score_matrix(matrix)
            spans = map(slice, matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist(), strict=True)
            for row_log_odds, known_count, span in zip(
                log_odds.tolist(), known_counts.tolist(), spans, strict=True
            ):
                yield Score(row_log_odds, known_count, log_ratios[span], powers[span])

    def compute_log_odds(self, rows: Iterable[SparseRow]) -> Floats:
        return np.concatenate(
            [np.empty(0), *(self._score_matrix(matrix)[0] for matrix in _build_matrices(rows))]
        )

    def _score_matrix(self, matrix: DocumentTermMatrix) -> tuple[Floats, Counts, Floats, Floats]:
        """Return the fields of `Score`: the first two for each row, and the others for each element."""
        log_ratios, known_mask = self.compute_log_ratios(self.counts.take(matrix.indices, axis=0))
        known_counts = matrix.sum_by_row(known_mask)
        powers = self.compute_powers(matrix, log_ratios, known_counts)
        log_odds = formulas.compute_log_odds(self.prior_odds, log_ratios, powers, matrix.sum_by_row)
        return log_odds, known_counts, log_ratios, powers

    def add_rows(self, weighted_rows: Iterable[WeightedRow], sign: int) -> None:
        """Add `weighted_rows` to the token counts, or subtract them if `sign` is -1."""
        signed_rows = ((row, label, sign * weight) for row, label, weight in weighted_rows if weight)
        for batch in batch_by_size(
            signed_rows, lambda item: len(item[0].indices), BATCH_TOKENS, BATCH_TOKENS
        ):
            rows, labels, weights = zip(*batch, strict=True)
            matrix = DocumentTermMatrix.from_rows(rows)
            if sign > 0:
                self.totals.vocabulary_size += self._count_unknown(matrix.indices)
            self._add_matrix(matrix, np.array(labels), np.array(weights))
            if sign < 0:
                self.totals.vocabulary_size -= self._count_unknown(matrix.indices)

    def _add_matrix(self, matrix: DocumentTermMatrix, labels: Counts, weights: Counts) -> None:
        increments, row_sums = matrix.repeat_by_row(weights), matrix.row_lengths
        if matrix.data is not None:
            increments, row_sums = increments * matrix.data, matrix.sum_by_row(matrix.data)
        flat_counts = self.counts.reshape(-1, copy=False)  # `add.at` is fast only in one dimension
        np.add.at(flat_counts, 2 * matrix.indices + matrix.repeat_by_row(labels), increments)
        for label, increment in zip(labels.tolist(), (weights * row_sums).tolist(), strict=True):
            self.totals.token_counts[label] += increment

    def _count_unknown(self, columns: Indexes) -> int:
        """Count the distinct `columns` whose tokens are unknown."""
        unknown_columns = columns.compress(~is_known(self.counts.take(columns, axis=0)))
        return int(np.count_nonzero(mark_run_starts(np.sort(unknown_columns))))


def _build_matrices(rows: Iterable[SparseRow]) -> Iterator[DocumentTermMatrix]:
    batches = batch_by_size(rows, lambda row: len(row.indices), BATCH_TOKENS, BATCH_TOKENS)
    return map(DocumentTermMatrix.from_rows, batches)


def create_zero_counts(token_count: int) -> Counts:
    return np.zeros((token_count, 2), np.int64)


def is_known(counts: Counts) -> NDArray[np.bool_]:
    """Return which rows of `counts` are not zero. Each row's two flags are read as one integer, for speed."""
    return np.not_equal(counts, 0, order="C").view(np.uint16).ravel() != 0
