"""Non-MIME formats that mail clients display inline: S/MIME, TNEF, iCalendar and RTF.

Only a small subset of each is needed. It is parsed in linear time, which asn1crypto does not guarantee.
"""

import re
import struct
from collections.abc import Iterator

lazy from compressed_rtf import decompress
lazy from icalendar.parser import Contentlines

from spamfilter.mail.budget import WorkBudget
from spamfilter.mail.encoding import decode_text, get_codec
from spamfilter.mail.media_types import PLAIN, SMIME, TNEF, TNEF_RTF

# S/MIME (RFC 5652). The signed content follows its type's OID, as one octet string or a constructed one.
SIGNED_DATA_OID = bytes.fromhex("06092a864886f70d010702")
DATA_OID = bytes.fromhex("06092a864886f70d010701")
OCTET_STRING_TAG, CONSTRUCTED_TAG, CONTENT_TAG = b"\x04", b"\x24", b"\xa0"

# TNEF, Outlook's winmail.dat ([MS-OXTNEF]): a sequence of attributes, one of which lists MAPI properties.
TNEF_SIGNATURE = b"\x78\x9f\x3e\x22"
ATTRIBUTE_HEADER = struct.Struct("<xHxxI")  # id and length; the value and a two-byte checksum follow
BODY_ID, PROPERTIES_ID, FILE_DATA_ID, FILENAME_ID = 0x800C, 0x9003, 0x800F, 0x8010
TYPES_BY_PROPERTY_TAG = {
    b"\x1e\x00\x00\x10": b"text/plain",
    b"\x1f\x00\x00\x10": b"text/plain; charset=utf-16le",
    b"\x02\x01\x13\x10": b"text/html",
    b"\x1e\x00\x13\x10": b"text/html",
    b"\x1f\x00\x13\x10": b"text/html; charset=utf-16le",
    b"\x02\x01\x09\x10": TNEF_RTF,
}
BODY_PROPERTY = re.compile(b"(%s)\x01\0\0\0(....)" % b"|".join(map(re.escape, TYPES_BY_PROPERTY_TAG)), re.S)
STEPS_PER_COMPRESSED_BYTE = 3

VISIBLE_EVENT_PROPERTY = re.compile(r"(?:SUMMARY|DESCRIPTION|LOCATION|COMMENT|URL)[;:]", re.I)

RTF_TOKEN = re.compile(
    rb"([{}])|\\([a-z]{1,32}|\*)(-?\d{1,9})? ?|((?:[^\\{}]++|\\'[0-9a-fA-F]{2})++)|\\(.)", re.S
)
RTF_ESCAPE_OR_NEWLINE = re.compile(rb"\\'(..)|[\r\n]")
RTF_CODE_PAGE = re.compile(rb"\\ansicpg(\d{3,4})")
RTF_NON_TEXT_GROUPS = frozenset(b"* fonttbl colortbl stylesheet info pict object".split())
RTF_CHARACTERS = {
    **{b"par": "\n", b"line": "\n", b"row": "\n", b"\n": "\n", b"cell": " ", b"tab": " ", b"~": " "},
    **{b"lquote": "‘", b"rquote": "’", b"ldblquote": "“", b"rdblquote": "”", b"endash": "–", b"emdash": "—"},
    **{b"\\": "\\", b"{": "{", b"}": "}"},
}


def unpack_smime(data: bytes, budget: WorkBudget) -> list[bytes]:
    """Return the MIME part inside the opaque signature `data`. It is not verified: anyone can sign."""
    offset = data.find(DATA_OID + CONTENT_TAG)
    if offset < 0 or SIGNED_DATA_OID not in data[:30]:  # encrypted, or only certificates
        return []
    offset += len(DATA_OID)
    content = bytearray()
    while (tag := data[offset : offset + 1]) in (OCTET_STRING_TAG, CONSTRUCTED_TAG) or (
        tag == CONTENT_TAG and not content
    ):
        budget.spend(2)
        length, offset = _read_ber_length(data, offset + 1)
        if tag == OCTET_STRING_TAG:
            content += data[offset : offset + length]
            offset += length
    return [bytes(content)]


def _read_ber_length(data: bytes, offset: int) -> tuple[int, int]:
    """Return the length at `offset`, and the offset after it. A first byte over 127 counts further bytes."""
    first_byte = int.from_bytes(data[offset : offset + 1])
    if first_byte < 0x80:
        return first_byte, offset + 1
    end = offset + 1 + first_byte - 0x80
    return int.from_bytes(data[offset + 1 : end]), end


def unpack_tnef(data: bytes, budget: WorkBudget) -> list[bytes]:
    """Return the richest body in `data`, and its attachments, as MIME parts."""
    bodies: dict[bytes, bytes] = {}
    attachments, filename = [], b""
    for attribute_id, value in _iter_tnef_attributes(data, budget):
        if attribute_id == BODY_ID:
            bodies[PLAIN] = value
        elif attribute_id == PROPERTIES_ID:
            bodies.update(_iter_body_properties(value, budget))
        elif attribute_id == FILENAME_ID:
            filename = re.sub(rb'[\0\r\n"]', b"", value[-200:])
        elif attribute_id == FILE_DATA_ID:
            disposition = b'Content-Disposition: attachment; filename="%s"' % filename
            attachments.append(b"Content-Type: application/octet-stream\n%s\n\n%s" % (disposition, value))
    if not bodies:
        return attachments
    best_type = max(bodies, key=lambda media_type: (b"html" in media_type, media_type == TNEF_RTF))
    body = _decompress_rtf(bodies[best_type], budget) if best_type == TNEF_RTF else bodies[best_type]
    return [b"Content-Type: %s\n\n%s" % (best_type, body), *attachments]


def _iter_tnef_attributes(data: bytes, budget: WorkBudget) -> Iterator[tuple[int, bytes]]:
    offset = len(TNEF_SIGNATURE) + 2
    while data.startswith(TNEF_SIGNATURE) and offset + ATTRIBUTE_HEADER.size <= len(data):
        budget.spend(5)
        attribute_id, length = ATTRIBUTE_HEADER.unpack_from(data, offset)
        offset += ATTRIBUTE_HEADER.size
        yield attribute_id, data[offset : offset + length]
        offset += length + 2


def _iter_body_properties(properties: bytes, budget: WorkBudget) -> Iterator[tuple[bytes, bytes]]:
    """Find each body by its first eight bytes, so that the other `properties` need no parsing."""
    offset = 0
    while match := BODY_PROPERTY.search(properties, offset):
        budget.spend(2)
        offset = match.end() + int.from_bytes(match[2], "little")
        yield TYPES_BY_PROPERTY_TAG[match[1]], properties[match.end() : offset]


def _decompress_rtf(data: bytes, budget: WorkBudget) -> bytes:
    budget.spend(50 + STEPS_PER_COMPRESSED_BYTE * len(data))
    try:
        return decompress(data)
    except Exception:  # compressed_rtf raises plain Exception for corrupt input
        return b""


CONTAINER_UNPACKERS = frozendict({SMIME: unpack_smime, TNEF: unpack_tnef})


def extract_calendar_text(calendar: str, budget: WorkBudget) -> str:
    """Parse `calendar` line by line, since mail clients also display events with invalid dates."""
    budget.spend(2 * calendar.count("\n"))
    values = []
    lines = Contentlines.from_ical(calendar)  # type: ignore[no-untyped-call]
    for line in filter(VISIBLE_EVENT_PROPERTY.match, lines):
        budget.spend(20 + len(line))
        try:
            values.append(line.parts()[2])
        except ValueError:
            values.append(line.partition(":")[2])
    return "\n\n".join(values)


def extract_rtf_text(rtf: bytes, budget: WorkBudget) -> str:
    budget.spend(sum(map(rtf.count, (b"\\", b"{", b"}"))) * 2)
    code_page = RTF_CODE_PAGE.search(rtf)
    codec = (code_page and get_codec(b"cp" + code_page[1])) or "cp1252"
    chunks = []
    is_text_group = [True]  # for each open group
    fallback_bytes = 0  # a \u character is followed by a substitute for programs without Unicode
    for brace, control_word, argument, text, symbol in map(re.Match.groups, RTF_TOKEN.finditer(rtf)):
        if brace == b"{":
            is_text_group.append(is_text_group[-1])
        elif brace and len(is_text_group) > 1:
            is_text_group.pop()
        elif control_word in RTF_NON_TEXT_GROUPS:
            is_text_group[-1] = False
        elif not is_text_group[-1]:
            continue
        elif text:
            data = RTF_ESCAPE_OR_NEWLINE.sub(lambda match: bytes.fromhex(match[1] or b""), text)
            chunks.append(decode_text(data[fallback_bytes:], codec))
        elif control_word == b"u" and argument:
            chunks.append(chr(int(argument) % 0x10000))
        else:
            chunks.append(RTF_CHARACTERS.get(control_word or symbol, ""))
        fallback_bytes = control_word == b"u"
    return "".join(chunks).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
