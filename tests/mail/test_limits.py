"""Pathological messages: parsing does bounded work, and still extracts the text."""

import resource
from base64 import encodebytes

import pytest

from spamfilter.errors import LimitError
from spamfilter.mail.message import parse_message
from tests.mail.builders import extract_words
from tests.support import run_json_command

HTML_HEADER = b"Content-Type: text/html\n\n"
MEGABYTE = 10**6


def build_nested_multiparts(depth):
    return b"".join(
        b"Content-Type: multipart/mixed; boundary=b%d.\n\n--b%d.\n" % (level, level) for level in range(depth)
    )


def limit_resources():
    """Limit memory and CPU time, which load does not affect. Only quadratic parsing reaches the limit."""
    resource.setrlimit(resource.RLIMIT_DATA, (1500 * MEGABYTE,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def build_attributes(count):
    return b" ".join(b"a%d" % index for index in range(count))


WITHIN_LIMITS = {
    "long address list": lambda: b"Subject: a\nTo: " + b"x@example.org, " * 60_000 + b"\n\ncash",
    "run of semicolons": lambda: b"Subject: a\nContent-Type: text/plain" + b";" * 900_000 + b"\n\ncash",
    "run of spaces": lambda: b"Subject: a\nContent-Type: text/plain; charset" + b" " * 900_000 + b"\n\ncash",
    "many headers": lambda: b"Subject: a\n" + b"Received: x\n" * 80_000 + b"\ncash",
    "encoded words": lambda: b"Subject: " + b"=?utf-8?q?a" * 80_000 + b"\n\ncash",
    "combining marks": lambda: b"cash a" + "\u0301\u0316".encode() * 400_000,
    "large attachment": lambda: (
        build_nested_multiparts(1) + b"\ncash\n--b0.\nContent-Type: image/png\n\n" + b"A" * 50 * MEGABYTE
    ),
    "base64 padding": lambda: b"Content-Transfer-Encoding: base64\n\nY2FzaCAg" + b"=A" * 2 * MEGABYTE,
    "soft breaks": lambda: b"Content-Transfer-Encoding: quoted-printable\n\ncash =" + b" " * 900_000,
    "wide HTML": lambda: HTML_HEADER + b"<div><b>cash</b></div>" * 40_000,
    "table with unclosed tags": lambda: (
        HTML_HEADER + b"<table>" + b"<tr><td><font size=2>cash</td><td><b>$5</td></tr>" * 5000
    ),
    "long selector": lambda: (
        HTML_HEADER + b"<style>x" + b" div" * 9 + b"{display:none}</style>" + b"<div>" * 200 + b"cash"
    ),
    "unclosed CSS string": lambda: (
        HTML_HEADER + b"<style>" + b"'\\" * 120_000 + b"</style>cash" + b" " * 4 * MEGABYTE
    ),
    "deep and large": lambda: (
        build_nested_multiparts(15) + b"\ncash\n--b14.\nContent-Type: a/b\n\n" + b"A" * 40 * MEGABYTE
    ),
    "rare charset": lambda: b"Content-Type: text/plain; charset=iso-2022-jp-2\n\ncash \x1b.J\x1bNa\n",
    "deep HTML": lambda: HTML_HEADER + b"<div>" * 3000 + b"cash",
    "unclosed tags": lambda: HTML_HEADER + b"cash" + b"<a " * 1000 + b"b='" + b"<a " * 100_000,
    "many attributes": lambda: HTML_HEADER + b"cash<p " + build_attributes(100_000) + b">",
    "attributes copied": lambda: (
        HTML_HEADER + b"<p><b " + build_attributes(17_000) + b">cash" + b"<p>x" * 1500
    ),
    "unclosed formatting": lambda: (
        HTML_HEADER + b"".join(b"<p><font color=#%06d>cash" % index for index in range(2000))
    ),
    "closing tags in comments": lambda: HTML_HEADER + b"<div><!--</div>-->" * 50_000 + b"cash",
    "deep SVG": lambda: HTML_HEADER + b"<svg><title>" + b"<div>" * 190_000 + b"cash",
    "embedded font": lambda: (
        HTML_HEADER + b"<style>@font-face{src:url(data:;base64," + b"A" * 900_000 + b")}</style>cash"
    ),
    "unclosed comment": lambda: b"Content-Type: text/plain (a)" + b"=a" * 400_000 + b")\n\ncash",
    "huge number in CSS": lambda: (
        HTML_HEADER + b"cash<p style='(" + b"9" * 100_000 + b"'><p style=color:color()>"
    ),
    "huge character reference": lambda: HTML_HEADER + b"cash &#" + b"9" * 100_000,
    "oversized header section": lambda: b"Subject: a\n" + b"X: lunch\n" * 200_000 + b"\ncash",
}
BASE64_PART = b"Content-Transfer-Encoding: base64\n\n" + encodebytes(b"Claim your cash")
PAST_LIMITS = {
    "deeply nested text": lambda: build_nested_multiparts(5000) + BASE64_PART,
    "deep attachment": lambda: (
        build_nested_multiparts(1) + b"\ncash\n--b0.\n" + build_nested_multiparts(100).replace(b"b0.", b"c0.")
    ),
    "nested messages": lambda: b"Content-Type: message/rfc822\n\n" * 5000 + BASE64_PART,
    "text after many parts": lambda: build_nested_multiparts(1) + b"\nlunch\n--b0.\n" * 20_000 + BASE64_PART,
    "text after many tags": lambda: HTML_HEADER + b"<br>" * 250_000 + b"cash",
    "text after many styles": lambda: (
        HTML_HEADER + b"".join(b"<b style=top:%dpx>" % index for index in range(30_000)) + b"cash"
    ),
    "generated content repeated": lambda: (
        HTML_HEADER
        + b"<style>p:after{content:'"
        + b"a" * 100_000
        + b"'}</style>"
        + b"<p>" * 100_000
        + b"cash"
    ),
    "stack searched repeatedly": lambda: HTML_HEADER + b"<x>" * 20_000 + b"</y>" * 20_000 + b"cash",
    "style rules": lambda: HTML_HEADER + b"<style>" + b"i p{color:red}" * 5000 + b"</style>" + b"<p>cash",
    "style sheet": lambda: HTML_HEADER + b"cash<style>" + b"a b{display:none}.a{color:red}/*{" * 30_000,
}


@pytest.mark.parametrize("name", WITHIN_LIMITS)
def test_message_within_limits_is_fully_parsed(name):
    message = parse_message(WITHIN_LIMITS[name]())
    assert (message.warning, "cash" in message.text) == (None, True)


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_message_past_a_limit_keeps_its_text(name):
    message = parse_message(PAST_LIMITS[name]())
    assert message.warning
    assert "cash" in message.text


def test_mime_and_html_share_one_budget():
    html_part = HTML_HEADER + b"<br>" * 150_000
    assert not parse_message(build_nested_multiparts(1) + html_part).warning
    assert parse_message(build_nested_multiparts(1) + b"\n--b0.\n" * 900 + html_part).warning


def test_text_hidden_before_the_limit_stays_hidden():
    assert extract_words(HTML_HEADER + b"cash<p hidden>lunch</p>" + b"<b>" * 300_000) == ["cash"]


def test_standard_headers_past_the_size_limit_are_parsed():
    assert extract_words(b"X: lunch\n" * 200_000 + BASE64_PART) == ["claim", "your", "cash"]


def test_oversized_message_is_rejected():
    with pytest.raises(LimitError, match="larger than 100 MB"):
        parse_message(bytes(110 * MEGABYTE))


def test_spam_past_a_limit_is_classified_as_spam(small_model):
    raw = (
        b"From: spam1@example.org\n"
        + HTML_HEADER
        + b"winner cash prize cheap pills offer click"
        + b"<b>" * 300_000
    )
    [result] = run_json_command(
        "classify", "--model", small_model.path, stdin=raw, preexec_fn=limit_resources
    )
    assert result["verdict"] == "spam"


def test_unclosed_css_string_is_not_quadratic(small_model):
    raw = WITHIN_LIMITS["unclosed CSS string"]()
    [result] = run_json_command(
        "classify", "--model", small_model.path, stdin=raw, preexec_fn=limit_resources
    )
    assert result["reason"] is None
