"""The selection of MIME parts: next to blank parts or images, and inside containers."""

import binascii
import csv
import struct
from pathlib import Path

import pytest
from compressed_rtf import compress

from spamfilter.mail.message import parse_message
from spamfilter.tokens.feature_set import ALL_FEATURES
from tests.mail.builders import HTML_HEADER, build_base64_part, build_multipart, extract_words
from tests.support import generate_messages

FIXTURES = Path(__file__).with_name("fixtures")
EXPECTED_ROWS = [*csv.reader((FIXTURES / "expected.tsv").read_text().splitlines(), "excel-tab")][1:]
ATTACHMENT_HEADER = "Content-Disposition: attachment\n"
CALENDAR_PART = (
    "Content-Type: text/calendar\n\nBEGIN:VEVENT\nDTSTART:never\nSUMMARY;LANGUAGE=en:b\n uy\n"
    'DESCRIPTION;ALTREP="cid:x":\\nnow\nUID:unread\nEND:VEVENT'
)
HTML_PART = b"Content-Type: text/html\r\n\r\n<p>buy now"
PADDING = " ".join(f"word{index}" for index in range(100))


def build_smime_part(content):
    """Wrap `content` in opaque S/MIME with indefinite lengths, as mail clients stream it."""
    prefix = "3080 06092a864886f70d010702 a080 3080 020101 3100 3080 06092a864886f70d010701 a080 2480"
    chunks = b"".join(b"\x04\x81%c%s" % (len(chunk), chunk) for chunk in (content[:9], content[9:]))
    return build_base64_part(
        "application/pkcs7-mime; smime-type=signed-data", bytes.fromhex(prefix) + chunks + bytes(12)
    )


def build_tnef_part(*attributes, content_type="application/ms-tnef"):
    stream = b"".join(
        struct.pack("<BII", 1, attribute_id, len(value)) + value + b"\0\0"
        for attribute_id, value in attributes
    )
    return build_base64_part(content_type, b"\x78\x9f\x3e\x22\x01\x00" + stream)


def build_mapi_attribute(tag, value):
    return 0x69003, struct.pack("<IIII", 1, tag, 1, len(value)) + value


def uuencode_file(name, content):
    lines = b"".join(binascii.b2a_uu(content[offset : offset + 45]) for offset in range(0, len(content), 45))
    return f"begin 644 {name}\n{lines.decode()}`\nend\n"


@pytest.mark.parametrize(
    "blank", ["\n \n", f"{HTML_HEADER}<p>&nbsp;&zwnj;</p>", f"{HTML_HEADER}<img src=a width=1 height=1>"]
)
@pytest.mark.parametrize(
    ("subtype", "sibling"),
    [
        ("alternative", "\nbuy now"),
        ("alternative", CALENDAR_PART),
        ("related", f"{HTML_HEADER}buy now"),
        ("mixed", f"{ATTACHMENT_HEADER}{HTML_HEADER}buy now"),
        ("mixed", f"{ATTACHMENT_HEADER}Content-Type: message/rfc822\n\nSubject: a\n\nbuy now"),
    ],
)
def test_blank_part_does_not_hide_its_sibling(blank, subtype, sibling):
    assert (
        extract_words(build_multipart(subtype, blank, sibling))
        == extract_words(build_multipart(subtype, sibling, blank))
        == ["buy", "now"]
    )


@pytest.mark.parametrize(
    "raw",
    [
        CALENDAR_PART,
        build_smime_part(HTML_PART),
        build_multipart(
            "mixed", "\nbuy", ATTACHMENT_HEADER + build_smime_part(b"Content-Type: text/plain\n\nnow")
        ),
        build_tnef_part((0x2800C, b"buy now\0")),
        build_tnef_part(build_mapi_attribute(0x1000001F, "buy now".encode("utf-16le"))),
        build_tnef_part(
            (0x2800C, b"decoy"), build_mapi_attribute(0x10130102, b"<p>buy now<p hidden>padding")
        ),
        build_tnef_part(
            build_mapi_attribute(
                0x10090102, compress(rb"{\rtf1{\fonttbl{\f0 Arial;}}{\*\htmltag <p>}b\'75y\par n\u111?w}")
            )
        ),
        build_tnef_part((0x18010, b"a.htm\0"), (0x6800F, b"<p>buy now")),
        build_tnef_part((0x2800C, b"buy now"), content_type="application/octet-stream; name=winmail.dat"),
        "Content-Transfer-Encoding: x-uuencode\n\n" + uuencode_file("a", b"buy" + b" " * 100 + b"now"),
        "Subject: a\n\n" + uuencode_file("a.html", b"<p>buy now"),
        "Subject: a\n\nbuy\n" + uuencode_file("a.gif", bytes(range(200))) + "now",
        "Content-Type: text/plain; format=flowed; DelSp=Yes\n\nb \nuy  \nnow",
        build_base64_part("multipart/mixed; boundary=b", b"--b\r\n" + HTML_PART + b"\r\n--b--"),
        "Content-Transfer-Encoding: base64\n" + build_multipart("mixed", "\nbuy now"),
        'From: a@b.c\nContent-Type: multipart/mixed;\nboundary="b"\nSubject: a\n\n--b\n\nbuy now',
        build_multipart(
            "mixed",
            "Content-Type: text/html;\ncharset=utf-8\nContent-Transfer-Encoding: base64\n\nYnV5IG5vdw",
        ),
        "Content-Type: (a) multipart/(b (c))mixed; (boundary=no) boundary=(d)b\n\n--b\n\nbuy now",
        "Content-Type: multipart/mixed; boundary*1=c; boundary*0=b\n\n--bc\n\nbuy now",
        "Content-Transfer-Encoding: 8bit (was base64)\n\nbuy now",
        build_base64_part("application/octet-stream; name=A.HTM", b"<p>buy now"),
        build_base64_part("application/octet-stream; name=a.eml", HTML_PART),
    ],
)
def test_content_that_clients_display_is_extracted(raw):
    assert extract_words(raw) == ["buy", "now"]


@pytest.mark.parametrize("content_type", ["application/pkcs7-mime", "application/ms-tnef"])
def test_corrupt_container_is_an_attachment(content_type):
    message = parse_message(build_base64_part(content_type, bytes(range(256))).encode())
    assert (message.text, message.attachments) == ("", [f"{content_type} "])


@pytest.mark.parametrize(
    "content_type", ["text/rtf", "application/octet-stream; name=a.eml", "application/binary; name=a.txt"]
)
def test_attachment_text_is_excluded(content_type):
    message = parse_message(
        build_multipart("mixed", "\nshown", f"Content-Type: {content_type}\n\n{PADDING}").encode()
    )
    assert (message.text, len(message.attachments)) == ("shown", 1)


def test_blank_message_falls_back_to_hidden_text():
    assert extract_words(f"{HTML_HEADER}<style>a{{}}</style><p hidden>buy now") == ["buy", "now"]


def test_message_with_only_hidden_text_is_never_ham(small_model):
    ham_text = generate_messages(1)[0][1].decode().partition("\n\n")[2]
    assert small_model.classify(f"{HTML_HEADER}<p>{ham_text}").verdict == "ham"
    verdict = small_model.classify(f"{HTML_HEADER}<p hidden>{ham_text}")
    assert (verdict.verdict, verdict.reason) == ("unsure", "all its words are hidden from its reader")
    assert parse_message(f"{HTML_HEADER}<p>:-)".encode()).warning is None


def test_image_only_message_uses_alt_text_and_image_map():
    message = parse_message(
        f"{HTML_HEADER}<img src=a alt='Buy now' usemap=#m><map name=m><area href=shop>".encode()
    )
    assert (message.text, message.links) == ("Buy now", ["a", "shop"])


@pytest.mark.parametrize(
    "raw",
    [
        f"{HTML_HEADER}<img src=a alt='{PADDING}'>",
        HTML_HEADER + "".join(f"<img src=a alt={word}>" for word in PADDING.split()),
        f"{HTML_HEADER}<img src=a><img src=b alt=word1 width=1><img src=c alt=word2 hidden>",
        f"{HTML_HEADER}Claim your prize<img src=a alt=word1>",
        f"{HTML_HEADER}<img src=a><p hidden>{PADDING}",
        build_multipart("alternative", f"\n{PADDING}", f"{HTML_HEADER}<img src=a>"),
        build_multipart(
            "mixed", f"{HTML_HEADER}<p hidden>{PADDING}", build_base64_part("application/pdf", b"%PDF")
        ),
    ],
)
def test_image_only_message_excludes_padding(raw):
    assert not any(word.startswith("word") for word in extract_words(raw))


@pytest.mark.parametrize("subtype", ["mixed", "alternative"])
def test_invitation_is_read_once_beside_short_note_only(subtype):
    invitations = (CALENDAR_PART, ATTACHMENT_HEADER + CALENDAR_PART)
    short_message = build_multipart(subtype, f"{HTML_HEADER}Invited", *invitations)
    assert extract_words(short_message) == ["invited", "buy", "now"]
    assert extract_words(build_multipart(subtype, HTML_HEADER + PADDING, invitations[1])) == PADDING.split()


def test_svg_is_read_only_without_body():
    svg = build_base64_part("application/octet-stream; name=a.SVG", b"<svg><text>buy now</text></svg>")
    assert extract_words(build_multipart("mixed", "\n", svg)) == ["buy", "now"]
    assert extract_words(build_multipart("mixed", "\nhello", svg)) == ["hello"]


@pytest.mark.parametrize("disposition", ["", ATTACHMENT_HEADER])
def test_attached_message_is_listed_with_its_attachments(disposition):
    inner = build_multipart("related", "\nhello", build_base64_part("application/pdf; name=b.pdf", b"%PDF"))
    raw = build_multipart(
        "mixed", "\nhi", f"{disposition}Content-Type: message/rfc822; name=a.eml\n\n{inner}"
    )
    assert parse_message(raw.encode()).attachments == ["message/rfc822 a.eml", "application/pdf b.pdf"]


def test_text_hidden_behind_an_image_has_its_own_field():
    message = parse_message(f"{HTML_HEADER}<img src=a><p hidden>Dear Ann".encode())
    assert ALL_FEATURES.build_normalized_text(message, "").endswith(b"\nunseen\tdear ann")


@pytest.mark.parametrize(("filename", "expected_tokens", "unexpected_token"), EXPECTED_ROWS)
def test_fixture_yields_expected_tokens(filename, expected_tokens, unexpected_token):
    message = parse_message((FIXTURES / filename).read_bytes())
    normalized_text = ALL_FEATURES.build_normalized_text(message, message.get_header(b"subject")).decode()
    lines = [line.split("\t") for line in normalized_text.split("\n")]
    tokens = {f"{field}:{word}".lstrip(":") for field, text in lines for word in text.split()}
    assert tokens.issuperset(expected_tokens.split())
    assert unexpected_token not in tokens
