"""Restore the structure that datasets strip from a message: its line breaks and its media type."""

import re

from spamfilter.mail.headers import Entity, split_message

# A longer value in a message's only header is a whole mail whose line breaks were removed.
MAX_LONE_HEADER_BYTES = 200
FORMER_LINE_BREAK = re.compile(rb"\s\s|[\t\n]")
INLINE_SUBJECT = re.compile(rb"\sSubject:")
# Text may contain "<3" or "<ann@example.org>", so only a known tag is evidence.
HTML_TAG = re.compile(
    rb"<(?:!doctype html|html[ >]|body[ >]|br ?/?>|img\s|a\s+href|p>|(?:p|div|span|font|table)\s++\w++="
    rb"|/(?:p|div|span|font|center|table|td|li|h\d|a|b|i|u|em|strong)>)",
    re.I,
)
HTML_HEADER = b"Content-Type: text/html\n"
# Escapes are decoded by `bytes.replace`, since a callback for each would be slow on hostile input.
# NUL stands for an escaped backslash until the last step.
ESCAPES = {
    rb"\\": b"\0", rb"\n": b"\n", rb"\r": b"\r", rb"\t": b"\t", rb"\'": b"'", rb'\"': b'"', b"\0": b"\\"
}  # fmt: skip


def restore_message(entity: Entity) -> bytes | None:
    r"""Return a well-formed message for `entity`, which has at most one header, or None if it is one.

    >>> restore_message(split_message(b"Subject: you won  claim your <b>prize</b>"))
    b'Content-Type: text/html\nSubject: you won\n\nclaim your <b>prize</b>'
    """
    if unescaped := unescape_message(entity.body.data):
        entity = split_message(unescaped)
        return (len(entity.fields) == 1 and _restore_structure(entity)) or unescaped
    return _restore_structure(entity)


def unescape_message(raw: bytes) -> bytes | None:
    """Decode the backslash escapes of `raw` if it is a message with headers on one line. Else return None."""
    if b"\n" in raw.strip() or rb"\n" not in raw:
        return None
    unescaped = raw.strip()
    for escape, character in ESCAPES.items():
        unescaped = unescaped.replace(escape, character)
    return unescaped if split_message(unescaped).fields else None


def _restore_structure(entity: Entity) -> bytes | None:
    name, value = entity.fields[0] if entity.fields else (b"subject", b"")
    body = entity.body.to_bytes()
    if not body.strip():
        subject, body = _split_lone_header(name, value.strip())
        is_flattened = bool(body)
    elif name == b"subject":
        subject, is_flattened = value, False
    else:
        return None
    if HTML_TAG.search(body):
        return b"%sSubject: %s\n\n%s" % (HTML_HEADER, subject, body)
    return b"Subject: %s\n\n%s" % (subject, body) if is_flattened else None


def _split_lone_header(name: bytes, value: bytes) -> tuple[bytes, bytes]:
    """Return the subject and the body that `value` contains. The body is empty for an ordinary header."""
    if name == b"subject" and (line_break := FORMER_LINE_BREAK.search(value, 0, MAX_LONE_HEADER_BYTES)):
        return value[: line_break.start()], value[line_break.end() :]
    if len(value) > MAX_LONE_HEADER_BYTES or INLINE_SUBJECT.search(value):
        return b"", value
    return value, b""
