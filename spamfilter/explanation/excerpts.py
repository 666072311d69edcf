"""Excerpts of a message's original text, with the log factor of each displayed word."""

import re
import string
import unicodedata
from itertools import accumulate, chain, zip_longest
from typing import NamedTuple

import numpy as np
lazy from rich.cells import cell_len

from spamfilter.explanation.attribution import TokenAttribution
from spamfilter.tokens.fields import SUBJECT_LINE

MAX_HIGHLIGHTS = 2
MAX_QUOTE_LENGTH = 40  # terminal cells, to which a highlight is extended with its context
MAX_HIGHLIGHT_WORDS = 5
MIN_HIGHLIGHT_FRACTION = 0.3  # of the largest contribution: what each highlighted word must add

UNSPACED_SCRIPTS = "\u0e00-\u0fff\u3000-\u30ff\u3400-\u9fff\uff00-\uff65"
PUNCTUATION = re.escape(string.punctuation)
# Both patterns match a word with its trailing whitespace. Highlights use the coarse one, which keeps
# "$25,000" whole; the page's coloring uses the fine one.
COARSE_WORD = re.compile(rf"\s*+(?:[{UNSPACED_SCRIPTS}]{{1,2}}|[^\s{UNSPACED_SCRIPTS}]++)\s*+|\s++")
LETTERS = rf"[^\s{PUNCTUATION}{UNSPACED_SCRIPTS}]++"
FINE_WORD = re.compile(
    rf"\s*+(?:[{UNSPACED_SCRIPTS}]|[{PUNCTUATION}]++|{LETTERS}(?:['`]{LETTERS})*+)\s*+|\s++"
)
TRIMMED_PHRASE = re.compile(r"[$£€]?[^\W_](?:.*[^\W_])?%?")  # without surrounding punctuation

type Span = tuple[int, int]


class DisplayWord(NamedTuple):
    text: str
    log_factor: float


class Excerpt(NamedTuple):
    text: str  # a single line
    highlights: tuple[Span, ...] = ()  # the most discriminative phrases, strongest first

    @property
    def phrases(self) -> list[str]:
        return [self.text[start:end] for start, end in self.highlights]

    def quote_highlight(self) -> str:
        """Return the strongest highlight with the words around it, since alone it may be just "it".

        >>> text = "We talked for hours, and then it was all over for the two of us."
        >>> Excerpt(text, ((30, 32),)).quote_highlight()
        '…for hours, and then it was all over for…'
        """
        text = self.text
        spans = [word.span() for word in COARSE_WORD.finditer(text)]
        start, end = self.highlights[0] if self.highlights else (0, 0)
        before = [left for left, _ in reversed(spans) if left <= start]
        after = [right for _, right in spans if right >= end]
        for left, right in zip_longest(before, after):
            if right is not None and cell_len(text[start:right].rstrip()) <= MAX_QUOTE_LENGTH:
                end = right
            if left is not None and cell_len(text[left:end].rstrip()) <= MAX_QUOTE_LENGTH:
                start = left
        quote = text[start : end or MAX_QUOTE_LENGTH].strip("> ")[: 2 * MAX_QUOTE_LENGTH]
        prefix, _, suffix = text.partition(quote) if quote else ("", "", "")
        return "…" * bool(prefix.strip("> ")) + quote + "…" * bool(suffix.strip("> "))


def split_display_words(
    attribution: TokenAttribution,
    segments: list[str],
    line_index: int,
    pattern: re.Pattern[str],
    prefix: str = "",
) -> list[list[DisplayWord]]:
    """Split `segments` of the body or subject into matches of `pattern`. `prefix` is the preceding text."""
    segment_words = [pattern.findall(segment) for segment in segments]
    offsets = attribution.find_segment_offsets([prefix, *chain.from_iterable(segment_words)], line_index)[1:]
    if line_index == SUBJECT_LINE:
        log_factors = attribution.sum_subject_log_factors()
    else:
        log_factors = attribution.finite_word_log_factors[offsets[0] : offsets[-1]]
    cumulative_sums = np.concatenate([[0], log_factors.cumsum()])
    word_sums = iter(np.diff(cumulative_sums[offsets - offsets[0]]).tolist())
    return [[DisplayWord(word, next(word_sums)) for word in words] for words in segment_words]


def build_excerpt(words: list[DisplayWord], direction: float) -> Excerpt:
    """Join `words`, and highlight the phrases that contribute most with the sign of `direction`."""
    text, offsets = "", []
    for original_text, _ in words:
        offsets.append(len(text))
        if visible_text := strip_zero_width(original_text.strip()):
            text += visible_text + " " * original_text[-1].isspace()
    offsets.append(len(text))
    contributions = [word.log_factor * direction if TRIMMED_PHRASE.search(word.text) else 0 for word in words]
    spans = _select_highlights(contributions)
    phrases = (TRIMMED_PHRASE.search(text, offsets[start], offsets[end]) for start, end in spans)
    return Excerpt(text.rstrip(), tuple(phrase.span() for phrase in phrases if phrase))


def _select_highlights(contributions: list[float]) -> list[Span]:
    """Return the non-adjacent index ranges with the largest sums of `contributions`, largest first."""
    max_contribution = max(contributions, default=0)
    if max_contribution <= 0:
        return []
    min_gain, word_count = MIN_HIGHLIGHT_FRACTION * max_contribution, len(contributions)
    gains = [0.0, *accumulate(contribution - min_gain for contribution in contributions)]
    candidates = [
        (start, end)
        for start in range(word_count)
        for end in range(start + 1, min(start + MAX_HIGHLIGHT_WORDS, word_count) + 1)
    ]
    candidates.sort(key=lambda span: gains[span[0]] - gains[span[1]])
    selected: list[Span] = []
    for start, end in candidates:
        if len(selected) == MAX_HIGHLIGHTS or gains[end] - gains[start] < min_gain:
            break
        if all(end < other_start or start > other_end for other_start, other_end in selected):
            selected.append((start, end))
    return selected


def strip_zero_width(text: str) -> str:
    """Remove the zero-width characters from `text`. Newsletters pad their previews with them."""
    if text.isascii():
        return text
    return "".join(char for char in text if unicodedata.category(char) != "Cf" and char != "\u034f")
