"""The spamd protocol: request parsing and reply formatting, without I/O.

A connection carries one request: `VERB SPAMC/1.x`, headers, an empty line and the message, which runs for
`Content-length` bytes or else to the end of input. Clients parse replies with `sscanf`, so the form is exact.
"""

import os
import re
import zlib
from typing import NamedTuple

from spamfilter.apps.delivery.headers import REQUIRED_SCORE, Rating, add_verdict_headers
from spamfilter.errors import SpamfilterError
from spamfilter.mail.raw import LABELS, MAX_MESSAGE_BYTES, TOO_LARGE_ERROR, Label
from spamfilter.report.terminal import sanitize_text

STATIC_REPLIES = frozendict(PING=b"SPAMD/1.5 0 PONG\r\n", SKIP=b"")
EXPLAINING_VERBS = {"REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS"}
VERBS = {*STATIC_REPLIES, *EXPLAINING_VERBS, "CHECK", "SYMBOLS", "TELL"}
MAX_HEADER_BYTES = 8192
MAX_RULE_DESCRIPTION_CHARACTERS = 255  # Postal's limit
RULE_ROW = "{:>4} {:22} {}"

REQUEST_LINE = re.compile(rb"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})\r?\n")
HEADER_END = re.compile(rb"\n\r?\n")


class RequestError(SpamfilterError):
    """A rejected request, with a sysexits `code`. The reason is logged, so it never quotes the client."""

    def __init__(self, reason: str, code: int = os.EX_PROTOCOL) -> None:
        super().__init__(reason)
        self.code = code

    def format_reply(self) -> bytes:
        return f"SPAMD/1.0 {self.code} {sanitize_text(str(self))}\r\n".encode("ascii", "replace")


class Request(NamedTuple):
    verb: str
    version: tuple[int, int]
    headers: dict[str, str]  # by lowercase name
    body: bytes = b""  # as received, so possibly compressed
    user: str | None = None  # the `User` header with aliases resolved; None without one, or for a list

    def is_larger_than(self, size_bytes: int) -> bool:
        return len(self.body) > size_bytes or len(self._decompress_body(size_bytes)) > size_bytes

    def decode_message(self) -> bytes:
        if len(raw := self._decompress_body(MAX_MESSAGE_BYTES)) > MAX_MESSAGE_BYTES:
            raise RequestError(TOO_LARGE_ERROR, os.EX_DATAERR)
        return raw

    def _decompress_body(self, max_bytes: int) -> bytes:
        """Return the message, or a prefix that shows it to be longer than `max_bytes`."""
        if "compress" not in self.headers:
            return self.body
        if self.headers["compress"].lower() != "zlib":
            raise RequestError("Compress must be zlib")
        decompressor = zlib.decompressobj()
        try:
            raw = decompressor.decompress(self.body, max_bytes + 1)
        except zlib.error:
            raise RequestError("the compressed message is corrupt") from None
        if len(raw) <= max_bytes and not decompressor.eof:
            raise RequestError("the compressed message is truncated")
        return raw

    def parse_training_label(self) -> Label | None:
        """Return the label that a TELL request sets, if any."""
        if not self.has_local_action("set"):
            return None
        if self.has_local_action("remove"):
            raise RequestError("TELL cannot have both Set: local and Remove: local")
        for label in LABELS:
            if self.headers.get("message-class", "").lower() == label:
                return label
        raise RequestError("Message-class must be spam or ham")

    def has_local_action(self, header_name: str) -> bool:
        """Check whether `header_name` lists "local". "remote" means shared block lists, and is ignored."""
        return "local" in self.headers.get(header_name, "").lower().replace(",", " ").split()


def parse_request(data: bytes | bytearray, is_eof: bool) -> Request | None:
    """Parse `data`, or return None if it is incomplete. Raise as soon as it cannot become a valid request."""
    if request_line := REQUEST_LINE.match(data):
        verb, version = request_line[1].decode(), (int(request_line[2]), int(request_line[3]))
        if verb not in VERBS:
            raise RequestError("unknown verb")
        if verb in STATIC_REPLIES:
            return Request(verb, version, {})
        if header_end := HEADER_END.search(data, 0, MAX_HEADER_BYTES):
            headers = _parse_headers(data[request_line.end() : header_end.start()])
            body = _extract_body(data, header_end.end(), _parse_content_length(headers), is_eof)
            return None if body is None else Request(verb, version, headers, body)
    elif data.find(b"\n", 0, MAX_HEADER_BYTES) >= 0:
        raise RequestError("the request line is not VERB SPAMC/1.x")
    if len(data) >= MAX_HEADER_BYTES:
        raise RequestError(f"the request headers exceed {MAX_HEADER_BYTES} bytes")
    if is_eof:
        raise RequestError("the request headers are truncated")
    return None


def _parse_headers(data: bytes | bytearray) -> dict[str, str]:
    fields = [line.decode(errors="replace").partition(":") for line in data.splitlines()]
    if not all(colon for _, colon, _ in fields):
        raise RequestError("a request header has no colon")
    return {name.strip().lower(): value.strip() for name, _, value in fields}


def _parse_content_length(headers: dict[str, str]) -> int | None:
    if "content-length" not in headers:
        return None
    if not re.fullmatch(r"[0-9]{1,20}", headers["content-length"]):
        raise RequestError("Content-length must be a non-negative integer")
    return int(headers["content-length"])


def _extract_body(data: bytes | bytearray, offset: int, length: int | None, is_eof: bool) -> bytes | None:
    received_bytes = len(data) - offset
    if max(received_bytes, length or 0) > MAX_MESSAGE_BYTES:
        raise RequestError(TOO_LARGE_ERROR, os.EX_DATAERR)
    if not is_eof and (length is None or received_bytes < length):
        return None
    length = received_bytes if length is None else length
    # Processing part of a message would return only that part to the client.
    if received_bytes < length or data[offset + length :].strip():
        raise RequestError(f"Content-length is {length}, but {received_bytes} bytes were received")
    return bytes(memoryview(data)[offset : offset + length])


def format_verdict_reply(request: Request, raw: bytes, rating: Rating) -> bytes:
    """Format the reply to a `request` whose verb asks for a verdict on `raw`."""
    verb, is_legacy_client = request.verb, request.version < (1, 3)
    ham_flag, spam_flag = ("No", "Yes") if verb == "REPORT_IFSPAM" else ("False", "True")
    spam_header = f"Spam: {spam_flag if rating.is_spam else ham_flag} ; {rating.score:.1f} / {REQUIRED_SCORE}"
    if verb == "CHECK":
        return format_reply([spam_header])
    if verb in ("PROCESS", "HEADERS"):
        header_section, message_body = add_verdict_headers(raw, rating)
        body = header_section + message_body if verb == "PROCESS" else header_section
    elif verb == "SYMBOLS":
        body = rating.symbol.encode() + (b"\r\n" if is_legacy_client else b"")
    else:
        body = _format_report(rating).encode() if verb == "REPORT" or rating.is_spam else b""
    length_header = f"Content-length: {len(body)}"
    if is_legacy_client:  # which reads only one header
        return format_reply([length_header if verb in ("PROCESS", "HEADERS") else spam_header], body)
    return format_reply([length_header, spam_header], body)


def _format_report(rating: Rating) -> str:
    """Format the report, then SpamAssassin's rule table, whose points some clients sum for the score.

    Reasons are factors and have no points, so one rule has the whole score. The table comes last, since
    Postal parses every line after the dashes as part of a rule.
    """
    report_lines = rating.format_report()
    description = report_lines[0][:MAX_RULE_DESCRIPTION_CHARACTERS]
    table = [
        RULE_ROW.format("pts", "rule name", "description"),
        RULE_ROW.format("-" * 4, "-" * 22, "-" * 50),
        RULE_ROW.format(f"{rating.score:.1f}", rating.symbol, description),
    ]
    return "\n".join([*report_lines, *table, ""])


def format_reply(headers: list[str], body: bytes = b"") -> bytes:
    return "\r\n".join(["SPAMD/1.1 0 EX_OK", *headers, "", ""]).encode() + body
