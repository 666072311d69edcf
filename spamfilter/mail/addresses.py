"""A message's sender, recipients, thread and date. Header values stay raw until a caller parses them."""

import re
from contextlib import suppress
from typing import NamedTuple
lazy from email.utils import mktime_tz, parsedate_tz

from spamfilter.mail.authentication import DmarcFailure, find_dmarc_failure
from spamfilter.mail.headers import MAX_HEADER_BYTES
from spamfilter.mail.mime import MimePart
from spamfilter.mail.trace import AUTHENTICATION_RESULTS

# `email.utils.getaddresses` rejects a whole header for one irregular entry, and its lenient mode takes
# display names for addresses. Here an unbalanced quote, parenthesis or bracket is skipped.
QUOTED_STRING = r'"(?:[^"\\]|\\.)*+"'
COMMENT = r"\((?:[^()\\]|\\.|\([^()]*+\))*+\)"
WORD = r'[^\s"()<>\[\],;:\\]++'
DOTTED_WORDS = rf"{WORD}(?:(?:\s|{COMMENT})++(?=\.){WORD})*+"  # the obsolete syntax allows gaps before a dot
ADDRESS_TOKEN = re.compile(
    rf"\\.|{QUOTED_STRING}(?:@{DOTTED_WORDS})?|{COMMENT}|<[^<>]*+>|{DOTTED_WORDS}|[,;]", re.S | re.A
)
MESSAGE_ID = re.compile(rb"<([^<>\s]{1,300})>")
ADDRESS_NOISE = re.compile(rf'(?<!\\){COMMENT}|"|(?<![^.@])\s++|(?<!\s)\s++(?![^.@(])', re.A)
ADDRESS_PREFIX = re.compile(r"^(?:mailto:|smtp:|@[^:]*+:)")  # a scheme, or an obsolete source route
KELVIN_SIGN = "\u212a"  # its lower case is the ASCII letter, so it could spoof an address
ENCODED_AUTHOR = re.compile(r"([^=@]++)=(?:40)?([^=@]++)@")  # ann=example.net@groups.io
ORIGINAL_SENDER_NAMES = (b"x-original-from", b"reply-to", b"cc")  # by precedence


class Correspondents(NamedTuple):
    """Raw header values. Several values in one attribute are separated by NUL."""

    sender: bytes = b""  # every From header
    recipients: bytes = b""  # To, Cc and Bcc; only in sent mail
    message_id: bytes = b""  # the Message-ID header; only in sent mail
    thread_ids: bytes = b""  # In-Reply-To and References
    dmarc_failure: DmarcFailure | None = None
    # The rest is set only in mail from a list, or mail that fails DMARC.
    relays: bytes = b""  # List-Post, To and Cc: where a list or forwarder received the message
    original_senders: tuple[bytes, ...] = ()  # the values of ORIGINAL_SENDER_NAMES


def extract_correspondents(root: MimePart, is_sent: bool) -> Correspondents:
    headers = root.headers
    is_from_list = b"list-id" in headers or b"list-post" in headers
    failure = find_dmarc_failure(root.fields) if AUTHENTICATION_RESULTS in headers else None
    return Correspondents(
        sender=_join_raw_headers(root, b"from"),
        recipients=_join_raw_headers(root, b"to", b"cc", b"bcc") if is_sent else b"",
        message_id=_get_raw_header(root, b"message-id") if is_sent else b"",
        thread_ids=_get_raw_header(root, b"in-reply-to") + _get_raw_header(root, b"references"),
        dmarc_failure=failure,
        relays=_join_raw_headers(root, b"list-post", b"to", b"cc") if is_from_list or failure else b"",
        original_senders=tuple(_get_raw_header(root, name) for name in ORIGINAL_SENDER_NAMES)
        if is_from_list
        else (),
    )


def _get_raw_header(root: MimePart, name: bytes) -> bytes:
    return root.headers.get(name, b"")[:MAX_HEADER_BYTES]


def _join_raw_headers(root: MimePart, *names: bytes) -> bytes:
    joined = b"\0".join([value for name, value in root.fields if name in names])
    limit = MAX_HEADER_BYTES * len(names)
    return joined if len(joined) <= limit else joined[:limit] + b"@"  # a cut address must match no other


def find_original_senders(correspondents: Correspondents) -> list[str]:
    """Return the possible authors of a message whose From a mailing list replaced, to pass DMARC."""
    senders = parse_addresses(correspondents.sender)
    if len(senders) != 1 or not correspondents.original_senders:
        return []
    if encoded := ENCODED_AUTHOR.match(senders[0]):
        return [f"{encoded[1]}@{encoded[2]}"]
    if senders[0] not in parse_addresses(correspondents.relays):
        return []
    for value in correspondents.original_senders:
        if authors := [address for address in parse_addresses(value) if address != senders[0]]:
            return authors
    return []


def parse_addresses(raw_values: bytes) -> list[str]:
    """Return the lower-case addresses in `raw_values`. Encoded words stay encoded, so cannot spoof one.

    >>> parse_addresses(b'"boss@example.org" <Other@example.net>; b@example.org,')
    ['other@example.net', 'b@example.org']
    """
    values = raw_values.decode(errors="replace").split("\0")
    entries = [entry for value in values for entry in _split_entries(value)]
    return [address for entry in entries for address in _parse_entry(entry)]


def parse_stored_sender(sender: str) -> list[str]:
    """Return the addresses in `sender`, a decoded From header, whose display name may have lost its quoting.

    >>> parse_stored_sender("boss@example.org, Boss <boss@example.org> <other@example.net>")
    ['other@example.net']
    """
    entries = _split_entries(sender)
    bracketed_entries = [entry for entry in entries if any(map(_is_bracketed, entry))]
    return [address for entry in bracketed_entries or entries for address in _parse_entry(entry)[-1:]]


def get_domain(address: str) -> str:
    """Return all of `address` after its first "@", so that one with a second "@" matches no real domain."""
    return address.partition("@")[2]


def _split_entries(value: str) -> list[list[str]]:
    """Split the address list `value` into entries, each a list of tokens without comments."""
    entries: list[list[str]] = [[]]
    for token in ADDRESS_TOKEN.findall(value):
        if token in (",", ";"):
            entries.append([])
        elif not token.startswith("("):
            entries[-1].append(token)
    return entries


def _parse_entry(tokens: list[str]) -> list[str]:
    """Return the addresses among `tokens`. All that precedes an address in angle brackets is its name."""
    start = next((index for index, token in enumerate(tokens) if _is_bracketed(token)), 0)
    words = [_unwrap_address(token) for token in tokens[start:]]
    return [word for word in words if "@" in word]


def _is_bracketed(token: str) -> bool:
    return token.startswith("<")


def _unwrap_address(token: str) -> str:
    """Return `token` in lower case, without brackets, quotes, comments, white space, route or scheme."""
    if token.startswith('"') and "@" not in token.rpartition('"')[2]:
        return ""  # a display name
    address = ADDRESS_NOISE.sub("", token.strip("<>")).strip("'")
    lower_case = "K".join(part.lower() for part in address.split(KELVIN_SIGN))
    return ADDRESS_PREFIX.sub("", lower_case)


def parse_message_ids(value: bytes) -> list[str]:
    return [message_id.decode(errors="replace") for message_id in MESSAGE_ID.findall(value)]


def parse_date(root: MimePart) -> int:
    """Return the Unix time of `root`, or 0. The newest Received header has priority: spam forges Date."""
    for value in (root.headers.get(b"received", b"").rpartition(b";")[2], root.headers.get(b"date", b"")):
        with suppress(OverflowError, ValueError):
            if time_tuple := parsedate_tz(value[:100].decode("latin-1")):
                return max(mktime_tz(time_tuple), 1)
    return 0
