"""An unparsed message and its metadata, as a source passes it to the filter."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from spamfilter.errors import SettingError
from spamfilter.parallel import batch_by_size

Label = Literal["ham", "spam"]
LABELS: tuple[Label, Label] = ("ham", "spam")

MAX_MESSAGE_BYTES = 100 * 2**20
TOO_LARGE_ERROR = f"the message is larger than {MAX_MESSAGE_BYTES // 2**20} MB"
MAX_BATCH_BYTES = 2**20
MAX_BATCH_MESSAGES = 1000


class Mail(NamedTuple):
    raw: bytes
    source: str = "-"  # a location that commands accept, such as "inbox.mbox#12"
    label: Label | None = None
    public: bool = False  # from the public corpus, which is too old to make a model ready for live mail
    refusal: str | None = None  # the reason why the source rejected it; `raw` is then empty
    sure: bool = False  # `label` is a correction, not inferred from the mailbox
    sent: bool = False  # written by the user, so its recipients go on the allowlist
    mailbox: str = ""  # the mailbox, directory or file that contains it; empty if unknown


MailLike = Mail | bytes | str  # bytes and str are a raw message or bare text


def coerce_to_mail(message: MailLike) -> Mail:
    if isinstance(message, Mail):
        return message
    if isinstance(message, str):
        return Mail(message.encode(errors="replace"))
    if isinstance(message, bytes | bytearray):
        return Mail(bytes(message))
    raise TypeError(f"message must be Mail, bytes or str, got {type(message).__name__}")


def batch_mails(mails: Iterable[Mail]) -> Iterator[list[Mail]]:
    return batch_by_size(mails, lambda mail: len(mail.raw), MAX_BATCH_BYTES, MAX_BATCH_MESSAGES)


def get_label_index(label: object) -> int:
    if label not in LABELS:
        raise SettingError(f"label must be 'ham' or 'spam', got {label!r}")
    return LABELS.index(label)
