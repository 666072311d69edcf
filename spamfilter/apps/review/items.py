"""The records that the Review screen lists, and the interface of their providers."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

from spamfilter.apps.imap.events import EventReason
from spamfilter.classification import Decision
from spamfilter.mail.raw import Label, Mail

type Concern = Literal["unsure", "junked", "suspect"]  # why an item may need an answer

CONCERNS_BY_DECISION: frozendict[Decision | None, Concern] = frozendict(
    {"unsure": "unsure", "spam": "junked"}
)


class Item(NamedTuple):
    """A message or a training sample. The verdict's fields are as first given, and are never recomputed."""

    key: str  # unique among all providers
    message_id: str
    sender: str
    subject: str
    location: str = ""  # a SOURCE that commands accept; empty if there is none
    time: str = ""  # ISO 8601; empty if unknown
    decision: Decision | None = None
    log_odds: float | None = None
    cause: str | None = None  # why it was unsure, if not because of its odds
    reasons: Sequence[EventReason] = ()
    label: Label | None = None
    is_correction: bool = False  # the user gave `label`
    concern: Concern | None = None


class Change(NamedTuple):
    """An answer that has been applied."""

    target_mailbox: str | None  # None unless the message was moved
    revert: Callable[[], bool]  # returns False if a later change has replaced the answer


class MailProvider(Protocol):
    name: str  # for display
    is_live: bool  # whether its verdicts are for mail that is being delivered

    def list_items(self) -> list[Item]:
        """Return every message, in display order, without using the network."""

    def load_mails(self, items: Sequence[Item]) -> dict[str, Mail]:
        """Return the messages of `items` by key. Omit those that no longer exist."""

    def apply_label(self, item: Item, label: Label) -> Change:
        """Train `item` as a correction to `label`, and move it where that applies."""
