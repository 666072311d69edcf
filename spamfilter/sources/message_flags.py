"""Parses the state of one message from its filename, headers or Apple Mail property list."""

import re
from collections.abc import Iterable, Set
from typing import NamedTuple

from spamfilter.mail.encoding import decode_header
from spamfilter.sources.mbox import END_OF_HEADERS
from spamfilter.sources.records import ReadStatus, Role
from spamfilter.sources.special_use import get_gmail_label_role, get_name_role

MAILDIR_FLAGS = re.compile(r"\W2,([A-Za-z]*)(?:\.\w+)?$")  # ":2,", or its substitutes on Windows
READ_FLAGS = frozenset("SRPF")  # seen, replied, passed, flagged
LINGSPAM_HAM = re.compile(r"\d+-\d+msg\d+\.txt|\d+legit\d+\.txt")  # also matches the PU corpora
LINGSPAM_SPAM = re.compile(r"\d*spmsg\w*(?:\.txt)?")
FILENAME_LABEL = re.compile(r"(?:\d.*[._-])?(ham|spam)[._ -]?\d*(?:\.(?:txt|eml))?")

STATE_HEADER = re.compile(
    rb"\n(Status|X-(?:Status|UID|IMAP|Keywords|Evolution|Mozilla-(?:Status2?|Keys))):(.*(?:\n[ \t].*)*)", re.I
)
KEYWORD_HEADERS = (b"x-keywords", b"x-mozilla-keys")
JUNK_KEYWORDS = frozenset({"junk", "spam", "phishing"})  # in lowercase, without a leading "$"
NOT_JUNK_KEYWORDS = frozenset({"notjunk", "nonjunk", "notspam", "nonspam"})
# Takeout writes its labels before the trace headers. The sender may have forged any later occurrence.
GMAIL_LABELS = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*+(?:(?:X-G|X-Mozilla-|[ \t]).*\n)*?X-Gmail-Labels:(.*(?:\n[ \t].*)*)", re.I
)
GMAIL_LABEL = re.compile(r'(?:"[^"]*+"|[^,])++')  # a label with a comma is quoted
PROVIDER_ROLE_PRECEDENCE: tuple[Role, ...] = ("spam", "trash", "drafts", "sent", "ambiguous")
THUNDERBIRD_READ, THUNDERBIRD_DELETED = 1, 8  # moved and deleted messages stay in the file until compaction
THUNDERBIRD_IMAP_DELETED = 0x200000  # in X-Mozilla-Status2
EVOLUTION_DELETED, EVOLUTION_JUNK = 2, 2**7  # its Junk and Trash are views of the flagged messages
APPLE_READ, APPLE_DELETED, APPLE_JUNK, APPLE_NOT_JUNK = 1, 2, 2**24, 2**25


class MessageFlags(NamedTuple):
    """The fields of the same names in `SourceMessage`."""

    role: Role | None = None
    status: ReadStatus | None = None
    has_junk_flag: bool = False


def has_junk_keyword(keywords: Iterable[str]) -> bool:
    """Return whether IMAP `keywords` mark a message as junk. $NotJunk cancels $Junk (RFC 9051, 2.3.2)."""
    names = {keyword.lower().lstrip("$") for keyword in keywords}
    return not names.isdisjoint(JUNK_KEYWORDS) and names.isdisjoint(NOT_JUNK_KEYWORDS)


def parse_filename_flags(directory_name: str, filename: str) -> MessageFlags:
    if flags := MAILDIR_FLAGS.search(filename):
        role: Role | None = "trash" if "T" in flags[1] else "drafts" if "D" in flags[1] else None
        if READ_FLAGS.intersection(flags[1]):
            return MessageFlags(role, "read")
        return MessageFlags(role, "new" if directory_name == "new" else "unread")
    if directory_name in ("new", "cur"):
        return MessageFlags(None, "new" if directory_name == "new" else "unread")
    if LINGSPAM_SPAM.fullmatch(filename):
        return MessageFlags("spam")
    return MessageFlags("ham" if LINGSPAM_HAM.fullmatch(filename) else None)


def parse_filename_label(filename: str) -> Role | None:
    """Return the label that a dataset encodes in `filename`.

    >>> list(map(parse_filename_label, ["spam_12.eml", "0001.1999-12-10.farmer.ham.txt", "re spam.eml"]))
    ['spam', 'ham', None]
    """
    match = FILENAME_LABEL.fullmatch(filename.lower())
    return get_name_role(match[1]) if match else None


def parse_apple_flags(plist: bytes) -> MessageFlags:
    match = re.search(rb"<key>flags</key>\s*<integer>(\d{1,20})<", plist)
    if not match:
        return MessageFlags()
    flags = int(match[1])
    return MessageFlags(
        "trash" if flags & APPLE_DELETED else None,
        "read" if flags & APPLE_READ else "unread",
        flags & (APPLE_JUNK | APPLE_NOT_JUNK) == APPLE_JUNK,
    )


def parse_header_flags(raw: bytes) -> MessageFlags:
    """Parse the headers in which Thunderbird, Evolution, Dovecot and mutt store the state of `raw`."""
    end = END_OF_HEADERS.search(raw)
    header_section = b"\n" + raw[: end.start() if end else None]
    fields = [(name.lower(), value) for name, value in STATE_HEADER.findall(header_section)]
    if not fields:
        return MessageFlags()
    headers = dict(fields)
    mozilla_flags = _parse_hexadecimal(headers.get(b"x-mozilla-status", b""))
    evolution_flags = _parse_hexadecimal(headers.get(b"x-evolution", b"").partition(b"-")[2])  # UID-FLAGS

    status: ReadStatus | None = None
    if mozilla_flags & THUNDERBIRD_READ or b"R" in headers.get(b"status", b""):
        status = "read"
    elif headers.keys() & {b"x-mozilla-status", b"status", b"x-uid"}:
        status = "unread"
    is_deleted = (
        mozilla_flags & THUNDERBIRD_DELETED
        or _parse_hexadecimal(headers.get(b"x-mozilla-status2", b"")) & THUNDERBIRD_IMAP_DELETED
        or evolution_flags & EVOLUTION_DELETED
        or b"D" in headers.get(b"x-status", b"")
        or b"x-imap" in headers  # the server's "DON'T DELETE THIS MESSAGE" pseudo-message
    )
    # Each header is checked alone, so that one from the sender cannot cancel one from the mail client.
    keyword_lists = (_split_keywords(value) for name, value in fields if name in KEYWORD_HEADERS)
    has_junk_flag = bool(evolution_flags & EVOLUTION_JUNK) or any(map(has_junk_keyword, keyword_lists))
    return MessageFlags("trash" if is_deleted else None, status, has_junk_flag)


def _parse_hexadecimal(value: bytes) -> int:
    match = re.match(rb" ?([0-9a-fA-F]{4,8})", value)
    return int(match[1], 16) if match else 0


def _split_keywords(value: bytes) -> list[str]:
    return value.replace(b",", b" ").decode("latin-1").split()


def parse_gmail_labels(raw: bytes) -> Role | None:
    header = GMAIL_LABELS.match(raw)
    if not header:
        return None
    labels = GMAIL_LABEL.findall(decode_header(b" ".join(header[1].split())))
    return merge_provider_roles(set(map(get_gmail_label_role, labels)))


def merge_provider_roles(roles: Set[Role | None]) -> Role:
    """Return the role of a message whose labels at Gmail or Proton have `roles`."""
    if {"spam", "inbox"} <= roles:  # the system's Spam label never occurs with Inbox
        return "ambiguous"
    return next((role for role in PROVIDER_ROLE_PRECEDENCE if role in roles), "ham")
