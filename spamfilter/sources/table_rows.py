"""Builds a raw message from the cells of a table row."""

from contextlib import suppress

from spamfilter.mail.bare_text import unescape_message
from spamfilter.mail.encoding import decode_header
from spamfilter.mail.headers import AMBIGUOUS_NAMES, STANDARD_NAMES, Entity, split_message
from spamfilter.mail.mime import parse_mime_tree
from spamfilter.mail.raw import MAX_MESSAGE_BYTES


def build_row_message(text: str, subject: str | None) -> bytes:
    """Join `subject` and `text`, which is a body or a raw message. Without a subject column, it is None."""
    raw = text.encode(errors="replace")
    if len(raw) > MAX_MESSAGE_BYTES or (subject is None and raw.isascii()):
        return raw
    entity = split_message(raw)
    if subject is None:
        return _encode_message(text, entity)
    subject = " ".join(subject.split())
    header = f"Subject: {subject}\n".encode(errors="replace")
    if (unescaped := unescape_message(raw)) and _is_raw_message(split_message(unescaped), subject):
        text, entity = unescaped.decode(), split_message(unescaped)
    if not _is_raw_message(entity, subject):
        return header + b"\n" + raw if subject or raw else b""
    if b"subject" in entity.headers:
        return _encode_message(text, entity)
    return header + _encode_message(entity.body.data[entity.header_offset :].decode(), entity)


def _is_raw_message(entity: Entity, subject: str) -> bool:
    """Distinguish a message's own headers from those of a forwarded message, with which a body may start."""
    if not entity.headers.keys().isdisjoint(STANDARD_NAMES - AMBIGUOUS_NAMES):
        return True
    own_subject = " ".join(decode_header(entity.headers.get(b"subject", b"")).split())
    return bool(own_subject) and (own_subject == subject or not subject)


def _encode_message(text: str, entity: Entity) -> bytes:
    """Encode `text` in the charset that its headers declare, since the table has already been decoded."""
    raw = text.encode(errors="replace")
    if b"content-type" in entity.headers and not raw.isascii():
        with suppress(UnicodeEncodeError):
            return text.encode(parse_mime_tree(raw).find_declared_codec() or "utf-8")
    return raw
