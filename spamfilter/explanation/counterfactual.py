"""A message without some of its words. It must be scored again, because fewer clues have larger powers."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from spamfilter.explanation.attribution import TokenAttribution
from spamfilter.explanation.reasons import Reason
from spamfilter.explanation.sections import SECTIONS, get_line_kinds
from spamfilter.tokens.fields import PROSE_FIELDS
from spamfilter.tokens.normalization import normalize_words
from spamfilter.tokens.tokenizer import Indexes, compute_keys, split_words

# Selectors of the kinds that the lines of the normalized text determine.
LINE_KIND_SELECTORS = {kind: kind for kind in (*SECTIONS, "subject", "passage")}
LINE_KIND_SELECTORS |= {
    "text": "passage",
    "hidden text": "hidden",
    "passages": "passage",
    "link": "links",
    "attachment": "attachments",
}
# Selectors of the kinds that exist only among the reasons.
REASON_KIND_SELECTORS = {"word": "word", "rest": "rest", "the rest": "rest"}
REASON_NUMBER = re.compile(r"#(\d{1,3})")
NO_INDEXES: Indexes = np.empty(0, np.intp)


def select_words(selector: str, attribution: TokenAttribution, reasons: Sequence[Reason]) -> Indexes:
    """Return the word indexes that match `selector` as a reason kind, else as a phrase, else word by word.

    Double quotes make the name of a kind an ordinary word. `from:example` matches in one field only.
    `#2` is the second of `reasons`.
    """
    fields, kind_name = attribution.occurrences.fields, selector.strip().lower()
    if number := REASON_NUMBER.fullmatch(kind_name):
        index = int(number[1]) - 1
        return reasons[index].word_indexes if 0 <= index < len(reasons) else NO_INDEXES
    if kind := REASON_KIND_SELECTORS.get(kind_name):
        return np.concatenate(
            [NO_INDEXES, *(reason.word_indexes for reason in reasons if reason.kind == kind)]
        )
    if kind := LINE_KIND_SELECTORS.get(kind_name):
        line_mask = np.equal(get_line_kinds(fields), kind)
        return np.flatnonzero(line_mask.repeat(attribution.occurrences.words_per_line))
    phrase = re.sub(r'\A"(.*)"\Z', r"\1", selector.strip())
    field_name, colon, field_phrase = phrase.partition(":")
    field_lines = attribution.find_field_lines(field_name.lower().encode(errors="replace"))
    if colon and field_name and field_lines:
        return _find_phrase(field_phrase, attribution, field_lines)
    all_lines = range(len(fields))
    if len(phrase_indexes := _find_phrase(phrase, attribution, all_lines)):
        return phrase_indexes
    return np.concatenate(
        [NO_INDEXES, *(_find_phrase(word, attribution, all_lines) for word in phrase.split())]
    )


def _find_phrase(phrase: str, attribution: TokenAttribution, line_indexes: Iterable[int]) -> Indexes:
    occurrences, matches = attribution.occurrences, [NO_INDEXES]
    for line_index in line_indexes:
        field = occurrences.fields[line_index]
        normalize = attribution.feature_set.normalize if field in PROSE_FIELDS else normalize_words
        prefix = f"{field.decode()}:" if field else ""
        query_keys = compute_keys([prefix + word for word in split_words(normalize(phrase))])
        start, end = attribution.line_offsets[line_index : line_index + 2]
        if 0 < len(query_keys) <= end - start:
            windows = np.lib.stride_tricks.sliding_window_view(occurrences.keys[start:end], len(query_keys))
            offsets = np.flatnonzero(windows[:, 0] == query_keys[0])
            offsets = offsets[(windows[offsets] == query_keys).all(axis=1)]
            matches.append(np.add.outer(start + offsets, np.arange(len(query_keys))).ravel())
    return np.concatenate(matches)


def find_decisive_reasons(
    attribution: TokenAttribution, reasons: Sequence[Reason], min_spam_log_odds: float
) -> list[Reason]:
    """Return the fewest `reasons` whose removal takes the log odds below `min_spam_log_odds`, or [].

    The candidates are the prefixes of two orders: by log factor, and by the effect of removal alone.
    """

    def score_without(removed: list[Reason]) -> float:
        return attribution.remove_words([reason.word_indexes for reason in removed]).score.log_odds

    spam_reasons = [reason for reason in reasons if reason.log_factor > 0 and reason.kind != "rest"]
    orders = (spam_reasons, sorted(spam_reasons, key=lambda reason: score_without([reason])))
    candidates = (order[:length] for length in range(1, len(spam_reasons) + 1) for order in orders)
    return next((candidate for candidate in candidates if score_without(candidate) < min_spam_log_odds), [])
