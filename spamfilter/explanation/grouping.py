"""Partition of a message's words into nameable groups: its sections, and its passages or single words."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from spamfilter.explanation.attribution import TokenAttribution
from spamfilter.explanation.passages import split_passages
from spamfilter.explanation.sections import get_line_kinds
from spamfilter.mail.message import ParsedMessage
from spamfilter.tokens.fields import BODY_LINE, SUBJECT_LINE
from spamfilter.tokens.tokenizer import Indexes

MAX_NAMED_GROUPS = 15  # per explanation; the other groups form its "rest" reason
REST_GROUP_INDEX = 0  # the body text that is in no passage


class WordGroup(NamedTuple):
    kind: str
    source_index: int = 0  # the index of a passage, or of a word's first occurrence


class WordGrouping:
    """The `groups` of a message, the group index of each word, and each group's log factor."""

    def __init__(self, attribution: TokenAttribution, message: ParsedMessage, subject: str) -> None:
        self.attribution, self.message, self.subject = attribution, message, subject
        self.passages = split_passages(message.text)
        line_kinds = get_line_kinds(attribution.occurrences.fields)
        kind_indexes = {kind: index for index, kind in enumerate(dict.fromkeys(line_kinds))}
        self.groups = [WordGroup("rest"), *map(WordGroup, list(kind_indexes)[1:])]
        line_groups = [kind_indexes[kind] for kind in line_kinds]
        self.word_groups = np.repeat(line_groups, attribution.occurrences.words_per_line)

        # Short typed text gets a group per word if all of them can be named. Delivered mail has a route.
        prose_word_count = attribution.line_offsets[SUBJECT_LINE + 1]
        section_count = len(kind_indexes.keys() - {"passage", "subject"})
        self.is_per_word = (
            prose_word_count + section_count <= MAX_NAMED_GROUPS and "route" not in kind_indexes
        )
        if self.is_per_word:
            self._add_word_groups(np.flatnonzero(self.word_groups <= kind_indexes["subject"]))
        else:
            self._add_passage_groups()
        log_factors = np.bincount(self.word_groups, attribution.word_log_factors, len(self.groups))
        self.log_factors: list[float] = log_factors.tolist()

    @cached_property
    def first_passage_indexes(self) -> list[int]:
        """The index of each passage's first occurrence. Repeats of a passage share one group."""
        first_indexes: dict[str, int] = {}
        return [first_indexes.setdefault(text.strip(), index) for index, text in enumerate(self.passages)]

    def _add_word_groups(self, word_indexes: Indexes) -> None:
        group_indexes: dict[str, int] = {}
        for word_index in word_indexes.tolist():
            word = self.attribution.decode_word(word_index)
            if word not in group_indexes:
                group_indexes[word] = len(self.groups)
                self.groups.append(WordGroup("word", word_index))
            self.word_groups[word_index] = group_indexes[word]

    def _add_passage_groups(self) -> None:
        word_offsets = self.attribution.find_segment_offsets(self.passages, BODY_LINE)
        group_indexes = np.add(self.first_passage_indexes, len(self.groups))
        self.word_groups[: word_offsets[-1]] = group_indexes.repeat(np.diff(word_offsets))
        self.groups += [WordGroup("passage", index) for index in range(len(self.passages))]
