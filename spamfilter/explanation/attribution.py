"""The clues of one message, and the attribution of their factors to its words."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from spamfilter.bayes.classifier import is_known
from spamfilter.bayes.formulas import Floats
from spamfilter.classification import score_rows
from spamfilter.inspection.smoothing import compute_score, override_alpha
from spamfilter.model.count_table import CountTable
from spamfilter.model.storage import ModelReader, ModelSnapshot
from spamfilter.tokens.feature_set import FeatureSet
from spamfilter.tokens.fields import BODY_LINE, SUBJECT_LINE, Field, get_section
from spamfilter.tokens.matrix import count_tokens
from spamfilter.tokens.tokenizer import Indexes, tokenize

MAX_RANKED_LOG_FACTOR = 1e6  # above any finite log factor of a word


def clip_log_factor(log_factor: float) -> float:
    """Return a finite value to rank or draw `log_factor` by. It is infinite or NaN only if alpha is 0."""
    return log_factor if math.isfinite(log_factor) else math.copysign(MAX_RANKED_LOG_FACTOR, log_factor)


class Clue(NamedTuple):
    """A known token of a message. The fields are the documented JSON keys."""

    token: str
    where: str
    ham: float  # the model's counts
    spam: float
    ratio: float
    power: float
    own_ham: float = 0.0  # the part of the counts that is the user's and not shared
    own_spam: float = 0.0

    @property
    def log_factor(self) -> float:
        """The clue's contribution to the log odds."""
        return self.power * math.log(self.ratio) if self.ratio else -math.inf

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


class TokenAttribution:
    """A scored normalized text. Word indexes run through all of its lines, starting with the body."""

    def __init__(
        self,
        model: ModelReader,
        normalized_text: bytes,
        feature_set: FeatureSet,
        prior: float | None = None,
        alpha: float | None = None,
    ) -> None:
        self.normalized_text, self.feature_set = normalized_text, feature_set
        self.occurrences = tokenize([normalized_text], feature_set)
        self.keys, matrix = count_tokens(self.occurrences, feature_set)
        self._rows = matrix.split_rows()
        self.metadata, self.classifier, [self.score] = score_rows(model, self.keys, self._rows, prior)
        self.alpha = alpha  # overrides the model's
        if alpha is not None:
            self.classifier = override_alpha(self.classifier, self.metadata, alpha)
            self.score = compute_score(self.classifier, self._rows[0])
        self.counts = self.classifier.counts
        self.token_log_factors = self.score.log_ratios * self.score.powers

    @cached_property
    def occurrence_columns(self) -> Indexes:
        """The index in `keys` of each occurrence."""
        return CountTable(self.keys, self.counts).find_indexes(self.occurrences.keys)

    @cached_property
    @np.errstate(invalid="ignore")
    def word_log_factors(self) -> Floats:
        """Each word's log factor. A clue's is divided evenly among its occurrences; a pair's is halved."""
        occurrences, columns = self.occurrences, self.occurrence_columns
        contributions = (self.token_log_factors / np.bincount(columns)).take(columns)
        stem_offset = len(occurrences.word_starts)
        pair_offset = stem_offset + len(occurrences.stem_word_indexes)
        log_factors, pair_halves = contributions[:stem_offset], contributions[pair_offset:] / 2
        log_factors[occurrences.stem_word_indexes] += contributions[stem_offset:pair_offset]
        log_factors[occurrences.pair_word_indexes] += pair_halves
        log_factors[occurrences.pair_word_indexes + 1] += pair_halves
        return log_factors

    @cached_property
    def finite_word_log_factors(self) -> Floats:
        """`word_log_factors` for ranking and coloring: infinities are clipped, and NaN is 0."""
        limit = MAX_RANKED_LOG_FACTOR
        return np.nan_to_num(self.word_log_factors, posinf=limit, neginf=-limit)

    @cached_property
    def line_offsets(self) -> list[int]:
        """The index of each line's first word, followed by the word count."""
        return [0, *self.occurrences.words_per_line.cumsum().tolist()]

    def find_field_lines(self, field: bytes) -> list[int]:
        return [index for index, line_field in enumerate(self.occurrences.fields) if line_field == field]

    def sum_subject_log_factors(self) -> Floats:
        """Sum each subject word's log factors as a plain word and in the `subject` field."""
        offsets, line_indexes = self.line_offsets, [SUBJECT_LINE, *self.find_field_lines(Field.SUBJECT)]
        return np.sum(
            [self.finite_word_log_factors[offsets[index] : offsets[index + 1]] for index in line_indexes], 0
        )

    def decode_word(self, word_index: int) -> str:
        """Return the normalized form of the word at `word_index`."""
        start, end = self.occurrences.word_starts[word_index], self.occurrences.word_ends[word_index]
        return self.occurrences.text[start:end].decode(errors="replace")

    def find_segment_offsets(self, segments: Sequence[str], line_index: int) -> Indexes:
        """Return the word index at which each of `segments` starts, and the one at which the last ends.

        `segments` are consecutive slices of the original body or subject, as `line_index` selects.
        """
        normalize = self.feature_set.normalize
        lengths = [len(segment) if segment.isascii() else len(normalize(segment)) for segment in segments]
        newline_offset = 0 if line_index == BODY_LINE else self.occurrences.text.index(b"\n", 1)
        byte_offsets = np.cumsum([newline_offset + len(b"\n\t"), *lengths])
        word_offsets = self.occurrences.word_starts.searchsorted(byte_offsets)
        return np.minimum(word_offsets, self.line_offsets[line_index + 1])

    def find_tokens(self, word_indexes: list[int]) -> list[str]:
        """Return the known tokens that contain the words at `word_indexes`, strongest first."""
        occurrences = self.occurrences
        word_mask = np.zeros(len(occurrences.word_starts), bool)
        word_mask[word_indexes] = True
        stem_mask = word_mask[occurrences.stem_word_indexes]
        pair_mask = word_mask[occurrences.pair_word_indexes] | word_mask[occurrences.pair_word_indexes + 1]
        selected = np.flatnonzero(np.concatenate([word_mask, stem_mask, pair_mask]))
        columns, first_indexes = np.unique(self.occurrence_columns[selected], return_index=True)
        magnitudes = np.abs(self.token_log_factors[columns])
        order = np.argsort(-magnitudes)[: np.count_nonzero(magnitudes)]
        return occurrences.decode_tokens(selected[first_indexes[order]])

    def find_field_log_ratios(self, word_indexes: Indexes) -> dict[tuple[bytes, str], float]:
        """Return the finite log ratio of each known token at `word_indexes`, by field and word."""
        columns, first_indexes = np.unique(self.occurrence_columns[word_indexes], return_index=True)
        log_ratios = self.score.log_ratios[columns].tolist()
        indexes = word_indexes[first_indexes]
        lines = (np.searchsorted(self.line_offsets, indexes, "right") - 1).tolist()
        return {
            (self.occurrences.fields[line], self.decode_word(index)): clip_log_factor(log_ratio)
            for index, line, log_ratio in sorted(zip(indexes.tolist(), lines, log_ratios, strict=True))
            if log_ratio
        }

    def remove_words(
        self, index_arrays: Sequence[Indexes], model: ModelReader | None = None
    ) -> TokenAttribution:
        """Score a copy in which spaces replace the words in `index_arrays`, so that byte offsets stay valid.

        Pairs that form across the gaps count only if `model` is given.
        """
        occurrences = self.occurrences
        word_indexes = np.unique(np.concatenate(index_arrays))
        edges = np.zeros(len(occurrences.text), np.int8)
        edges[occurrences.word_starts[word_indexes]] += 1
        edges[occurrences.word_ends[word_indexes]] -= 1
        padded_text = np.where(edges.cumsum(), ord(" "), np.frombuffer(occurrences.text, np.uint8)).tobytes()
        normalized_text = padded_text[1 : len(self.normalized_text) + 1]
        model = model or ModelSnapshot(self.metadata, CountTable(self.keys, self.counts))
        return TokenAttribution(model, normalized_text, self.feature_set, self.classifier.prior, self.alpha)

    def compute_log_odds(self, model: ModelReader) -> float:
        """Score the same text under another `model`."""
        text, prior = self.normalized_text, self.classifier.prior
        return TokenAttribution(model, text, self.feature_set, prior, self.alpha).score.log_odds

    def build_clues(self, max_per_class: int | None, user_counts: CountTable) -> list[Clue]:
        """Return the known tokens as clues, strongest first, with at most `max_per_class` for each class."""
        occurrences, weight_scale = self.occurrences, self.metadata.method.weight_scale
        columns = self._rank_columns(max_per_class)
        first_occurrences = occurrences.find_first_occurrences(self.keys[columns])
        line_sections = [get_section(index, field) for index, field in enumerate(occurrences.fields)]
        sections = [
            line_sections[index] for index in occurrences.get_line_indexes()[first_occurrences].tolist()
        ]
        ham, spam = (self.counts[columns] / weight_scale).T
        user_ham, user_spam = (user_counts.get_counts(self.keys[columns]) / weight_scale).T
        ratios = np.exp(self.score.log_ratios[columns])
        statistics = (ham, spam, ratios, self.score.powers[columns], user_ham, user_spam)
        tokens = occurrences.decode_tokens(first_occurrences)
        return list(map(Clue, tokens, sections, *(values.tolist() for values in statistics), strict=True))

    def _rank_columns(self, max_per_class: int | None) -> Indexes:
        order = np.argsort(-np.abs(self.token_log_factors), kind="stable")
        order = order[is_known(self.counts)[order]]
        if max_per_class is None:
            return order
        favors_spam = self.token_log_factors[order] > 0
        return order[np.where(favors_spam, np.cumsum(favors_spam), np.cumsum(~favors_spam)) <= max_per_class]
