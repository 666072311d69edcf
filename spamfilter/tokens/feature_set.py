"""Feature sets: which parts of a message are tokenized, and into which token types. The types are:

prince          a word, which may have an apostrophe inside: won't
$               a symbol
prin*           the stem of a longer word of the subject or body
dear friend     a pair of adjacent words of the subject or body
from:lagos      any of these within a field
"""

from collections.abc import Iterator
from dataclasses import dataclass

from spamfilter.mail.encoding import ESCAPE_BYTE
from spamfilter.mail.links import abbreviate_link
from spamfilter.mail.message import ParsedMessage
from spamfilter.tokens.fields import HEADER_FIELDS, Field
from spamfilter.tokens.header_selection import limit_words, select_headers
from spamfilter.tokens.normalization import normalize_text, normalize_words

MAX_BODY_CHARACTERS = 1_000_000
MAX_HEADER_CHARACTERS = 2000
QUESTION_MARK_BYTE = ord("?")  # an encoded header has this or ESCAPE_BYTE; `in` is faster with an integer


@dataclass(frozen=True)
class FeatureSet:
    has_symbols: bool = True
    has_stems: bool = True
    has_pairs: bool = True
    has_fields: bool = True  # if false, only the body and the subject are tokenized
    header_fields: frozenset[bytes] = HEADER_FIELDS
    max_links: int = 300
    counts_repeats: bool = False  # if false, a token counts once per message

    def normalize(self, text: str) -> bytes:
        """Normalize `text` as the subject and the body are normalized."""
        return normalize_text(text) if self.has_symbols else normalize_words(text)

    def build_normalized_text(self, message: ParsedMessage, subject: str) -> bytes:
        """Build the normalized text of `message`, whose decoded Subject header is `subject`."""
        subject_text = self.normalize(subject)
        lines = [b"\t" + self.normalize(message.text[:MAX_BODY_CHARACTERS]), b"\t" + subject_text]
        if self.has_fields:
            lines.append(Field.SUBJECT + b"\t" + subject_text)
            lines += map(b"\t".join, self._extract_fields(message))
        return b"\n".join(lines)

    def _extract_fields(self, message: ParsedMessage) -> Iterator[tuple[bytes, bytes]]:
        for name, value in select_headers(message.root.fields, self.header_fields):
            if name == b"received":
                value = value.rpartition(b";")[0] or value  # a date follows the semicolon
            value = value[:MAX_HEADER_CHARACTERS]
            if value.isascii() and ESCAPE_BYTE not in value and QUESTION_MARK_BYTE not in value:
                text = normalize_words.normalize_ascii(value)  # nothing to decode
            else:
                text = normalize_words(message.decode_header(value))
            yield name, limit_words(name, text)
        if links := message.links[: self.max_links]:
            distinct_links = dict.fromkeys(map(abbreviate_link, links))
            yield Field.LINK, normalize_words(" ".join(distinct_links))
        if message.attachments:
            yield Field.FILE, normalize_words(" ".join(message.attachments)[:MAX_HEADER_CHARACTERS])
        if message.hidden_text:
            yield Field.UNSEEN, normalize_words(message.hidden_text[:MAX_HEADER_CHARACTERS])


ALL_FEATURES = FeatureSet()
PLAIN_WORDS = FeatureSet(
    has_symbols=False, has_stems=False, has_pairs=False, has_fields=False, counts_repeats=True
)
