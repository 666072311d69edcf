"""Segmentation of a text into quotable passages: its sentences, or its lines where it has none."""

import re
from collections.abc import Iterator

MIN_PASSAGE_LENGTH, MAX_PASSAGE_LENGTH = 30, 240  # characters
WRAPPED_LINE_LENGTHS = range(40, 82)  # such a line was wrapped by the mail client, mid-sentence
MAX_SEGMENTED_LENGTH = 50_000  # characters; later text is scored but not quoted

CANDIDATE_BOUNDARY = re.compile(r"""[.!?\n。！？](?:(?<=[.!?])["'”’)\]]?(?=\s)|(?<![.!?]))\s*+""")
ABBREVIATION = re.compile(r"\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|MRS?|DR|No|Inc|Ltd|Co|[a-z]\.[a-z])\Z")
# Matches through the last clause boundary, else through the last space, else everything.
CLAUSE_PREFIX = re.compile(rf".{{{MAX_PASSAGE_LENGTH // 2},}}[,;:]\s|.{{{MIN_PASSAGE_LENGTH},}}\s|.+", re.S)


def split_passages(text: str) -> list[str]:
    """Split the first `MAX_SEGMENTED_LENGTH` characters of `text` into passages, dropping none of them.

    >>> split_passages("Dear friend,\\nI am Dr. Obi of the bank. I have a business proposal for you.")
    ['Dear friend,\\nI am Dr. Obi of the bank. ', 'I have a business proposal for you.']
    """
    text = text[:MAX_SEGMENTED_LENGTH]
    passages, start = [], 0
    for end in _find_boundaries(text):
        while end - start > MAX_PASSAGE_LENGTH and (
            clause := CLAUSE_PREFIX.match(text, start, start + MAX_PASSAGE_LENGTH)
        ):
            passages.append(clause[0])
            start = clause.end()
        if end - start >= MIN_PASSAGE_LENGTH:
            passages.append(text[start:end])
            start = end
    return [*passages, text[start:]] if start < len(text) else passages


def _find_boundaries(text: str) -> Iterator[int]:
    for match in CANDIDATE_BOUNDARY.finditer(text):
        offset, separator = match.start(), match[0]
        is_inline_period = separator[0] == "." and "\n" not in separator
        if is_inline_period and ABBREVIATION.search(text, max(offset - 4, 0), offset):
            continue
        if separator.rstrip(" ") == "\n" and _is_wrapped_line(text, offset):
            continue
        yield match.end()
    yield len(text)


def _is_wrapped_line(text: str, line_end: int) -> bool:
    line_start = text.rfind("\n", 0, line_end) + 1
    has_same_quoting = text.startswith(">", line_start) == text.startswith(">", line_end + 1)
    return line_end - line_start in WRAPPED_LINE_LENGTHS and has_same_quoting
