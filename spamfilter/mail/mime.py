"""Parse a raw message into its tree of MIME parts, as leniently as a mail client does.

The standard library's parser is several times too slow for bulk work and quadratic on some headers, and
compiled parsers reject malformed mail, which spam often is. Only an oversized message raises an error.
"""

import heapq
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from spamfilter.mail import encoding, media_types
from spamfilter.mail.budget import BudgetExceededError, WorkBudget
from spamfilter.mail.embedded_formats import CONTAINER_UNPACKERS
from spamfilter.mail.headers import (
    Entity,
    HeaderFields,
    Span,
    build_entity,
    normalize_newlines,
    parse_parameters,
    repair_folding,
    split_entity,
    split_message,
    strip_comments,
    strip_envelope,
)
from spamfilter.mail.media_types import GENERIC_TYPES, HTML, MESSAGE, PLAIN

MAX_DEPTH = 16
MAX_PARTS = 1000
STEPS_PER_PART = 300  # covers charset detection
MAX_CACHED_TYPE_BYTES = 200
MAX_FILENAME_BYTES = 500
DECODING_DEPTH_PENALTY = 4  # a body that is decoded before splitting is copied, so it may nest less deeply
META_PRESCAN_BYTES = 4096  # the prefix of an HTML part that is searched for its charset

NON_IDENTITY_ENCODING = re.compile(rb"base64|quoted|uue")
UUENCODED_END = re.compile(rb"\nend\b")
ANY_PART_START = re.compile(
    rb"^--.*+\n(?=content-|\n)|^content-type:\s*+message/.*+\n(?:.++\n){0,20}+\n", re.I | re.M
)
META_CHARSET = re.compile(rb"""<meta\s[^<>]*?charset\s*+=[\s"']*+([\w.:-]+)""", re.I)


class MimePart(NamedTuple):
    fields: HeaderFields
    headers: dict[bytes, bytes]  # the first value of each name
    declared_type: bytes  # such as b"text/plain"
    media_type: bytes  # the type that a mail client opens it as
    parameters: dict[bytes, bytes]  # of Content-Type; shared between parts, so never modified
    transfer_encoding: bytes
    body_span: Span
    children: list[MimePart]

    @property
    def raw_body(self) -> bytes:
        return self.body_span.to_bytes()

    @property
    def is_attachment(self) -> bool:
        disposition = self.headers.get(b"content-disposition")
        return disposition is not None and strip_comments(disposition).lstrip()[:10].lower() == b"attachment"

    @property
    def is_container(self) -> bool:
        return self.media_type in CONTAINER_UNPACKERS

    def iter_leaves(self) -> Iterator[MimePart]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.iter_leaves()

    def get_filename(self, body_codec: str = "") -> str:
        disposition = strip_comments(self.headers.get(b"content-disposition", b""))
        filename = parse_parameters(disposition).get(b"filename") or self.parameters.get(b"name", b"")
        return encoding.decode_header(filename[-MAX_FILENAME_BYTES:], body_codec)

    def decode_body(self) -> bytes:
        return encoding.decode_transfer_encoding(self.raw_body, self.transfer_encoding)

    def decode_text(self, default_codec: str = "") -> str:
        """Decode the body as text, with `default_codec` if the part declares no charset."""
        body = self.decode_body()
        codec = encoding.get_codec(self.parameters.get(b"charset", b""))
        if not codec and not encoding.is_plain_ascii(body):
            codec = self._find_meta_codec(body) or default_codec
        return encoding.decode_text(body, codec)

    def find_declared_codec(self) -> str:
        """Return the codec of the first charset that this part or a descendant declares."""
        codec = encoding.get_codec(self.parameters.get(b"charset", b""))
        if not codec and self.media_type == HTML:
            return self._find_meta_codec(self.decode_body())
        return codec or next(filter(None, map(MimePart.find_declared_codec, self.children)), "")

    def _find_meta_codec(self, body: bytes) -> str:
        match = META_CHARSET.search(body, 0, META_PRESCAN_BYTES) if self.media_type == HTML else None
        codec = encoding.get_codec(match[1]) if match else ""
        return "" if codec.startswith(("utf-16", "utf-7")) else codec  # the tag itself was in ASCII


def parse_mime_tree(raw: bytes) -> MimePart:
    """Return the root part of `raw`."""
    return MimeParser(WorkBudget(len(raw))).parse_part(split_message(raw))


def iter_attached_messages(part: MimePart) -> Iterator[bytes]:
    """Yield the messages that are forwarded as attachments in `part`."""
    if part.declared_type in (MESSAGE, b"message/global") or part.get_filename().lower().endswith(".eml"):
        yield part.decode_body()
    else:
        for child in part.children:
            yield from iter_attached_messages(child)


class MimeParser:
    """The parser of one message. It flattens parts past MAX_DEPTH, and keeps the MAX_PARTS largest."""

    def __init__(self, budget: WorkBudget) -> None:
        self.budget = budget
        self.remaining_parts = MAX_PARTS

    def parse_part(self, entity: Entity, default_type: bytes = PLAIN, depth: int = 0) -> MimePart:
        fields, headers, body, _ = repair_folding(entity)
        content_type = headers.get(b"content-type", default_type)
        is_short = len(content_type) <= MAX_CACHED_TYPE_BYTES
        declared_type, media_type, parameters = (_parse_cached_type if is_short else _parse_type)(
            content_type
        )
        transfer_encoding = strip_comments(headers.get(b"content-transfer-encoding", b"")).lower()
        part = MimePart(fields, headers, declared_type, media_type, parameters, transfer_encoding, body, [])
        if declared_type in GENERIC_TYPES:
            media_type = media_types.guess_media_type(part.get_filename("latin-1")) or declared_type
            part = part._replace(media_type=media_type)
        is_multipart = media_type.startswith(b"multipart/")
        if depth <= MAX_DEPTH and (is_multipart or media_type == MESSAGE or part.is_container):
            part.children.extend(self._parse_children(part, depth))
        if not part.children and (media_type == MESSAGE or (is_multipart and depth <= MAX_DEPTH)):
            part = part._replace(declared_type=PLAIN, media_type=PLAIN)
        if part.media_type == PLAIN and depth <= MAX_DEPTH and UUENCODED_END.search(*body):
            part.children.extend(self._split_uuencoded_files(part))
        return part

    def _split_uuencoded_files(self, part: MimePart) -> list[MimePart]:
        """Split `part` into its text and one attachment for each file that is uuencoded inline."""
        text = part.raw_body
        if NON_IDENTITY_ENCODING.search(part.transfer_encoding) or self.remaining_parts <= 0:
            return []
        if not (matches := list(islice(encoding.UUENCODED_FILE.finditer(text), self.remaining_parts))):
            return []
        self.remaining_parts -= len(matches) + 1
        text = encoding.UUENCODED_FILE.sub(b"", text, len(matches))
        entities = [build_entity(part.fields, normalize_newlines(text))]
        for match in matches:
            fields = [
                (b"content-type", b"application/octet-stream"),
                (b"content-disposition", b'attachment; filename="%s"' % match["name"]),
                (b"content-transfer-encoding", b"x-uuencode"),
            ]
            entities.append(build_entity(fields, normalize_newlines(match[0])))
        return [self.parse_part(entity, depth=MAX_DEPTH + 1) for entity in entities]

    def _parse_children(self, part: MimePart, depth: int) -> list[MimePart]:
        body, boundary = part.body_span, part.parameters.get(b"boundary", b"").strip()
        if part.is_container:
            spans, depth = iter(self._unpack_container(part)), depth + DECODING_DEPTH_PENALTY
        else:
            # A multipart often declares a transfer encoding that only its children have.
            if NON_IDENTITY_ENCODING.search(part.transfer_encoding) and not any(_split_body(body, boundary)):
                body, depth = normalize_newlines(part.decode_body()), depth + DECODING_DEPTH_PENALTY
            is_message = part.media_type == MESSAGE
            spans = iter([strip_envelope(body)]) if is_message else _split_body(body, boundary)
            if depth >= MAX_DEPTH:
                spans, self.budget.is_exceeded = _split_at_any_boundary(body), True
        default_type = MESSAGE if part.media_type == b"multipart/digest" else PLAIN
        entities = map(split_entity, self._limit_parts(spans))
        return [self.parse_part(entity, default_type, depth + 1) for entity in entities]

    def _unpack_container(self, part: MimePart) -> list[Span]:
        try:
            raw_parts = CONTAINER_UNPACKERS[part.media_type](part.decode_body(), self.budget)
        except BudgetExceededError:
            return []
        return [normalize_newlines(raw_part) for raw_part in raw_parts]

    def _limit_parts(self, spans: Iterator[Span]) -> list[Span]:
        """Return the largest `spans` that fit in `remaining_parts`, at least one, in their original order."""
        max_count = max(self.remaining_parts, 1)
        largest = heapq.nlargest(max_count + 1, spans, key=lambda span: span.end - span.start)
        if len(largest) > max_count:
            largest, self.budget.is_exceeded = largest[:max_count], True
        self.remaining_parts -= len(largest)
        self.budget.spend(min(STEPS_PER_PART * len(largest), self.budget.remaining_steps))
        return sorted(largest, key=lambda span: span.start)


def _parse_type(content_type: bytes) -> tuple[bytes, bytes, dict[bytes, bytes]]:
    """Return the declared type, the media type and the parameters of the header value `content_type`."""
    content_type = strip_comments(content_type)
    declared_type = media_types.parse_media_type(content_type[:200])
    return (
        declared_type,
        media_types.TYPE_ALIASES.get(declared_type, declared_type),
        parse_parameters(content_type),
    )


_parse_cached_type = lru_cache(1024)(_parse_type)


def _split_body(body: Span, boundary: bytes) -> Iterator[Span]:
    """Yield the spans of `body` between its `boundary` lines. The closing delimiter is optional."""
    if not boundary:
        return
    data, offset, end = body
    if offset == 0:  # a decoded body has no newline before its first boundary
        data, end = b"\n" + data[:end], end + 1
    delimiter, part_start = b"\n--" + boundary, None
    offset = data.find(delimiter, max(offset - 1, 0), end)
    while offset >= 0:
        line_end = data.find(b"\n", offset + len(delimiter), end) % (end + 1)  # -1 becomes `end`
        suffix = data[offset + len(delimiter) : line_end].strip()
        if suffix in (b"", b"--"):
            if part_start is not None:
                yield Span(data, min(part_start, offset), offset)
            if suffix:
                return
            part_start = min(line_end + 1, end)
        offset = data.find(delimiter, line_end, end)
    if part_start is not None:
        yield Span(data, part_start, end)


def _split_at_any_boundary(body: Span) -> Iterator[Span]:
    """Split `body` at everything that resembles a boundary or the headers of an attached message."""
    data, start, end = body
    for match in ANY_PART_START.finditer(data, start, end):
        yield Span(data, start, match.start())
        start = match.end()
    yield Span(data, start, end)
