"""Documents: raw mail, parsed once into everything that training and classification need."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from spamfilter.errors import LimitError
from spamfilter.mail.addresses import Correspondents, extract_correspondents, parse_date
from spamfilter.mail.bare_text import restore_message
from spamfilter.mail.fingerprint import compute_message_id
from spamfilter.mail.headers import split_message
from spamfilter.mail.message import ParsedMessage, parse_message, unwrap_spam_report
from spamfilter.mail.raw import Label, Mail, batch_mails
from spamfilter.parallel import map_in_processes
from spamfilter.tokens.feature_set import MAX_BODY_CHARACTERS, MAX_HEADER_CHARACTERS, FeatureSet

type LabelLookup = Callable[[str, bool], Label | None]  # the trained label, by message id and `is_public`

TRUNCATION_WARNING = f"only the first {MAX_BODY_CHARACTERS:,} characters of the text were read"


class Document(NamedTuple):
    source: str
    label: Label | None
    is_public: bool
    message_id: str = ""
    sender: str = ""
    subject: str = ""
    normalized_text: bytes = b""  # empty if the message was rejected, or skipped as already trained
    problem: str | None = None  # why some or all of the message was not read
    is_correction: bool = False
    is_sent: bool = False
    date: int = 0  # parsed only if there is a label
    correspondents: Correspondents = Correspondents()
    mailbox: str = ""


def parse_document(mail: Mail, feature_set: FeatureSet) -> tuple[Document, ParsedMessage | None]:
    """Return the document and the parsed message of `mail`. The message is None if `mail` is rejected."""
    if mail.refusal or not mail.raw or mail.raw.isspace():
        return _reject_mail(mail, mail.refusal or "the message is empty"), None
    try:
        message = parse_message(mail.raw)
        if len(message.root.fields) <= 1 and (restored := restore_message(split_message(mail.raw))):
            message = parse_message(restored)._replace(id=message.id)
        if mail.label and not mail.sure:
            message = unwrap_spam_report(message)
    except LimitError as error:
        return _reject_mail(mail, str(error)), None
    except Exception as error:  # no exception that hostile mail causes in a library may abort the batch
        return _reject_mail(mail, f"the message could not be read ({type(error).__name__})"), None
    subject = message.get_header(b"subject")[:MAX_HEADER_CHARACTERS]
    document = Document(
        mail.source,
        mail.label,
        is_public=mail.public,
        message_id=message.id,
        sender=message.get_header(b"from")[:MAX_HEADER_CHARACTERS],
        subject=subject,
        normalized_text=feature_set.build_normalized_text(message, subject),
        problem=message.warning or (TRUNCATION_WARNING if len(message.text) > MAX_BODY_CHARACTERS else None),
        is_correction=mail.sure,
        is_sent=mail.sent,
        date=parse_date(message.root) if mail.label else 0,
        correspondents=extract_correspondents(message.root, mail.sent),
        mailbox=mail.mailbox,
    )
    return document, message


def build_document(mail: Mail, feature_set: FeatureSet) -> Document:
    return parse_document(mail, feature_set)[0]


def build_documents(
    mails: Iterable[Mail], feature_set: FeatureSet, get_trained_label: LabelLookup | None = None
) -> list[Document]:
    """Build a document for each of `mails`.

    A message that already has its label according to `get_trained_label` is not parsed, and gets an id but no
    normalized text. That applies to most messages of a nightly `train`.
    """
    return [_skip_if_trained(mail, get_trained_label) or build_document(mail, feature_set) for mail in mails]


def stream_documents(
    mails: Iterable[Mail],
    feature_set: FeatureSet,
    workers: int = 1,
    get_trained_label: LabelLookup | None = None,
) -> Iterator[Document]:
    """Run `build_documents` on batches of `mails`, in `workers` processes."""
    build_batch = partial(build_documents, feature_set=feature_set, get_trained_label=get_trained_label)
    return chain.from_iterable(map_in_processes(build_batch, batch_mails(mails), workers))


def _reject_mail(mail: Mail, reason: str) -> Document:
    return Document(mail.source, mail.label, mail.public, problem=reason, mailbox=mail.mailbox)


def _skip_if_trained(mail: Mail, get_trained_label: LabelLookup | None) -> Document | None:
    if get_trained_label is None or not mail.raw or mail.sure or mail.sent:
        return None
    try:
        message_id = compute_message_id(mail.raw)
    except LimitError:
        return None
    if get_trained_label(message_id, mail.public) != mail.label:
        return None
    return Document(mail.source, mail.label, mail.public, message_id, mailbox=mail.mailbox)
