"""Decode charsets, transfer encodings and encoded words. Malformed input gives partial text, not an error."""

import binascii
import codecs
import re
import string
from contextlib import suppress
from functools import lru_cache

import webencodings
lazy import chardet

# Mail clients accept these charset labels besides those of the WHATWG Encoding Standard. "ASCII" is so often
# wrong that it counts as undeclared, as does "UTF-16", which is either wrong or has a byte-order mark.
CODECS_BY_MAIL_CHARSET = {
    **dict.fromkeys(("ascii", "us-ascii", "ansi_x3.4-1968", "utf-16", "unicode", "ucs-2"), ""),
    **dict.fromkeys(("utf-7", "unicode-1-1-utf-7"), "utf-7"),
    **dict.fromkeys(("iso-2022-kr", "csiso2022kr"), "iso2022_kr"),
    **{f"cp{code_page}": f"cp{code_page}" for code_page in (850, 874, 932, 936, 949, 950)},
    "ibm850": "cp850",
    "hz-gb-2312": "hz",
    "iso-2022-jp-2": "iso2022_jp_ext",
}
# Senders often declare a subset of the charset that they use.
SUPERSET_CODECS = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext", "replacement": "", "x-user-defined": ""}
CODECS_BY_BOM = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
ESCAPE_BYTE = 0x1B  # ISO-2022-JP encodes Japanese in 7 bits, with escape sequences
PLAIN_ASCII_BYTES = bytes(byte for byte in range(128) if byte != ESCAPE_BYTE)
DETECTION_SAMPLE_BYTES = 2000
MIN_NON_ASCII_BYTES = 3  # fewer are no evidence for detection, and are usually a Western "£" or "é"
# Only the charsets that are common in mail: each rarer candidate causes misdetection of short texts.
CANDIDATE_CODECS = (
    "utf-8 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp874 iso8859-2 iso8859-7 koi8-r koi8-u"
    " gb18030 big5hkscs cp932 euc-jp cp949 iso2022_jp"
).split()
NON_BASE64_BYTES = re.sub(rb"[A-Za-z0-9+/]", b"", bytes(range(256)))
UNPADDED_RUN = re.compile(rb"[^=]++")
SOFT_BREAK_WITH_SPACES = re.compile(rb"=[ \t][ \t]*+\n")
# Only the last lines may be short, so that upper-case text does not match.
UUENCODED_FILE = re.compile(
    rb"^begin [0-7]{3,4} (?P<name>.++)\n(?P<lines>(?:M[ -`]{50,62}+\n)*+(?:[ -`]{1,62}+\n){0,2}+)\n?end\b",
    re.M,
)
UU_LENGTH_PREFIX = re.compile(rb"\n.?")
BASE64_DIGITS = (string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/").encode()
UU_TO_BASE64 = bytes.maketrans(bytes(range(32, 97)), BASE64_DIGITS + b"A")
# Some senders leave "?" unescaped. It belongs to the text unless it starts another word or ends this one;
# "?=" does not end the word if it continues as an escape, as in "?=20".
BARE_QUESTION_MARK = rb"\?(?!=|(?<==\?)[\w.:*-]{1,61}+\?[bBqQ]\?)|\?(?==[0-9A-F]{2}[^\s?]*+\?{1,9}=)"
ENCODED_WORD = re.compile(
    rb"=\?([\w.:-]{1,40})(?:\*[\w-]{0,20})?\?([bBqQ])\?((?:[^?]++|%s)*+)\?=" % BARE_QUESTION_MARK
)


def decode_text(data: bytes, codec: str = "") -> str:
    """Decode `data` as a browser does: by its byte-order mark, else by `codec`, else by detection."""
    if not codec and is_plain_ascii(data):
        return data.decode()
    codec = CODECS_BY_BOM.get(data[:3]) or CODECS_BY_BOM.get(data[:2]) or codec or _detect_codec(data)
    text = data.decode(codec, "replace").removeprefix("\ufeff")
    return text.encode(errors="replace").decode() if codec == "utf-7" else text  # UTF-7 allows surrogates


def is_plain_ascii(data: bytes) -> bool:
    return data.isascii() and ESCAPE_BYTE not in data


def _detect_codec(data: bytes, declared_codec: str = "") -> str:
    """Try UTF-8, then `declared_codec`, and last chardet, which takes 0.1 s to load."""
    start = max(len(data) - len(data.lstrip(PLAIN_ASCII_BYTES)) - 100, 0)
    sample = data[start : start + DETECTION_SAMPLE_BYTES]
    with suppress(UnicodeDecodeError):
        if not codecs.utf_8_decode(sample, "strict", len(sample) < DETECTION_SAMPLE_BYTES)[0].isascii():
            return "utf-8"
    if declared_codec:
        return declared_codec
    if len(sample.translate(None, PLAIN_ASCII_BYTES)) < MIN_NON_ASCII_BYTES and ESCAPE_BYTE not in sample:
        return "cp1252"
    detected = chardet.detect(sample, include_encodings=CANDIDATE_CODECS, compat_names=False)
    return detected["encoding"] or "cp1252"


def get_codec(charset: bytes) -> str:
    """Return Python's name for `charset`, or "" if mail clients do not support it."""
    return _look_up_codec(charset[:40].decode("latin-1").strip(" \t\n'").lower()) if charset else ""


@lru_cache(256)
def _look_up_codec(charset: str) -> str:
    if charset in CODECS_BY_MAIL_CHARSET:
        return CODECS_BY_MAIL_CHARSET[charset]
    encoding = webencodings.lookup(charset)
    codec = encoding.codec_info.name if encoding else ""
    return SUPERSET_CODECS.get(codec, codec)


def decode_transfer_encoding(body: bytes, transfer_encoding: bytes) -> bytes:
    if b"base64" in transfer_encoding:
        return decode_base64(body)
    if b"quoted" in transfer_encoding:
        return binascii.a2b_qp(SOFT_BREAK_WITH_SPACES.sub(b"=\n", body))
    if b"uue" in transfer_encoding and (match := UUENCODED_FILE.search(body)):
        return _decode_uuencoding(match["lines"])
    return body


def _decode_uuencoding(lines: bytes) -> bytes:
    """Decode `lines` as base64 with another alphabet and a length prefix on each line."""
    digits = UU_LENGTH_PREFIX.sub(b"", b"\n" + lines).translate(UU_TO_BASE64)
    return decode_base64(digits).rstrip(b"\0")


def decode_base64(data: bytes) -> bytes:
    """Decode each padded run of `data` separately: some senders encode per line, and lists add footers."""
    decoded = bytearray()
    for run in UNPADDED_RUN.finditer(data):
        digits = run[0].translate(None, NON_BASE64_BYTES)
        decoded += binascii.a2b_base64((digits[:-1] if len(digits) % 4 == 1 else digits) + b"==")
    return bytes(decoded)


def decode_header(value: bytes, body_codec: str = "") -> str:
    """Decode `value` and its encoded words (RFC 2047). `body_codec` is the fallback for unencoded bytes.

    >>> decode_header(b"Re: =?utf-8?q?caf=C3?= =?utf-8?b?qQ==?= au lait")
    'Re: café au lait'
    """
    if is_plain_ascii(value) and value.find(b"=?") < 0:
        return value.decode()
    runs: list[tuple[str, bytearray]] = []  # adjacent words are joined, since a character may span two
    chunks = ENCODED_WORD.split(value)
    for index in range(0, len(chunks) - 1, 4):
        unencoded, charset, encoding, data = chunks[index : index + 4]
        if unencoded.strip():
            runs.append(("", bytearray(unencoded)))
        if not runs or runs[-1][0] != get_codec(charset):
            runs.append((get_codec(charset), bytearray()))
        runs[-1][1].extend(decode_base64(data) if encoding in b"bB" else binascii.a2b_qp(data, header=True))
    runs.append(("", bytearray(chunks[-1])))
    default_codec = _detect_header_codec(b" ".join([data for codec, data in runs if not codec]), body_codec)
    return "".join(decode_text(bytes(data), codec or default_codec) for codec, data in runs)


def _detect_header_codec(value: bytes, body_codec: str) -> str:
    """Detect the codec of `value`, which may be ASCII or UTF-8 (RFC 6532) regardless of `body_codec`."""
    declared_codec = "" if body_codec.startswith("utf") else body_codec
    return "" if is_plain_ascii(value) else _detect_codec(value, declared_codec)
