"""Assign each mailbox a role: from the user's settings, else from its attributes, else from its name."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from spamfilter.apps.imap.errors import ImapError, UnknownMailboxError
from spamfilter.sources.special_use import get_name_role

type MailboxRole = Literal["inbox", "junk", "unsure", "archive", "sent", "trash", "other"]

INBOX = "INBOX"
LOCATION_PATTERN = re.compile(r"(.+)#([1-9][0-9]{0,9})")  # MAILBOX#UID
IGNORED_ATTRIBUTES = {"\\drafts", "\\all", "\\flagged", "\\important"}  # drafts, and virtual mailboxes
AMBIGUOUS_JUNK_NAMES = {"bulk", "phishing"}  # as often created by the user as by the provider
MAX_NAMES_IN_ERROR = 20


class MailboxInfo(NamedTuple):
    """One line of a LIST response."""

    name: str
    attributes: frozenset[str] = frozenset()  # lowercase
    delimiter: str = "/"

    @property
    def path_segments(self) -> list[str]:
        """Return the casefolded segments, without the INBOX prefix that some servers give every mailbox."""
        return self.name.removeprefix(INBOX + self.delimiter).casefold().split(self.delimiter)

    def is_within(self, parent_names: Sequence[str]) -> bool:
        return any(self.name == name or self.name.startswith(name + self.delimiter) for name in parent_names)


class MailboxLayout(NamedTuple):
    roles: dict[str, MailboxRole]  # of every mailbox that is synchronized
    junk: str
    unsure: str | None
    archives: list[str]  # the ham mailboxes, without their children, to which rules often deliver
    all_mail: str | None  # Gmail's, where archived mail is whatever is not in the inbox
    other_junk_candidates: list[str]  # empty if the user has named the Junk mailbox


def resolve_layout(
    mailboxes: Sequence[MailboxInfo],
    *,
    junk: str = "",
    ham: Sequence[str] = (),
    unsure: str = "",
    trash: str = "",
    is_gmail: bool = False,
    previous_junk: str = "",
) -> MailboxLayout:
    """Assign roles to `mailboxes`. `junk`, `ham`, `unsure` and `trash` are the names that the user set."""
    junk, other_junk_candidates = _select_junk(mailboxes, junk, previous_junk)
    archives = [find_mailbox(mailboxes, name) for name in ham if name.upper() != INBOX]
    unsure_names = [find_mailbox(mailboxes, unsure)] if unsure else []
    trash_names = [find_mailbox(mailboxes, trash)] if trash else []
    roles = _assign_roles({"junk": [junk], "archive": archives, "unsure": unsure_names, "trash": trash_names})

    all_mail = next(iter(_find_by_attribute(mailboxes, "\\all")), None) if is_gmail else None
    if all_mail:
        roles.setdefault(all_mail, "other" if ham else "archive")
    # A move from Junk to a second spam mailbox is no more a correction than a deletion is.
    trash_names += [junk, *_find_by_attribute(mailboxes, "\\junk"), *_find_by_attribute(mailboxes, "\\trash")]
    if not ham:
        archives = _find_by_attribute(mailboxes, "\\archive") + _find_by_name_role(mailboxes, "archive")
    for mailbox in mailboxes:
        name_roles = [get_name_role(segment) for segment in mailbox.path_segments]
        if mailbox.name in roles or mailbox.attributes & IGNORED_ATTRIBUTES:
            continue
        if mailbox.is_within(trash_names) or "trash" in name_roles or "spam" in name_roles:
            roles[mailbox.name] = "trash"
        elif "\\sent" in mailbox.attributes or name_roles[0] == "sent":
            roles[mailbox.name] = "sent"
        elif mailbox.is_within(archives) or (not ham and name_roles[0] == "archive"):
            roles[mailbox.name] = "archive"
        elif not (all_mail or name_roles[0] == "drafts"):
            roles[mailbox.name] = "other"
    return MailboxLayout(
        roles, junk, next(iter(unsure_names), None), archives, all_mail, other_junk_candidates
    )


def find_mailbox(mailboxes: Sequence[MailboxInfo], name: str) -> str:
    """Return the server's name for the mailbox `name`, which may differ in case or lack the INBOX prefix."""
    matches = [
        mailbox.name
        for mailbox in mailboxes
        if name.casefold() in (mailbox.name.casefold(), mailbox.delimiter.join(mailbox.path_segments))
    ]
    if name in matches:
        return name
    if len(matches) == 1:
        return matches[0]
    raise UnknownMailboxError(f"there is no folder {name}; the account has {_format_names(mailboxes)}")


def _select_junk(mailboxes: Sequence[MailboxInfo], configured: str, previous: str) -> tuple[str, list[str]]:
    """Return the Junk mailbox and the other candidates for it."""
    special_use = _find_by_attribute(mailboxes, "\\junk")
    candidates = special_use + _find_by_name_role(mailboxes, "spam")
    if configured:
        candidates = [find_mailbox(mailboxes, configured)]
    if previous in candidates:
        junk = previous
    elif special_use or len(candidates) == 1:
        junk = candidates[0]
    else:
        raise ImapError(
            "cannot tell which folder is Junk; create one in your mail program, or name one with "
            f"--junk-folder: the account has {_format_names(mailboxes)}"
        )
    return junk, sorted(set(candidates) - {junk})


def _assign_roles(names_by_role: dict[MailboxRole, list[str]]) -> dict[str, MailboxRole]:
    roles: dict[str, MailboxRole] = {INBOX: "inbox"}
    for role, names in names_by_role.items():
        for name in names:
            if roles.setdefault(name, role) != role:
                raise ImapError(f"{name} cannot be both the {roles[name]} folder and the {role} folder")
    return roles


def _find_by_attribute(mailboxes: Sequence[MailboxInfo], attribute: str) -> list[str]:
    return [mailbox.name for mailbox in mailboxes if attribute in mailbox.attributes]


def _find_by_name_role(mailboxes: Sequence[MailboxInfo], role: str) -> list[str]:
    top_level = {box.name: box.path_segments[0] for box in mailboxes if len(box.path_segments) == 1}
    return [
        name
        for name, segment in top_level.items()
        if get_name_role(segment) == role and segment not in AMBIGUOUS_JUNK_NAMES
    ]


def _format_names(mailboxes: Sequence[MailboxInfo]) -> str:
    names = sorted(mailbox.name for mailbox in mailboxes)
    return ", ".join([*names[:MAX_NAMES_IN_ERROR], "…"] if len(names) > MAX_NAMES_IN_ERROR else names)
