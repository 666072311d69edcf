"""The sections of a message other than its prose: the token fields of each, and the details that it has."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from spamfilter.inspection.queries import AUTHENTICATION_RESULT, format_authentication_result
from spamfilter.mail.message import ParsedMessage
from spamfilter.mail.trace import find_trusted_trace
from spamfilter.tokens.fields import Field

MAX_DETAILS = 300  # per section
MAX_SCANNED_LENGTH = 2000  # characters of a URL or a header
MAX_NAME_LENGTH = 53  # characters
MAX_HOST_LENGTH = 26  # characters, unless the last two labels are longer
MEDIA_TYPE_NAMES = {
    "text/plain": "plain text",
    "text/html": "HTML only",
    "multipart/alternative": "HTML and text",
    "multipart/related": "HTML with pictures",
    "multipart/mixed": "several parts",
    "multipart/signed": "signed",
}
SHORT_FORMAT_HEADERS = (
    b"mime-version content-transfer-encoding content-language x-priority x-msmail-priority importance".split()
)

ADDRESS = re.compile(r"""[^\s<>(),;:"'@]{1,64}@[\w.-]{1,100}""")
HOST = re.compile(r"(?<![\w.-])(?:[a-z0-9][\w-]{0,62}\.){1,8}[a-z]{2,20}(?![\w@=.-])", re.I)
PROPERTY_NAME = re.compile(r"\b(?:header|smtp|policy)\.[\w-]+=")  # RFC 8601; it resembles a host
IP_ADDRESS = re.compile(r"(?<![\w.])(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{4}(?::[\da-f]{0,4}){2,7})(?![\w.])")
FOR_CLAUSE = re.compile(rf"\bfor\s+<?({ADDRESS.pattern})")
COMMENT = re.compile(r"\s*\([^()]*\)")
CHARSET = re.compile(r"""charset=["']?([\w-]{1,20})""", re.I)
URL_HOST = re.compile(r"(?:[a-z]+:[/\\]*)?(?:[^/?#@]*@)?(?:www\.)?([^/\\?#:\s]*)", re.I)


class Detail(NamedTuple):
    """Something in a section that a reader recognizes by `name`. Its tokens are the words of `text`."""

    name: str
    field: bytes
    text: str


class MessageSection(NamedTuple):
    fields: Sequence[bytes]
    find_details: Callable[[ParsedMessage], Iterator[Detail]]


def _find_sender_details(message: ParsedMessage) -> Iterator[Detail]:
    sender = message.get_header(b"from")[:MAX_SCANNED_LENGTH]
    address = extract_address(sender)
    yield Detail(address, b"from", address)
    if display_name := sender.replace(address, "").strip(" \"'<>()"):
        yield Detail(f"named “{display_name[:MAX_HOST_LENGTH]}”", b"from", display_name)
    for field, role in ((b"reply-to", "replies to"), (b"return-path", "bounces to"), (b"sender", "sent by")):
        if text := message.get_header(field)[:MAX_SCANNED_LENGTH]:
            other_address = extract_address(text)
            host = _abbreviate_host(other_address.rpartition("@")[2])
            yield Detail(address if other_address == address else f"{role} {host}", field, text)
    yield from _quote_headers(message, [b"organization"])


def _find_route_details(message: ParsedMessage) -> Iterator[Detail]:
    trace = find_trusted_trace(message.root.fields)
    for field in SECTIONS["route"].fields:
        values = [value for name, value in trace.fields if name == field]
        for value in values:
            text = value[:MAX_SCANNED_LENGTH].decode(errors="replace").lower()
            yield from _find_authentication_results(field, text)
            for address in FOR_CLAUSE.findall(text):
                yield Detail(f"for {address}", field, address)
            for host in HOST.findall(PROPERTY_NAME.sub(" ", FOR_CLAUSE.sub(" ", text))):
                yield Detail(_abbreviate_host(host), field, host)
            for address in IP_ADDRESS.findall(text):
                yield Detail(address, field, address)


def _find_authentication_results(field: bytes, text: str) -> Iterator[Detail]:
    if field == b"received-spf" and (result := re.match(r"\s*([a-z]+)", text)):
        yield Detail(format_authentication_result("spf", result[1]), field, _strip_names(text))
    elif field == b"authentication-results":
        for result in AUTHENTICATION_RESULT.finditer(text):
            # The comment on a failure restates it, as in "does not designate".
            comment = COMMENT.match(text, result.end()) if result[2] != "pass" else None
            prose = result[0] + (_strip_names(comment[0]) if comment else "")
            yield Detail(format_authentication_result(*result.groups()), field, prose)


def _strip_names(text: str) -> str:
    """Remove the addresses and hosts from `text`; they are details of their own."""
    return IP_ADDRESS.sub(" ", HOST.sub(" ", ADDRESS.sub(" ", text)))


def _find_recipient_details(message: ParsedMessage) -> Iterator[Detail]:
    for field in (b"to", b"cc"):
        text = message.get_header(field)[:MAX_SCANNED_LENGTH]
        start = 0
        for address in ADDRESS.finditer(text):
            yield Detail(address[0], field, text[start : address.end()])  # with its display name
            start = address.end()
        if not start:
            yield Detail(text, field, text)
    for field in (b"in-reply-to", b"references"):
        yield Detail("in a thread", field, message.get_header(field))


def _find_list_details(message: ParsedMessage) -> Iterator[Detail]:
    list_id, precedence = message.get_header(b"list-id"), message.get_header(b"precedence")
    yield Detail(list_id.rpartition("<")[2].rstrip(">"), b"list-id", list_id)
    yield Detail(f"marked as {precedence}", b"precedence", precedence)
    urls = message.get_header(b"list-unsubscribe")
    host = extract_host(urls.partition(">")[0].lstrip("<"))
    yield Detail(f"unsubscribe at {host}", b"list-unsubscribe", urls)


def _find_program_details(message: ParsedMessage) -> Iterator[Detail]:
    for field in (b"x-mailer", b"user-agent", b"x-mimeole"):
        mailer = message.get_header(field)
        yield Detail(mailer.partition(" (")[0], field, mailer)
    content_type = message.get_header(b"content-type")
    media_type = content_type.partition(";")[0].strip().lower()
    yield Detail(MEDIA_TYPE_NAMES.get(media_type, media_type), b"content-type", f"{media_type} boundary")
    if charset := CHARSET.search(content_type):
        yield Detail(f"charset {charset[1]}", b"content-type", charset[0])
    host = message.get_header(b"message-id").partition("@")[2].partition(">")[0]
    yield Detail(f"Message-ID ends in {_abbreviate_host(host)}", b"message-id", host)
    yield from _quote_headers(message, SHORT_FORMAT_HEADERS)


def _find_link_details(message: ParsedMessage) -> Iterator[Detail]:
    for url in message.links:
        if host := extract_host(url):
            yield Detail(host, Field.LINK, host)


def _find_attachment_details(message: ParsedMessage) -> Iterator[Detail]:
    for attachment in message.attachments:
        media_type, _, name = attachment.partition(" ")
        yield Detail(name.strip() or media_type, Field.FILE, attachment)


def _find_hidden_details(message: ParsedMessage) -> Iterator[Detail]:
    yield Detail("text that is not shown", Field.UNSEEN, message.hidden_text)


def _quote_headers(message: ParsedMessage, fields: Sequence[bytes]) -> Iterator[Detail]:
    for field in fields:
        value = message.get_header(field)
        yield Detail(f"{get_field_name(field)}: {value}", field, value)


def get_field_name(field: bytes) -> str:
    """Return the display name of the part of a message that has the tokens of `field`."""
    return FIELD_NAMES.get(field) or field.decode().title()


def extract_address(sender: str) -> str:
    """Return the last address in `sender`, because a display name may imitate one.

    >>> extract_address('"help@bank.example" <x@evil.example>'), extract_address("Postmaster")
    ('x@evil.example', 'Postmaster')
    """
    addresses = ADDRESS.findall(sender)
    return addresses[-1] if addresses else sender[:MAX_NAME_LENGTH]


def extract_host(url: str) -> str:
    """Return the abbreviated host of `url`.

    >>> extract_host("https://bank.example@WWW.evil.example:8080/login"), extract_host("mailto:a@b.example")
    ('evil.example', 'b.example')
    """
    match = URL_HOST.match(url[:MAX_SCANNED_LENGTH].strip())
    return _abbreviate_host(match[1].lower()) if match else ""


def _abbreviate_host(host: str) -> str:
    """Drop leading labels of `host`; the trailing ones identify its owner."""
    host = host[-MAX_SCANNED_LENGTH:]
    while len(host) > MAX_HOST_LENGTH and host.count(".") > 1:
        host = host.partition(".")[2]
    return host[-MAX_NAME_LENGTH:]


FIELD_NAMES: dict[bytes, str] = {
    Field.LINK: "a URL",
    b"message-id": "Message-ID",
    b"mime-version": "MIME-Version",
    b"received-spf": "Received-SPF",
}
# Keyed by `Reason.kind`. A header that is not listed describes the message's format and belongs to "program".
SECTIONS = {
    "sender": MessageSection(b"from sender reply-to return-path organization".split(), _find_sender_details),
    "route": MessageSection(
        b"authentication-results received-spf received x-originating-ip".split(), _find_route_details
    ),
    "recipients": MessageSection(b"to cc in-reply-to references".split(), _find_recipient_details),
    "list": MessageSection(b"list-id list-unsubscribe precedence".split(), _find_list_details),
    "program": MessageSection([], _find_program_details),
    "links": MessageSection([Field.LINK], _find_link_details),
    "attachments": MessageSection([Field.FILE], _find_attachment_details),
    "hidden": MessageSection([Field.UNSEEN], _find_hidden_details),
}
KIND_BY_FIELD: dict[bytes, str] = {Field.TEXT: "subject", Field.SUBJECT: "subject"}
KIND_BY_FIELD |= {field: kind for kind, section in SECTIONS.items() for field in section.fields}


def get_line_kinds(fields: Sequence[bytes]) -> list[str]:
    """Return the `Reason.kind` of each line of a normalized text, given the lines' `fields`."""
    return ["passage", *(KIND_BY_FIELD.get(field, "program") for field in fields[1:])]
