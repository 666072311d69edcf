"""Reasons: named groups of factors. Multiplication is associative, so their product is still the odds."""

import re
from collections import defaultdict
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from spamfilter.explanation.attribution import clip_log_factor
from spamfilter.explanation.excerpts import COARSE_WORD, Excerpt, Span, build_excerpt, split_display_words
from spamfilter.explanation.grouping import MAX_NAMED_GROUPS, REST_GROUP_INDEX, WordGrouping
from spamfilter.explanation.naming import describe_section, format_name_list, select_names
from spamfilter.explanation.sections import MAX_NAME_LENGTH, SECTIONS
from spamfilter.tokens.fields import BODY_LINE, SUBJECT_LINE
from spamfilter.tokens.tokenizer import Indexes

KIND_NAMES = frozendict(hidden="hidden text", rest="the rest")  # every other kind is its own name
MAX_NAMED_PASSAGES = 8
MIN_NAMED_FRACTION = 0.01  # of the candidates' total magnitude; a weaker group joins the "rest" reason
MAX_REST_KEYWORDS = 3
MIN_REST_LOG_FACTOR = 0.3  # the magnitude above which the "rest" reason lists keywords
REST_KEYWORD = re.compile(r"[^\W\d_]{4,}")


class ReasonWord(NamedTuple):
    """A word of a reason. `log_factor` includes its stem and half of each of its pairs."""

    word: str
    log_factor: float
    word_indexes: list[int]  # of its occurrences


class Reason:
    """One or more word groups and their product. Text and words are lazy, as most are never displayed."""

    def __init__(self, grouping: WordGrouping, group_indexes: list[int]) -> None:
        self._grouping, self._attribution, self._group_indexes = grouping, grouping.attribution, group_indexes
        self.group = grouping.groups[group_indexes[0]]
        self.kind = self.group.kind
        self.log_factor = sum(grouping.log_factors[index] for index in group_indexes)
        self._sign = 1 if self.log_factor > 0 else -1

    def __repr__(self) -> str:
        return f"Reason(kind={self.kind!r}, text={self.text!r}, log_factor={self.log_factor:.4g})"

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "text": self.text, "log_factor": self.log_factor}

    @property
    def name(self) -> str:
        """The display name of `kind`."""
        return KIND_NAMES.get(self.kind, self.kind)

    @property
    def label(self) -> str:
        """What carries most of the factor, in a few words."""
        if self.kind in ("passage", "subject"):
            return self.excerpt.quote_highlight().removesuffix(".")  # the summary has its own periods
        return self._carrier_names[0] if self.kind in SECTIONS and self._carrier_names else self.text

    @property
    def text(self) -> str:
        return self.excerpt.text

    @cached_property
    def excerpt(self) -> Excerpt:
        grouping, source_index = self._grouping, self.group.source_index
        match self.kind:
            case "word":
                return Excerpt(self._attribution.decode_word(source_index))
            case "passage":
                prefix = "".join(grouping.passages[:source_index])
                return self._quote_segment(grouping.passages[source_index], BODY_LINE, prefix)
            case "subject":
                return self._quote_segment(grouping.subject, SUBJECT_LINE)
            case "rest":
                return self._summarize_rest()
        return Excerpt(describe_section(self.kind, grouping.message, self._carrier_names))

    @cached_property
    def word_indexes(self) -> Indexes:
        word_groups, indexes = self._grouping.word_groups, self._group_indexes
        return np.flatnonzero(
            word_groups == indexes[0] if len(indexes) == 1 else np.isin(word_groups, indexes)
        )

    @cached_property
    def words(self) -> list[ReasonWord]:
        """The known words, strongest first. Their log factors sum to the reason's."""
        log_factors = self._attribution.word_log_factors
        indexes_by_word = defaultdict(list)
        for index in self.word_indexes[log_factors[self.word_indexes] != 0].tolist():
            indexes_by_word[self._attribution.decode_word(index)].append(index)
        words = [
            ReasonWord(word, sum(log_factors[indexes].tolist()), indexes)
            for word, indexes in indexes_by_word.items()
        ]
        return sorted(words, key=lambda word: -abs(clip_log_factor(word.log_factor)))

    def find_tokens(self, word: ReasonWord) -> list[str]:
        """Return the tokens that contribute to `word`, strongest first."""
        return self._attribution.find_tokens(word.word_indexes)

    def find_keyword(self) -> str:
        """Return the alphabetic word that contributes most in the reason's direction, or ""."""
        contributions = self._attribution.finite_word_log_factors[self.word_indexes] * self._sign
        order = np.argsort(-contributions)[: np.count_nonzero(contributions > 0)]
        words = map(self._attribution.decode_word, self.word_indexes[order])
        return next((word for word in words if word.isalpha()), "")

    def _quote_segment(self, segment: str, line_index: int, prefix: str = "") -> Excerpt:
        [words] = split_display_words(self._attribution, [segment], line_index, COARSE_WORD, prefix)
        return build_excerpt(words, self._sign)

    @cached_property
    def _carrier_names(self) -> list[str]:
        log_ratios = self._attribution.find_field_log_ratios(self.word_indexes)
        contributions = {token: abs(value) for token, value in log_ratios.items() if value * self._sign > 0}
        return select_names(self.kind, self._grouping.message, contributions)

    def _summarize_rest(self) -> Excerpt:
        """List the groups of the "rest" reason and, if it includes prose, its keywords."""
        nonempty_indexes = np.unique(self._grouping.word_groups[self.word_indexes]).tolist()
        kinds = [self._grouping.groups[index].kind for index in nonempty_indexes]
        sections = [KIND_NAMES.get(kind, kind) for kind in kinds if kind not in ("passage", "rest", "word")]
        if len(sections) == len(kinds):
            return Excerpt(format_name_list(sections, len(sections)))
        prose_name = "the other text"
        if "rest" not in kinds and (passage_count := kinds.count("passage")):
            prose_name = f"{passage_count:,} more passage{'s' * (passage_count > 1)}"
        text = format_name_list([prose_name, *sections], len(sections) + 1)
        highlights: list[Span] = []
        for word in self._find_rest_keywords():
            # A keyword adds a separator, and each highlight is displayed between two asterisks.
            if len(text) + len(word) + 4 > MAX_NAME_LENGTH - 2 * len(highlights):
                break
            text += f"{',' if highlights else ':'} {word}"
            highlights.append((len(text) - len(word), len(text)))
        return Excerpt(text, tuple(highlights))

    def _find_rest_keywords(self) -> list[str]:
        """Return the longer body words that contribute most in the reason's direction."""
        if abs(self.log_factor) <= MIN_REST_LOG_FACTOR:
            return []
        body_end = self._attribution.line_offsets[SUBJECT_LINE]
        body_words = (word for word in self.words if word.word_indexes[0] < body_end)
        candidates = (word.word for word in body_words if word.log_factor * self.log_factor > 0)
        return list(islice(filter(REST_KEYWORD.fullmatch, candidates), MAX_REST_KEYWORDS))


def build_reasons(grouping: WordGrouping) -> list[Reason]:
    """Return supporting reasons, then opposing ones, each strongest first; then the "rest" reason."""
    log_factors = grouping.log_factors
    named_indexes = _select_named_groups(grouping)
    rest_indexes = [index for index in range(len(log_factors)) if index not in named_indexes]
    nonzero_indexes = [index for index in rest_indexes if log_factors[index]]
    if len(nonzero_indexes) == 1 and nonzero_indexes != [REST_GROUP_INDEX]:  # naming it takes no extra row
        named_indexes.append(nonzero_indexes.pop())
    named_indexes.sort(key=lambda index: log_factors[index] * grouping.attribution.score.log_odds < 0)
    reasons = [Reason(grouping, [index]) for index in named_indexes]
    return [*reasons, Reason(grouping, rest_indexes)] if nonzero_indexes else reasons


def build_section_reasons(grouping: WordGrouping) -> dict[str, Reason]:
    """Return a reason for the subject and for each section, by kind, regardless of magnitude."""
    reasons = (Reason(grouping, [index]) for index in range(len(grouping.groups)))
    return {reason.kind: reason for reason in reasons if reason.kind in (*SECTIONS, "subject")}


def _select_named_groups(grouping: WordGrouping) -> list[int]:
    """Return the indexes of the strongest groups. The sender has no threshold, as readers look for it."""
    kinds = [group.kind for group in grouping.groups]
    magnitudes = [abs(clip_log_factor(log_factor)) for log_factor in grouping.log_factors]
    order = sorted(range(REST_GROUP_INDEX + 1, len(kinds)), key=magnitudes.__getitem__, reverse=True)
    top_passages = [index for index in order if kinds[index] == "passage"][:MAX_NAMED_PASSAGES]
    order = [index for index in order if kinds[index] != "passage" or index in top_passages]
    threshold = 0 if grouping.is_per_word else MIN_NAMED_FRACTION * sum(magnitudes[index] for index in order)
    selected = [
        index for index in order if magnitudes[index] > (0 if kinds[index] == "sender" else threshold)
    ]
    return selected[:MAX_NAMED_GROUPS]
