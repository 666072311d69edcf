"""The records of history.jsonl. A field's stored key is its `name=` if it has one, else its own name."""

from typing import Any, Literal, Self

from msgspec import Struct, field, to_builtins

from spamfilter.bayes.formulas import compute_probability
from spamfilter.classification import Decision
from spamfilter.explanation import Explanation
from spamfilter.mail.raw import Label
from spamfilter.report.terminal import sanitize_text
from spamfilter.tokens.document import Document

type Action = Literal["judged", "moved", "learned", "returned", "unlearned"]
type TrainedLabel = tuple[Label, bool]  # a sample's label, and whether it is a correction

MAX_REASONS = 3
MAX_TEXT_CHARACTERS = 200  # of any text from a message


class EventReason(Struct):
    kind: str
    text: str
    log_factor: float


class MailEvent(Struct, omit_defaults=True):
    """One action of a run on one message."""

    action: Action
    key: str  # identifies the message in the account's state
    message_id: str = field(default="", name="id")  # identifies it in the model
    sender: str = ""
    subject: str = ""
    run_time: str = field(default="", name="time")  # ISO 8601; identifies the run
    cause: str | None = field(default=None, name="why")
    decision: Decision | None = field(default=None, name="verdict")
    log_odds: float | None = None
    reasons: list[EventReason] = []
    target_mailbox: str | None = field(default=None, name="folder")
    source_mailbox: str = field(default="", name="origin")  # if a requested correction moved it
    label: Label | None = None
    is_correction: bool = field(default=False, name="correction")
    previous_label: TrainedLabel | None = field(default=None, name="before")
    # Set when the history is read:
    account_name: str = field(default="", name="account")
    source: str | None = None  # MAILBOX#UID at the last sync
    is_still_unsure: bool = field(default=False, name="unsure")

    def __post_init__(self) -> None:
        self.sender = sanitize_text(self.sender, MAX_TEXT_CHARACTERS)
        self.subject = sanitize_text(self.subject, MAX_TEXT_CHARACTERS)

    @property
    def is_junked(self) -> bool:
        return self.action == "moved" and self.decision == "spam"

    @classmethod
    def from_explanation(cls, key: str, explanation: Explanation) -> Self:
        """Create a `judged` event with the strongest reasons for its verdict (for unsure, of either sign)."""
        verdict = explanation.verdict
        sign = {"spam": 1, "ham": -1, "unsure": 0}[verdict.verdict]
        reasons = [reason for reason in explanation.reasons if reason.kind != "rest"]
        supporting = [reason for reason in reasons if sign * reason.log_factor >= 0]
        supporting.sort(key=lambda reason: -abs(reason.log_factor))
        event = cls("judged", key, verdict.id, verdict.sender, verdict.subject, cause=verdict.reason)
        event.decision, event.log_odds = verdict.verdict, float(verdict.log_odds)
        for reason in supporting[:MAX_REASONS]:
            text = sanitize_text(reason.text, MAX_TEXT_CHARACTERS)
            event.reasons.append(EventReason(reason.kind, text, float(reason.log_factor)))
        return event

    @classmethod
    def from_document(cls, key: str, document: Document, cause: str, previous: TrainedLabel | None) -> Self:
        """Create a `learned` event for `document`, whose label in the model was `previous`."""
        event = cls("learned", key, document.message_id, document.sender, document.subject, cause=cause)
        event.label = document.label
        event.is_correction = document.is_correction
        event.previous_label = previous
        return event

    def to_dict(self) -> dict[str, Any]:
        """Return the documented keys of `history --json`."""
        return {
            "action": self.action,
            "id": self.message_id,
            "sender": self.sender,
            "subject": self.subject,
            "time": self.run_time,
            "why": self.cause,
            "verdict": self.decision,
            "log_odds": self.log_odds,
            "reasons": to_builtins(self.reasons),
            "folder": self.target_mailbox,
            "label": self.label,
            "correction": self.is_correction,
            "account": self.account_name,
            "source": self.source,
            "unsure": self.is_still_unsure,
            "probability": None if self.log_odds is None else compute_probability(self.log_odds),
        }
