"""The data types of `read`: its options, intermediate records and statistics."""

from collections import Counter
from typing import Literal, NamedTuple

from spamfilter.mail.raw import Label

# How a source categorizes a message. "other": a mailbox of unknown purpose beside a Junk mailbox.
# "ambiguous": a name that is used for both spam and ham. "blank": a table row with an empty label.
# "unknown": the sidecar with its labels is corrupt.
type Role = Literal[
    "ham", "spam", "ambiguous", "inbox", "sent", "archive", "trash", "drafts", "unsure", "blank", "other",
    "unknown",
]  # fmt: skip
type ReadStatus = Literal["new", "unread", "read"]  # "new": no mail client has listed the message yet


class TableOptions(NamedTuple):
    """Overrides for a table with nonstandard column names or labels."""

    text_column: str | None = None  # a name or a 1-based index
    label_column: str | None = None  # a name, a 1-based index or "none"
    spam_labels: tuple[str, ...] = ()
    ham_labels: tuple[str, ...] = ()


class SourceMessage(NamedTuple):
    """A message before labeling."""

    raw: bytes
    name: str
    location: str  # the directory, mbox, index or table that contains it
    role: Role | None = None  # from its own row, flags or headers, not from `location`
    status: ReadStatus | None = None
    has_junk_flag: bool = False  # a user or a mail client's own filter has set it
    rejection_reason: str | None = None


class ReadStatistics:
    """Counters that `read` updates during iteration."""

    def __init__(self) -> None:
        self.accepted: Counter[tuple[str, Label | None]] = Counter()  # messages, by location and label
        self.skipped: Counter[tuple[str, str]] = Counter()  # messages or files, by location and reason
        self.ignored_columns: dict[str, str] = {}  # the numbers and names of unread columns, by table
        self.is_ordered = False  # the order comes from an index or a table, not from sorted filenames
