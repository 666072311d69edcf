"""Postfix's alias tables, aliases(5) and virtual(5), and the user that an address leads to."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from spamfilter.errors import SpamfilterError
from spamfilter.user_names import remove_address_extension

IGNORED_LINE = re.compile(r"^[^\S\n]*(?:#.*)?(?:\n|\Z)", re.M)  # blank or a comment, even inside an entry
LINE_CONTINUATION = re.compile(r"\n[ \t]")
QUOTED_TEXT = r'"(?:\\.|[^"\\])*+"|\\.'
COMMENT = r"\((?:[^()]|\([^()]*+\))*+\)"
# A virtual table has no colon. Postfix never matches a name that has a comment before its colon.
ENTRY = re.compile(rf'^((?:{QUOTED_TEXT}|[^\s:("\\])++)[^\S\n]*+(?!\():?(.*)', re.M)
VALUE_TOKEN = re.compile(rf'{COMMENT}|([,<>]|(?:{QUOTED_TEXT}|[^\s,<>("\\])++)')
QUOTING = re.compile(r'\\(.)|"')
NON_MAILBOX_PREFIXES = ("|", "/", ":include:")


class AliasResolver:
    def __init__(self, path: Path | None) -> None:
        self.path, self.ctime_ns = path, 0
        self.aliases: dict[str, list[str]] = {}
        try:
            self._reload_if_changed()
        except OSError as error:
            raise SpamfilterError(f"cannot read --aliases {path}: {error.strerror}") from error

    def resolve_user(self, address: str) -> str | None:
        """Return the one mailbox that `address` leads to, or None for a list, a command or a file.

        An alias that includes its own name is that mailbox, which forwards copies to the others.
        """
        with suppress(OSError):  # an editor may be replacing the file, so the loaded aliases stay in use
            self._reload_if_changed()
        mailboxes, visited, pending = set[str](), set[str](), [address.lower()]
        while pending and len(mailboxes) < 2:
            if (name := pending.pop()) in visited:
                continue
            visited.add(name)
            mailbox, destinations = remove_address_extension(name), self._look_up_destinations(name)
            if not destinations or mailbox in map(remove_address_extension, destinations):
                mailboxes.add(mailbox)
            elif any(destination.startswith(NON_MAILBOX_PREFIXES) for destination in destinations):
                return None
            else:
                pending += destinations
        return mailboxes.pop() if len(mailboxes) == 1 else None

    def _look_up_destinations(self, address: str) -> list[str]:
        """Look up `address`, then without its extension, then its "@domain"."""
        local_part, at_sign, domain = address.partition("@")
        for key in (address, remove_address_extension(address), at_sign + domain):
            if destinations := self.aliases.get(key):
                return [local_part + name if name.startswith("@") else name for name in destinations]
        return []

    def _reload_if_changed(self) -> None:
        if self.path and (ctime_ns := self.path.stat().st_ctime_ns) != self.ctime_ns:
            self.aliases = parse_aliases(self.path.read_text(errors="replace", encoding="utf-8-sig"))
            self.ctime_ns = ctime_ns


def parse_aliases(text: str) -> dict[str, list[str]]:
    """Return the destinations of each name in `text`, in lower case. The first entry for a name is used.

    >>> parse_aliases('"Sales": Ann <ann>,\\n# and\\n  bob (boss)\\nsales: carol')
    {'sales': ['ann', 'bob']}
    """
    aliases: dict[str, list[str]] = {}
    entries = LINE_CONTINUATION.sub(" ", IGNORED_LINE.sub("", text.lower()))
    for quoted_name, value in ENTRY.findall(entries):
        if (name := _unquote_word(quoted_name)) and value.strip():
            aliases.setdefault(name, list(_parse_destinations(value)))
    return aliases


def _parse_destinations(value: str) -> Iterator[str]:
    """Yield the addresses in `value`. Whitespace separates them too, except in a display name."""
    words: list[str] = []
    for token in filter(None, [*VALUE_TOKEN.findall(value), ","]):
        if token in (",", ">"):
            yield from filter(None, map(_unquote_word, words))
        words = [] if token in (",", "<", ">") else [*words, token]


def _unquote_word(word: str) -> str:
    return QUOTING.sub(r"\1", word)
