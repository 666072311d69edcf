"""Split a message or MIME part into headers and body, and parse header parameters.

Stored message ids depend on the offset at which `split_message` splits, so that must never change.
"""

import re
from itertools import groupby
from typing import NamedTuple
lazy from urllib.parse import unquote_to_bytes

from spamfilter.errors import LimitError
from spamfilter.mail.raw import MAX_MESSAGE_BYTES, TOO_LARGE_ERROR

MAX_HEADER_SECTION_BYTES = 2**20
MAX_HEADER_BYTES = 20_000  # the rest of a header's value is ignored
CR, LEFT_PARENTHESIS, EQUALS = b"\r(="  # `in` is several times faster with an int than with one byte

FIELD_NAME = rb"[!-9;-~]{1,200}+"
FIELD_VALUE = rb"[ \t]*+:[ \t]*+(.*+(?:\n[ \t].*+)*+)"
FIELD = re.compile(rb"^(" + FIELD_NAME + rb")" + FIELD_VALUE, re.M)
HEADER_SECTION = re.compile(rb"(?:" + FIELD_NAME + rb"[ \t]*+:.*+\n?(?:[ \t].*+\n?)*+)*+")
ENVELOPE = re.compile(rb"(?:\xef\xbb\xbf)?\n*+(?:>?From [^:\n].*+\n)?")
STANDARD_NAMES = frozenset(
    b"from to cc subject date received return-path message-id mime-version content-type"
    b" content-transfer-encoding delivered-to reply-to".split()
)
AMBIGUOUS_NAMES = frozenset(b"from to cc subject date".split())  # these also start lines of bare text
# Some senders fold a header before a parameter and do not indent the continuation line.
PARAMETER_START = rb"(?i:boundary|charset|name|filename|format|delsp|type|start)[*\d]{0,5}+="
UNINDENTED_FOLD = re.compile(rb"\n(?=[\w*]++=)(?=" + PARAMETER_START + rb")")  # the first is a fast test
MISFOLDED_SECTION = re.compile(rb"(?:(?:%s[ \t]*+:|[ \t]|%s).*+\n?)*+" % (FIELD_NAME, PARAMETER_START))
PARAMETER = re.compile(rb'[;\s]([\w-]++)(?:\*(\d{1,9}))?(\*)?\s*+=\s*+(?:"([^"]*+)"?|([^;\s]*+))')
# Parentheses inside a quoted or unquoted value are not a comment. Comments may nest.
NON_COMMENT = rb'"[^"]*+"?|=[^\s;"(]++(?:\([^\s;"()]*+\)[^\s;"(]++)*+'
COMMENT = re.compile(rb"(" + NON_COMMENT + rb")|\((?:[^()\\]++|\\.|\([^()]*+\))*+\)?", re.S)

type HeaderFields = list[tuple[bytes, bytes]]  # (lower-case name, raw value), in order


class Span(NamedTuple):
    """A byte range of a message. Nested parts share `data`, so that depth costs no memory."""

    data: bytes
    start: int
    end: int

    def skip_prefix(self, pattern: re.Pattern[bytes]) -> int:
        """Return the offset after a match of `pattern` at `start`, or `start` if there is none."""
        match = pattern.match(self.data, self.start, self.end)
        return match.end() if match else self.start

    def to_bytes(self) -> bytes:
        return self.data[self.start : self.end]


class Entity(NamedTuple):
    """A message or MIME part, split into headers and body."""

    fields: HeaderFields
    headers: dict[bytes, bytes]  # the first value of each name
    body: Span
    header_offset: int  # in `body.data`


def build_entity(fields: HeaderFields, body: Span, header_offset: int = 0) -> Entity:
    return Entity(fields, dict(reversed(fields)), body, header_offset)


def normalize_newlines(raw: bytes) -> Span:
    """Convert the line ends of `raw` from CRLF, or from classic Mac OS's CR, to LF."""
    if CR in raw:
        raw = raw.replace(b"\r\n" if b"\n" in raw else b"\r", b"\n")
    return Span(raw, 0, len(raw))


def strip_envelope(message: Span) -> Span:
    return Span(message.data, message.skip_prefix(ENVELOPE), message.end)


def split_message(raw: bytes) -> Entity:
    """Split `raw` into headers and body. Bare text, with no mail headers, is all body."""
    if len(raw) > MAX_MESSAGE_BYTES:
        raise LimitError(TOO_LARGE_ERROR)
    message = normalize_newlines(raw)
    entity = split_entity(strip_envelope(message))
    return entity if _has_mail_headers(entity) else build_entity([], message)


def split_entity(span: Span) -> Entity:
    """Split `span` at the first empty line, or at a non-header line unless standard headers surround it."""
    data, start, end = span
    offset = span.skip_prefix(HEADER_SECTION)
    fields = _parse_fields(data[start:offset])
    if not data.startswith(b"\n", offset, end) and len(_find_standard_names(fields)) > 1:
        blank_offset = max(data.find(b"\n\n", offset, min(end, start + MAX_HEADER_SECTION_BYTES)) + 1, offset)
        if _find_standard_names(later_fields := _parse_fields(data[offset:blank_offset])):
            fields, offset = fields + later_fields, blank_offset
    return build_entity(fields, Span(data, offset + data.startswith(b"\n", offset, end), end), start)


def repair_folding(entity: Entity) -> Entity:
    """Rejoin the unindented parameter lines of `entity` to their headers."""
    fields, _, (data, body_offset, end), start = entity
    if not fields or not UNINDENTED_FOLD.search(data, start, min(body_offset + 20, end)):
        return entity
    header_end = Span(data, start, end).skip_prefix(MISFOLDED_SECTION)
    body_offset = max(header_end + data.startswith(b"\n", header_end, end), body_offset)
    section = UNINDENTED_FOLD.sub(b"\n ", data[start:body_offset])
    return build_entity(_parse_fields(section), Span(data, body_offset, end), start)


def _parse_fields(section: bytes) -> HeaderFields:
    fields = [(name.lower(), value) for name, value in FIELD.findall(section, 0, MAX_HEADER_SECTION_BYTES)]
    if len(section) > MAX_HEADER_SECTION_BYTES:
        # Past the limit, keep only the first occurrence of each standard header.
        overflow_headers: dict[bytes, bytes] = {}
        standard_field = re.compile(rb"\n(" + b"|".join(sorted(STANDARD_NAMES)) + rb")" + FIELD_VALUE, re.I)
        for match in standard_field.finditer(section, MAX_HEADER_SECTION_BYTES - 100):
            overflow_headers.setdefault(match[1].lower(), match[2])
        fields += overflow_headers.items()
    return fields


def _find_standard_names(fields: HeaderFields) -> frozenset[bytes]:
    return STANDARD_NAMES.intersection([name for name, _ in fields])


def _has_mail_headers(entity: Entity) -> bool:
    """Distinguish headers from text such as "Dear: friend" or "Date: tonight?"."""
    fields, headers, body, _ = entity
    if b"subject" in headers and (len(fields) == 1 or body.data.endswith(b"\n\n", 0, body.start)):
        return True
    names = STANDARD_NAMES.intersection(headers)
    return bool(names - AMBIGUOUS_NAMES) or any(name in names and b"@" in value for name, value in fields)


def strip_comments(value: bytes) -> bytes:
    """Replace each comment in `value` by a space.

    >>> strip_comments(b'text/(really)plain; name="a (1).txt"')
    b'text/ plain; name="a (1).txt"'
    """
    return COMMENT.sub(lambda match: match[1] or b" ", value) if LEFT_PARENTHESIS in value else value


def parse_parameters(value: bytes) -> dict[bytes, bytes]:
    """Parse the parameters in `value`, such as a Content-Type, and join their continuations (RFC 2231)."""
    parameters: dict[bytes, bytes] = {}
    if EQUALS not in value:
        return parameters
    continuations = []
    for name, index, asterisk, quoted, unquoted in PARAMETER.findall(value):
        text = unquote_to_bytes((quoted or unquoted).split(b"'", 2)[-1]) if asterisk else quoted or unquoted
        if index:
            continuations.append((name.lower(), int(index), text))
        else:
            parameters.setdefault(name.lower(), text)
    for name, group in groupby(sorted(continuations), key=lambda continuation: continuation[0]):
        parameters[name] = b"".join([text for *_, text in group])
    return parameters
