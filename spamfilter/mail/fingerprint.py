"""The message id: a hash that is the same for every copy of a message, whatever changed in transit.

Stored models identify messages by it and keep no raw mail, so it must never change.
"""

import re

import xxhash

from spamfilter.mail.headers import Entity, split_message

# The sender writes these. Any other header may be added, changed or removed in transit.
IDENTIFYING_HEADERS = (b"message-id", b"date", b"from", b"to")
LEADING_SPAM_TAGS = re.compile(
    rb"\A(?:\s*+[\[{*]++ ?(?:possible |suspected )?(?:spam|junk)[\d.:?() ]*+[\]}*]++)+", re.I
)
QUOTED_FROM = re.compile(rb"From (?<=>From )")  # faster than `in`, or than a pattern that starts with ">"
FROM_QUOTING = re.compile(rb"^>+(?=From )", re.M)


def compute_message_id(raw: bytes) -> str:
    return hash_entity(split_message(raw))


def hash_entity(message: Entity) -> str:
    values = [message.headers.get(name, b"") for name in IDENTIFYING_HEADERS]
    values.append(LEADING_SPAM_TAGS.sub(b"", message.headers.get(b"subject", b"")))
    body = message.body.to_bytes().strip()
    if QUOTED_FROM.search(body):
        body = FROM_QUOTING.sub(b"", body)
    return xxhash.xxh3_128_hexdigest(b" ".join(b"\n".join(values).split()) + b"\n" + body)
