"""Which headers are tokenized, and how much of each. A sender can pad those that no reader sees."""

from spamfilter.mail.headers import HeaderFields
from spamfilter.mail.trace import TRACE_NAMES, find_trusted_trace

UNLIMITED_NAMES = TRACE_NAMES | {b"from", b"to", b"cc"}  # trusted, or displayed
MAX_UNDISPLAYED_WORDS = 12  # per header
MAX_THREAD_WORDS = 4  # about one Message-ID
THREAD_NAMES = frozenset({b"references", b"in-reply-to"})


def select_headers(fields: HeaderFields, names: frozenset[bytes]) -> HeaderFields:
    """Return those of `fields` with one of `names`: the trusted trace, and the first of each other header."""
    first_values: dict[bytes, bytes] = {}
    for name, value in fields:
        if name in names and name not in TRACE_NAMES:
            first_values.setdefault(name, value)
    trace = [field for field in find_trusted_trace(fields).fields if field[0] in names]
    return [*trace, *first_values.items()]


def limit_words(name: bytes, text: bytes) -> bytes:
    """Return as much of `text`, the normalized value of the header `name`, as is evidence."""
    if name in UNLIMITED_NAMES:
        return text
    word_count = MAX_THREAD_WORDS if name in THREAD_NAMES else MAX_UNDISPLAYED_WORDS
    return b" ".join(text.split(None, word_count)[:word_count])
