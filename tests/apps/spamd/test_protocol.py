"""Request parsing and reply formatting, without a server."""

import os
import re
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.apps.delivery.headers import Rating
from spamfilter.apps.spamd.protocol import Request, RequestError, format_verdict_reply, parse_request
from spamfilter.classification import Verdict
from spamfilter.mail.raw import MAX_MESSAGE_BYTES

CHECK_LINE = b"CHECK SPAMC/1.5\r\n"
SPAM_RATING, HAM_RATING = Rating(Verdict("-", "spam", 6.0), 5.9), Rating(Verdict("-", "ham", -3.0), -1.5)


@given(st.binary(max_size=50), st.booleans(), st.sampled_from([b"\r\n", b"\n"]))
def test_request_parses_incrementally(raw, has_length, line_ending):
    length_headers = [b"content-LENGTH: %d" % len(raw)] if has_length else []
    data = line_ending.join([b"HEADERS SPAMC/1.4", b"X-Unknown: 1", *length_headers, b"", raw])
    assert [parse_request(data[:size], is_eof=False) for size in range(len(data))] == [None] * len(data)
    assert (parse_request(data, is_eof=False) is not None) == has_length
    request = parse_request(data, is_eof=True)
    assert (request.verb, request.version, request.decode_message()) == ("HEADERS", (1, 4), raw)


FRAGMENTS = [
    CHECK_LINE,
    b"\r\n",
    b"\n",
    b"Content-length: ",
    b"Compress: zlib\r\n",
    b"3",
    b"-",
    b":",
    b"\xff",
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=5)), st.sampled_from([b"", CHECK_LINE]))
def test_any_input_gives_request_or_request_error(fragments, prefix):
    with suppress(RequestError):
        assert isinstance(parse_request(prefix + b"".join(fragments), is_eof=True).decode_message(), bytes)


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"GET / HTTP/1.1\r\n", os.EX_PROTOCOL),
        (b"DANCE SPAMC/1.5\r\n", os.EX_PROTOCOL),
        (b"A" * 9000, os.EX_PROTOCOL),
        (CHECK_LINE + b"User: a\r\n" * 1000, os.EX_PROTOCOL),
        (CHECK_LINE + b"no colon\r\n\r\n", os.EX_PROTOCOL),
        (CHECK_LINE + b"Content-length: -1\r\n\r\n", os.EX_PROTOCOL),
        (CHECK_LINE + b"Content-length: 2\r\n\r\nmore than two", os.EX_PROTOCOL),
        (CHECK_LINE + b"Content-length: %d\r\n\r\n" % (MAX_MESSAGE_BYTES + 1), os.EX_DATAERR),
    ],
    ids=lambda value: str(value)[:45],
)
def test_invalid_request_is_rejected_before_eof(data, code):
    with pytest.raises(RequestError) as error_info:
        parse_request(data, is_eof=False)
    assert (
        error_info.value.format_reply().startswith(b"SPAMD/1.0 %d " % code)
        and error_info.value.format_reply().count(b"\n") == 1
    )


def test_oversized_or_corrupt_compressed_body_is_rejected():
    def build_compressed_request(body):
        return Request("CHECK", (1, 5), {"compress": "zlib"}, body)

    assert build_compressed_request(zlib.compress(b"hello")).decode_message() == b"hello"
    bomb = build_compressed_request(zlib.compress(bytes(MAX_MESSAGE_BYTES + 1), 1))
    assert bomb.is_larger_than(len(bomb.body))
    for request in (
        bomb,
        build_compressed_request(b"not zlib"),
        build_compressed_request(zlib.compress(b"hello")[:-3]),
    ):
        with pytest.raises(RequestError):
            request.decode_message()


@pytest.mark.parametrize(
    ("verb", "version", "rating", "expected"),
    [
        ("CHECK", (1, 5), SPAM_RATING, b"Spam: True ; 5.9 / 5.0\r\n\r\n"),
        (
            "SYMBOLS",
            (1, 3),
            HAM_RATING,
            b"Content-length: 14\r\nSpam: False ; -1.5 / 5.0\r\n\r\nSPAMFILTER_HAM",
        ),
        ("SYMBOLS", (1, 2), HAM_RATING, b"Spam: False ; -1.5 / 5.0\r\n\r\nSPAMFILTER_HAM\r\n"),
        ("REPORT_IFSPAM", (1, 5), HAM_RATING, b"Content-length: 0\r\nSpam: No ; -1.5 / 5.0\r\n\r\n"),
    ],
)
def test_reply_format_is_exact(verb, version, rating, expected):
    assert (
        format_verdict_reply(Request(verb, version, {}), b"", rating) == b"SPAMD/1.1 0 EX_OK\r\n" + expected
    )


@pytest.mark.parametrize(
    ("verb", "rating", "prefix"),
    [
        ("REPORT", HAM_RATING, "Spam: False ; -1.5 / 5.0\r\n\r\nham: the probability of spam is 4.74%\n"),
        ("REPORT", Rating.from_failure("why " * 100), "Spam: False ; 0.0 / 5.0\r\n\r\nunsure: why"),
        (
            "REPORT_IFSPAM",
            SPAM_RATING,
            "Spam: Yes ; 5.9 / 5.0\r\n\r\nspam: the probability of spam is 99.75%\n",
        ),
    ],
)
def test_report_rule_table_sums_to_score(verb, rating, prefix):
    text = format_verdict_reply(Request(verb, (1, 2), {}), b"", rating).decode()
    assert text.startswith(f"SPAMD/1.1 0 EX_OK\r\n{prefix}")
    # Postal parses every line after the last line of dashes as a rule, and allows one space before it.
    [rule] = re.split(r"^---.*\n", text, flags=re.M)[-1].splitlines()
    points, name, description = rule.split(maxsplit=2)
    assert (float(points), name) == (rating.score, rating.symbol) and not rule.startswith("  ")
    assert description.startswith(rating.verdict.verdict) and len(description) <= 255


@pytest.mark.parametrize(
    "headers", [{"set": "local"}, {"set": "local", "message-class": "ham", "remove": "remote, local"}]
)
def test_ambiguous_tell_is_rejected(headers):
    with pytest.raises(RequestError):
        Request("TELL", (1, 5), headers).parse_training_label()
