"""The media type of a MIME part, from its Content-Type or its filename."""

import re

PLAIN, HTML, RTF, CALENDAR = b"text/plain", b"text/html", b"text/rtf", b"text/calendar"
MESSAGE, SMIME, TNEF = b"message/rfc822", b"application/pkcs7-mime", b"application/ms-tnef"
SVG = b"image/svg+xml"
TNEF_RTF = b"text/x-tnef-rtf"  # displayed inline, unlike other RTF

MEDIA_TYPE = re.compile(rb"\s*([\w.+-]+)\s*/\s*([\w.+-]+)")
GENERIC_TYPES = (b"application/octet-stream", b"application/unknown", b"application/binary")
TYPES_BY_EXTENSION = {
    **dict.fromkeys(("htm", "html", "shtml", "xhtml"), HTML),
    **dict.fromkeys(("eml", "mht", "mhtml"), MESSAGE),
    "txt": PLAIN,
    **dict.fromkeys(("ics", "ical", "vcs"), CALENDAR),
    "svg": SVG,
    "rtf": RTF,
    "p7m": SMIME,
    "dat": TNEF,
}
TYPE_ALIASES = {
    b"message/global": MESSAGE,
    b"application/xhtml+xml": HTML,
    b"application/ics": CALENDAR,
    b"text/x-vcalendar": CALENDAR,
    b"application/rtf": RTF,
    TNEF_RTF: RTF,
    b"application/x-pkcs7-mime": SMIME,
    b"application/vnd.ms-tnef": TNEF,
}


def parse_media_type(content_type: bytes) -> bytes:
    match = MEDIA_TYPE.match(content_type.lower())
    return b"%s/%s" % match.groups() if match else PLAIN


def guess_media_type(filename: str) -> bytes | None:
    return TYPES_BY_EXTENSION.get(filename.rpartition(".")[2].lower())
