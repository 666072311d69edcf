"""Restore the reading order of text that bidirectional control characters reverse.

Right-to-left scripts are already stored in reading order, and are left unchanged.
"""

import re

RIGHT_TO_LEFT_OVERRIDE, POP_DIRECTION = "\u202e", "\u202c"
RIGHT_TO_LEFT_MARK = "\u200f"
RIGHT_TO_LEFT_EMBEDDINGS = "\u202b\u2067"  # embedding and isolate
REVERSING_CONTROLS = RIGHT_TO_LEFT_OVERRIDE + RIGHT_TO_LEFT_EMBEDDINGS
CLOSING_CONTROLS = "\u202c\u2069"
MAX_EMBEDDING_DEPTH = 125  # Unicode's limit
SCRIPT_SAMPLE_CHARACTERS = 200  # the prefix of a span that determines its script

BIDI_CONTROL = re.compile("([\u202a-\u202e\u2066-\u2069])")
NON_LETTERS = re.compile(r"[\W\d]+")
REVERSED_LINE = re.compile(f"[{REVERSING_CONTROLS}].*+")  # a line end closes every span
# The right-to-left blocks of Unicode's DerivedBidiClass.txt. Slow to compile, so compiled on first use.
RIGHT_TO_LEFT_RUN = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]+"

type SpanStack = list[tuple[str, list[str]]]  # each open control, with the segments that it may reverse


def reorder_bidi_text(text: str) -> str:
    """Return `text` in reading order.

    >>> reorder_bidi_text("Your \u202eezirp\u202c is here")
    'Your prize is here'
    """
    if text.isascii() or not any(control in text for control in REVERSING_CONTROLS):
        return text
    return REVERSED_LINE.sub(lambda match: _reorder_line(match[0]), text)


def _reorder_line(line: str) -> str:
    spans: SpanStack = [("", [])]
    chunks = BIDI_CONTROL.split(line)
    for control, text in zip(chunks[1::2], chunks[2::2], strict=True):
        if control in CLOSING_CONTROLS:
            _close_span(spans)
        elif len(spans) <= MAX_EMBEDDING_DEPTH:
            spans.append((control, []))
        open_control, segments = spans[-1]
        segments.extend(text if open_control == RIGHT_TO_LEFT_OVERRIDE else text.split(RIGHT_TO_LEFT_MARK))
    while len(spans) > 1:
        _close_span(spans)
    return "".join(spans[0][1])


def _close_span(spans: SpanStack) -> None:
    if len(spans) > 1:
        control, segments = spans.pop()
        text = "".join(segments)
        spans[-1][1].append("".join(reversed(segments)) if _is_reversed(control, text) else text)


def _is_reversed(control: str, text: str) -> bool:
    sample = text[:SCRIPT_SAMPLE_CHARACTERS]
    if control == RIGHT_TO_LEFT_OVERRIDE:  # by majority, so that one Hebrew letter cannot disguise English
        letters = NON_LETTERS.sub("", sample)
        return 2 * len(re.sub(RIGHT_TO_LEFT_RUN, "", letters)) > len(letters)
    return control in RIGHT_TO_LEFT_EMBEDDINGS and not re.search(RIGHT_TO_LEFT_RUN, sample)
