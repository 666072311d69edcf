"""Derives the role of a mailbox or directory from its name (compare RFC 6154's special-use attributes).

The whole name must match, apart from digits and stop words: "spam_2" and "Junk E-mail" are spam, while
"Ham Radio" and "spam-filter" have no role. Training ham as spam is the costliest error, so a name that
is not certainly Junk, such as "Bulk" or "Work.Spam", is ambiguous.
"""

import re
import unicodedata
from contextlib import suppress
from functools import cache

lazy from imapclient import imap_utf7

from spamfilter.sources.file_types import MAILDIR_SUBDIRECTORIES
from spamfilter.sources.mailbox_names import AMBIGUOUS_NAMES, NAMES_BY_ROLE, QUALIFIERS, STOP_WORDS
from spamfilter.sources.records import Role


def get_name_role(name: str) -> Role | None:
    """Return the role of a mailbox `name`, in which dots separate Maildir levels and suffixes.

    >>> get_name_role("INBOX.Courrier indésirable"), get_name_role("Wysłane"), get_name_role("Ham Radio")
    ('spam', 'sent', None)
    """
    role = None
    for level in name.split("."):
        role = _merge_roles(role, _build_role_lookup().get(_normalize_name(level)))
    return role


def get_path_role(path: str, role: Role | None = None) -> Role | None:
    """Return the role of an on-disk `path` that is relative to a directory with `role`.

    >>> list(map(get_path_role, [".INBOX.Spam", ".Work.Spam", ".Bulk", "spam/phishing"]))
    ['spam', 'ambiguous', 'ambiguous', 'spam']
    """
    is_in_user_mailbox = False
    for name in map(_decode_imap_utf7, re.split("[/#]", path)):
        is_nested = name.startswith(".") or name.endswith(".sbd")  # Maildir++ and Thunderbird hierarchies
        for level in name.removesuffix(".sbd").split("."):
            level_role = get_name_role(level)
            if level_role == "spam" and (is_in_user_mailbox or _normalize_name(level) in AMBIGUOUS_NAMES):
                level_role = "ambiguous"
            role = _merge_roles(role, level_role)
            is_in_user_mailbox |= is_nested and _is_user_defined(level)
        is_in_user_mailbox &= name.endswith(".sbd")
    return role


def get_gmail_label_role(label: str) -> Role | None:
    """Return the role of `label`. Gmail's system Spam label is a plain name; variants are user-defined."""
    role = get_path_role(label)
    is_plain = not re.search(r"[./#\d]", label) and QUALIFIERS.isdisjoint(re.findall("[a-z]+", label.lower()))
    return "ambiguous" if role == "spam" and not is_plain else role


def has_junk_substring(path: str) -> bool:
    """Return whether the name of the mailbox at `path` contains "spam" or "junk".

    An ancestor may be named after a dataset, so it counts only with an Apple Mail or Thunderbird suffix.

    >>> has_junk_substring("/.probably-spam/cur"), has_junk_substring("/spamassassin/easy")
    (True, False)
    """
    names = [name for name in re.split("[/#]", path) if name not in MAILDIR_SUBDIRECTORIES]
    mailbox_names = [name for name in names if name.endswith((".mbox", ".sbd"))] + names[-1:]
    return any(re.search("spam|junk", name, re.I) for name in mailbox_names)


def _merge_roles(parent: Role | None, child: Role | None) -> Role | None:
    """Prefer `child`, except that everything under Trash is trash, and archived spam is still spam."""
    if parent == "trash" or (parent not in (None, "inbox") and child in ("archive", "inbox")):
        return parent
    return parent if (parent, child) == ("spam", "ambiguous") else child or parent


def _is_user_defined(level: str) -> bool:
    """Match a name such as "Work", but not "INBOX", "2024" or "[Gmail]"."""
    return bool(_normalize_name(level)) and not get_name_role(level) and not level.startswith("[")


@cache
def _build_role_lookup() -> dict[str, Role]:
    return {_normalize_name(name): role for role, names in NAMES_BY_ROLE.items() for name in names.split(",")}


def _normalize_name(name: str) -> str:
    """Remove case, accents, digits, punctuation and stop words from `name`."""
    decomposed = unicodedata.normalize("NFKD", name.casefold().replace("ı", "i"))
    unaccented = "".join(character for character in decomposed if not unicodedata.combining(character))
    return "".join(word for word in re.findall(r"[^\W\d_]+", unaccented) if word not in STOP_WORDS)


def _decode_imap_utf7(name: str) -> str:
    """Decode the modified UTF-7 in which IMAP servers store mailbox names, as in "Entw&APw-rfe"."""
    if "&" in name:
        with suppress(ValueError):  # a literal ampersand
            return imap_utf7.decode(name.encode("ascii"))
    return name
