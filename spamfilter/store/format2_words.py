"""The part of the migration from format 2 that makes contractions single words."""

import re

from spamfilter.tokens.fields import split_normalized_text
from spamfilter.tokens.normalization import APOSTROPHES

# Format 2 put a space on each side of a non-ASCII symbol, and kept modifier letters as they were.
APOSTROPHE = re.compile(f" [‘’‛′‵՚] |[{APOSTROPHES}]")
# The textbook method stored a space for each apostrophe, so only unambiguous English forms can be restored.
SPLIT_CONTRACTION = re.compile(
    r"\b((?:ai|are|ca|could|did|do|does|had|has|have|is|must|need|should|was|were|wo|would)n(?= t\b)"
    r"|i(?= m\b)|(?:you|we|they)(?= re\b)|(?:i|you|he|she|it|we|they|who|that)(?= (?:ll|d|ve)\b)"
    r"|(?:he|she|it|that|there|here|what|who|where|how|let)(?= s\b)) "
)


def join_contractions(text: bytes) -> bytes:
    """Convert `text`, a normalized text of format 2, to the current form of apostrophes."""
    joined = APOSTROPHE.sub("'", text.decode(errors="replace"))
    is_textbook = not split_normalized_text(text).field_lines
    return (SPLIT_CONTRACTION.sub(r"\1'", joined) if is_textbook else joined).encode()
