"""The state of an account that persists between runs, in memory.json.

A message's key is stable across moves and UIDVALIDITY changes. A UID is valid only with its mailbox's
UIDVALIDITY. Times are Unix times, and 0 means never.

The stored key of a `Struct` field is its `name=` if it has one, else its attribute name. A `NamedTuple` is
stored as an array, so the order of its fields is part of the format.
"""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Literal, NamedTuple

from msgspec import Struct, field

from spamfilter.apps.imap.events import MailEvent
from spamfilter.apps.imap.mailboxes import MailboxRole
from spamfilter.classification import Decision
from spamfilter.mail.addresses import get_domain, parse_stored_sender
from spamfilter.mail.raw import Label

type Flag = Literal["read", "answered", "$Junk", "$NotJunk", "unsure"]

FORMAT_VERSION = 3
SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 24 * SECONDS_PER_HOUR


class MailboxEntry(NamedTuple):
    """A message in one mailbox."""

    key: str
    size_bytes: int
    delivery_time: int
    flags: list[Flag]


class Mailbox(Struct):
    """A mailbox at the last sync, without the messages that are flagged \\Deleted."""

    name: str
    role: MailboxRole = field(default="other", name="purpose")
    uid_validity: int = field(default=0, name="validity")
    status: list[int] = field(default_factory=list, name="stamp")  # UIDNEXT, EXISTS and HIGHESTMODSEQ
    entries: dict[int, MailboxEntry] = field(default_factory=dict, name="copies")  # by UID
    min_new_uid: int = field(default=0, name="new_from")  # a lower UID that appears later is old mail
    is_complete: bool = field(default=True, name="complete")  # the sync skipped no message


class MessageLocation(NamedTuple):
    mailbox: Mailbox
    uid: int
    entry: MailboxEntry

    @property
    def source(self) -> str:
        return f"{self.mailbox.name}#{self.uid}"


type Locations = Sequence[MessageLocation]


class MessageState(Struct, omit_defaults=True):
    """The state of a message that is independent of its location."""

    is_new: bool = field(default=False, name="new")  # delivered to the inbox, and not yet classified
    is_preexisting: bool = field(default=False, name="original")  # outside the inbox at the first sync
    decision: Decision | None = field(default=None, name="verdict")
    was_in_junk: bool = field(default=False, name="junked")
    was_junked_by_filter: bool = field(default=False, name="caught")
    presumed_label: Label | None = field(default=None, name="presumed")  # implied by its locations and flags
    presumed_since: int = field(default=0, name="since")
    is_processed: bool = field(default=False, name="settled")  # only a correction can still train it
    trained_label: Label | None = field(default=None, name="label")
    is_correction: bool = field(default=False, name="sure")
    corrected_at: int = field(default=0, name="corrected")  # when a correction last changed the label
    corrected_from: str = field(default="", name="origin")  # the mailbox that this correction moved it from
    missing_since: int = field(default=0, name="gone")  # it has been in no mailbox since then
    may_be_rescued: bool = False  # from Junk, before any sync saw it there
    sender_digest: str = ""  # of its domain, once it has been classified or trained

    def set_sender(self, sender: str) -> None:
        domains = map(get_domain, parse_stored_sender(sender))  # a newsletter may vary the local part
        self.sender_digest = "".join(blake2b(name.encode(), digest_size=6).hexdigest() for name in domains)


class LabelFeedback(NamedTuple):
    """A label that the user's action, or inaction, implies."""

    label: Label
    cause: str
    is_correction: bool = False
    held_since: int = 0  # it has awaited --confirm since then
    source_mailbox: str = ""  # if the action was a move


class Move(NamedTuple):
    key: str
    source_mailbox: str
    uid_validity: int
    uids: list[int]
    target_mailbox: str
    event: MailEvent | None = None  # appended to the history when the move completes
    is_requested: bool = False  # by the user; otherwise it follows from a verdict


class AccountState(Struct):
    format_version: int = field(default=FORMAT_VERSION, name="format")
    trained_model: str | None = field(default=None, name="model")  # the model setting of the first run
    first_run_time: str = field(default="", name="first_run")
    # Truncated to the hour: with a finer resolution, every run would rewrite the file.
    last_sync_time: int = field(default=0, name="looked")
    mailboxes: dict[str, Mailbox] = field(default_factory=dict, name="folders")
    messages: dict[str, MessageState] = {}
    pending_corrections: dict[str, LabelFeedback] = field(default_factory=dict, name="corrections")
    pending_reverts: set[str] = field(default_factory=set, name="withdrawn")  # keys to untrain
    # By key, the mailboxes that a message has left, possibly for one whose sync was incomplete.
    unlocated_messages: dict[str, list[str]] = field(default_factory=dict, name="astray")
    journal: list[Move] = []  # moves that may be incomplete
    # Events that precede history.jsonl, which --undo can still revert.
    migrated_events: list[MailEvent] = field(default_factory=list, name="inherited")
    unlogged_events: list[MailEvent] = []  # saved before they are appended to history.jsonl
    junk_reviewed_at: int = 0  # when a sync last showed that the user had opened Junk

    @property
    def junk_mailbox(self) -> str:
        """Return the name of the Junk mailbox at the last sync, or "" before the first."""
        return next((name for name, mailbox in self.mailboxes.items() if mailbox.role == "junk"), "")


def locate_messages(mailboxes: Mapping[str, Mailbox]) -> dict[str, list[MessageLocation]]:
    """Return the locations of each message in `mailboxes`, by key."""
    locations: dict[str, list[MessageLocation]] = {}
    for mailbox in mailboxes.values():
        for uid, entry in mailbox.entries.items():
            locations.setdefault(entry.key, []).append(MessageLocation(mailbox, uid, entry))
    return locations


def collect_flags(locations: Locations) -> set[Flag]:
    return {flag for location in locations for flag in location.entry.flags}


def group_by_mailbox(locations: Iterable[MessageLocation]) -> Iterable[tuple[Mailbox, list[int]]]:
    """Return each mailbox of `locations` with its UIDs."""
    groups: dict[str, tuple[Mailbox, list[int]]] = {}
    for mailbox, uid, _ in locations:
        groups.setdefault(mailbox.name, (mailbox, []))[1].append(uid)
    return groups.values()
