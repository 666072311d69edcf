import base64
import json
import quopri
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter import read
from spamfilter.mail.fingerprint import compute_message_id
from spamfilter.mail.message import parse_message
from spamfilter.mail.mime import iter_attached_messages, parse_mime_tree
from spamfilter.tokens.normalization import normalize_words
from tests.mail.builders import HTML_HEADER, build_multipart, extract_words

ENCODERS = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring, "8bit": bytes}
MESSAGE = b"From: a@example.org\nSubject: Plans\nMessage-ID: <1@example.org>\n\nHello\nFrom now on\n"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize(
    ("text", "charset"),
    [("Grüße café", "utf-8"), ("Grüße café", "ISO-8859-1"), ("免费 發票", "gb2312"), ("привет", "koi8-r")],
)
def test_text_is_independent_of_encoding(text, charset, encoding, line_end):
    body = ENCODERS[encoding](f"{text}\n".encode(charset.replace("gb2312", "gbk")) * 20)
    headers = f'Content-Type: text/plain;\n charset="{charset}"\nContent-Transfer-Encoding: {encoding}\n\n'
    assert (
        extract_words((headers.encode() + body).replace(b"\n", line_end)) == extract_words(text.encode()) * 20
    )


@pytest.mark.parametrize(
    "raw",
    [
        "Content-Transfer-Encoding: base64\n\nYnV5IG5vdw",
        "Content-Transfer-Encoding: BASE64 \n\nYnV5IA==\nbm93\n",
        "Content-Transfer-Encoding: base64\n\nYnV5!!IG5v dw==\n",
        "Content-Transfer-Encoding: quoted-printable\n\nbu=  \ny=20now",
        "Content-Type: multipart/mixed\n\nbuy now",
        "Content-Type: multipart/mixed; boundary=absent\n\nbuy now",
        "Content-Type: multipart/mixed; boundary=b\n\n--b\n\nbuy now",
        "Content-Type: multipart/mixed; boundary=b\n\n--b \nbuy now\n--b--\nunseen epilogue",
        "Content-Type: multipart/mixed; boundary=b\n\n--b\n\nbuy\n--b\nContent-Type: TEXT/HTML\n\n<p>now",
        "Content-Type: text\n\nbuy now",
        "Subject: no empty line\nbuy now",
        "From: a@example.org\nTo: b@example.org,\nc@example.org\nContent-Type: text/html\n\n<p>buy now",
    ],
)
def test_malformed_message_yields_displayed_text(raw):
    assert extract_words(raw.encode()) == ["buy", "now"]


@pytest.mark.parametrize(
    "text",
    [
        "Dear friend: you won",
        "Note: call me\n\nsoon",
        "Date: tonight?",
        "Winner: claim cash\nDate: today\ncall now",
        "To: you\nDate: tonight we win",
        "From me to you\nwith love",
        "http://a.example",
    ],
)
def test_bare_text_is_all_body(text):
    assert parse_message(text.encode()).text == text


def test_only_the_richest_alternative_is_extracted():
    decoy, html_part = "Content-Type: text/plain\n\ndecoy", "Content-Type: text/html\n\n<p>shown"
    assert extract_words(build_multipart("alternative", decoy, html_part).encode()) == ["shown"]
    assert extract_words(build_multipart("alternative", html_part, decoy).encode()) == ["shown"]
    assert extract_words(
        build_multipart("alternative", decoy, build_multipart("related", html_part, decoy)).encode()
    ) == ["shown"]


def test_undisplayed_parts_are_excluded():
    assert extract_words(
        build_multipart("mixed", "\nshown", "Content-Type: text/x-foo\n\ndecoy").encode()
    ) == ["shown"]
    related = build_multipart("related", "\ndecoy", "Content-ID: <b>\n\nshown").replace(
        ";", '; start="<b>";', 1
    )
    assert extract_words(related.encode()) == ["shown"]
    assert extract_words(
        build_multipart("related", "\nshown", "Content-Type: text/html\n\ndecoy").encode()
    ) == ["shown"]


def test_windows_charset_name_is_supported():
    assert parse_message("Content-Type: text/plain; charset=windows-874\n\nฟรี".encode("cp874")).text == "ฟรี"


def test_attachment_text_is_used_only_without_a_body():
    attachment = "Content-Disposition: attachment; filename*=utf-8''n%C3%B6tes.txt\n\npadding"
    message = parse_message(build_multipart("mixed", "\nshown", attachment).encode())
    assert (message.text, message.attachments) == ("shown", ["text/plain nötes.txt"])
    assert extract_words(build_multipart("mixed", attachment).encode()) == ["padding"]


@pytest.mark.parametrize(
    "copy",
    [
        MESSAGE.replace(b"\n", b"\r\n"),
        MESSAGE.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf\n" + MESSAGE,
        b"From a@example.org Thu Jan  1 00:00:00 2026\n" + MESSAGE.replace(b"\nFrom ", b"\n>From ") + b"\n",
        b"Return-Path: <a@example.org>\nReceived: by mx\nStatus: RO\nX-Spam-Status: Yes,\n\tscore=9\n"
        + MESSAGE,
        MESSAGE.replace(b"Subject: ", b"Subject: [SPAM] "),
    ],
)
def test_message_id_is_stable_in_transit(copy):
    assert parse_message(copy).id == parse_message(MESSAGE).id


@pytest.mark.parametrize("replacement", [(b"Hello", b"Howdy"), (b"<1@", b"<2@"), (b"Plans", b"Re: Plans")])
def test_message_id_distinguishes_messages(replacement):
    assert parse_message(MESSAGE.replace(*replacement)).id != parse_message(MESSAGE).id


@pytest.mark.parametrize(
    ("raw", "expected_id"),
    [
        (MESSAGE, "47003a41f7e3d552b08f95de760a7e42"),
        (b"bare text", "f36a429d8b3683ac2c08e1f564f97f01"),
        (b"Subject: Re: [SPAM] a\n\nb", "a52e9cace1126fde14e6836270136ab4"),
        (b"Subject: =?utf-8?q?=5BSPAM=5D?=\n\nb", "df6519ce27da499d4409461babea6c8c"),
        (
            b"From: a@b.c\nContent-Type: multipart/mixed;\nboundary=b\n\n--b\n\nc",
            "1c5b50abd54ad6fcdcf8f2325b891794",
        ),
    ],
)
def test_message_id_matches_released_versions(raw, expected_id):
    assert compute_message_id(raw) == parse_message(raw).id == expected_id


@pytest.mark.parametrize(
    "subject",
    [
        "Re: ***SPAM*** lunch",
        "Re: [Spam 5.2] {Spam?} lunch",
        "Re: SPAM: lunch",
        "[!!Spam] [?? Probable Spam] Re: lunch",
        "[K7 Spam detected by the gateway] Re: lunch",
        "[***SPAM*** Score/Req: 05.1/5.0] Re: lunch",
        "*****SPAM(5.2)***** Re: lunch",
        "(This may be spam) Re: <<Junk E-mail>> lunch",
        "Re: [Norton AntiSpam] ==SPAM== lunch (spam (5.2))",
        "!!! SPAM !!! Re: [SPAMVERDACHT] lunch",
        "【迷惑メール】 Re: [СПАМ] lunch",
        "[BULK] Re: [Suspicious Message] {Phishing?} lunch",
        "Re: lunch [Possible Spam]",
        "⚠SPAM⚠ Re: lunch",
        "⚠️ Possible spam ⚠️Re: lunch",
        "Re: ►Phishing◄ lunch 🚫 Junk mail 🚫",
        "^spam^ Re: >>SPAM 5.2<< lunch -SPAM-",
        "⟦СПАМ⟧: Re: |Spam| _SPAM_ lunch",
        "=?utf-8?b?UmU6IFtTUEFNXSBsdW5jaA==?=",
        "=?utf-8?q?=5BSPAM=5D?= Re: lunch",
    ],
)
def test_spam_tag_is_stripped_from_subject(subject):
    assert parse_message(f"Subject: {subject}\n\nhello".encode()).get_header(b"subject") == "Re: lunch"


@pytest.mark.parametrize(
    "subject",
    [
        "[SpamAssassin] news",
        "Too much spam: help",
        "Eggs (spam is extra)",
        "[PATCH bulk 1/2] C++ and C#",
        "[PATCH] junk [v2]",
        "🔥 Stop spam today 🔥",
        "eggs / spam / ham",
        "“Spam” and ANTI-SPAM!",
        "#spam-free",
    ],
)
def test_word_spam_in_subject_is_kept(subject):
    assert parse_message(f"Subject: {subject}\n\nhello".encode()).get_header(b"subject") == subject


@pytest.mark.parametrize(
    "charset", ["cp037", "cp500", "utf-32", "utf-16", "johab", "x-user-defined", "rot13"]
)
def test_unsupported_charset_is_ignored(charset):
    assert extract_words(f"Content-Type: text/plain; charset={charset}\n\nbuy now".encode()) == ["buy", "now"]


@pytest.mark.parametrize(
    "declaration",
    [
        "Content-Type: text/plain; charset=iso-8859-2\n\n",
        build_multipart("mixed", "Content-Type: text/plain; charset=(Polish) latin2\n\n"),
        f"{HTML_HEADER}<meta http-equiv=Content-Type content='text/html; charset=iso-8859-2'>",
    ],
)
@pytest.mark.parametrize("codec", ["iso-8859-2", "utf-8"])
def test_body_charset_applies_to_unencoded_headers(declaration, codec):
    assert parse_message(f"Subject: weź\n{declaration}".encode(codec)).get_header(b"subject") == "weź"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Your \u202eezirp gib\u202c waits\nhere", "Your big prize waits\nhere"),
        ("\u202eezirp\nwaits", "prize\nwaits"),
        ("\u202ee\u202driz\u202cp\u202c", "prize"),
        ("\u2067ze\u200fpri\u2069", "prize"),
        ("\u202eא ezirp gib", "big prize א"),
        ("\u202bHello there\u202c", "Hello there"),
        ("\u202eשלום עולם\u202c", "שלום עולם"),
        ("\u202bمرحبا Google بكم\u202c", "مرحبا Google بكم"),
    ],
)
def test_bidi_text_is_in_reading_order(body, expected):
    message = parse_message(f"Subject: \u202eolleH\n\n{body}".encode())
    assert (message.get_header(b"subject"), message.text) == ("Hello", expected)


def test_attached_message_keeps_its_id():
    forward = build_multipart("mixed", "\nsee this", f"Content-Type: message/rfc822\n\n{MESSAGE.decode()}")
    [attached] = iter_attached_messages(parse_mime_tree(forward.encode()))
    assert parse_message(attached).id == parse_message(MESSAGE).id


FRAGMENTS = st.sampled_from(
    b"\n|\r\n|\n\n|--b\n|--b--\n|Subject: |Content-Type: |multipart/mixed; boundary=b|message/rfc822"
    b"|text/html|; charset=utf-16|; charset=utf-7|+2AA-|Content-Transfer-Encoding: base64\n|=?utf-8?b?|?=|="
    b"|<p style=|<style>|color:rgba(1,2,3,.|font-size:|{|}|\xff|\0|; name*0*=|<a href=".split(b"|")
)


@given(st.lists(FRAGMENTS | st.binary(max_size=5), max_size=40).map(b"".join))
def test_parsing_is_independent_of_line_ends(raw):
    raw = raw.replace(b"\r", b"")
    assert extract_words(raw) == extract_words(raw.replace(b"\n", b"\r\n"))


def test_lone_surrogates_are_replaced():
    assert parse_message(b"Subject: =?utf-7?q?a+2AA-?=\n\n").get_header(b"subject") == "a?"


def test_every_format_sample_gets_a_verdict(corpora, small_model):
    files = [path for path in (corpora / "formats").rglob("*") if path.suffix in (".eml", ".txt", ".gz")]
    verdicts = list(small_model.classify_all(mail for path in files for mail in read(path)))
    assert len(verdicts) > 650
    assert all(verdict.id for verdict in verdicts)


def test_displayed_words_match_stalwart(corpora):
    missing_by_file, checked_count = {}, 0
    for path in (corpora / "formats/stalwart/resources/eml").glob("*/*.eml"):
        expected = json.loads(path.with_suffix(".json").read_text())
        actual_words = set(extract_words(path.read_bytes()))
        for index in expected["html_body"]:
            body = expected["parts"][index]["body"]
            if isinstance(body, dict) and (text := body.get("Text") or body.get("Html")):
                if "Html" in body:
                    text = parse_message(f"Content-Type: text/html; charset=utf-8\n\n{text}".encode()).text
                checked_count += 1
                if "\ufffd" not in text and (
                    missing := set(normalize_words(text).decode().split()) - actual_words
                ):
                    missing_by_file[re.sub(".*eml/", "", str(path))] = sorted(missing)[:8]
    assert checked_count > 50
    # The first has uuencoded files in its text. The others have several plain alternatives.
    assert missing_by_file.keys() == {"legacy/049.eml", "thirdparty/000.eml", "thirdparty/001.eml"}
