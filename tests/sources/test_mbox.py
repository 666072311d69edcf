import io
import json
import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.sources import mbox, read

ENVELOPE = b"From ann@example.org Thu Jan  1 00:00:00 2026\n"
LINES = [b"hello", b"", b"From here", b">From there", b"Note: x", b"Content-Length: 3", ENVELOPE.strip()]


def split_mbox(data, block_bytes=2**20):
    file = io.BytesIO(data)
    return list(mbox.split_messages(lambda size: file.read(min(size, block_bytes))))


@given(
    st.lists(st.lists(st.sampled_from(LINES)), min_size=1, max_size=5),
    st.sampled_from([b"\n", b"\r\n"]),
    st.sampled_from([1, 7, 2**20]),
)
def test_mboxrd_round_trips_at_any_block_size(bodies, newline, block_bytes):
    raws = [b"\n".join([b"Subject: x", b"", *lines, b""]) for lines in bodies]
    data = b"".join(ENVELOPE + re.sub(rb"(?m)^(>*From )", rb">\1", raw) + b"\n" for raw in raws)
    assert split_mbox(data.replace(b"\n", newline), block_bytes) == [
        raw.replace(b"\n", newline) for raw in raws
    ]


@given(st.lists(st.sampled_from([*LINES, b"\r", b"\0"]) | st.binary(max_size=9)))
def test_split_is_independent_of_block_size(lines):
    data = ENVELOPE + b"\n".join(lines)
    assert split_mbox(data, 3) == split_mbox(data)


def test_content_length_is_used_only_if_valid():
    body = b"see:\n\n" + ENVELOPE + b"Subject: inner\n\ntext\n"
    for length, expected_count in [(len(body), 2), (len(body) - 3, 3), (10**9, 3)]:
        first = b"Content-Length: %d\n\n%s" % (length, body)
        assert (
            len(split_mbox(ENVELOPE + first + b"\n" + ENVELOPE + b"Subject: next\n\n", 5)) == expected_count
        )


def test_oversized_message_is_dropped_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(mbox, "MAX_MESSAGE_BYTES", 2**18)
    file = io.BytesIO(ENVELOPE + b"x" * 2**23 + b"\n\n" + ENVELOPE + b"Subject: next\n")
    tracemalloc.start()
    raws = list(mbox.split_messages(file.read))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert raws == [None, b"Subject: next\n"]
    assert peak_bytes < 2**21


@pytest.mark.parametrize("name", ["content-length", "issue1189"])
@pytest.mark.parametrize("system", ["unix", "dos"])
def test_split_matches_mimekit_offsets(corpora, name, system):
    directory = corpora / "formats/mimekit/UnitTests/TestData/mbox"
    data = (directory / f"{name}.mbox.txt").read_bytes()
    data = re.sub(rb"\r?\n", b"\r\n", data) if system == "dos" else data
    offsets = json.loads((directory / f"{name}.{system}-offsets.json").read_bytes())
    expected = [data[entry["beginOffset"] : entry["endOffset"]] for entry in offsets]
    unquoted = [raw.replace(b"\n>From ", b"\nFrom ").rstrip() for raw in expected]
    assert [raw.rstrip() for raw in split_mbox(data)] == unquoted


def test_unquoted_from_lines_and_byte_order_mark(corpora):
    mails = read(corpora / "formats/mimekit/UnitTests/TestData/mbox/unmunged.mbox.txt")
    assert [b"\nFrom Russia with love" in mail.raw for mail in mails] == [True, True]


@pytest.mark.parametrize("change_case", [bytes.lower, bytes.upper])
def test_header_names_are_case_insensitive(tmp_path, change_case):
    body = b"quoted:\nFrom a@example.org Thu Jan  1 00:00:00 2026\nSubject: old\n"
    raw = change_case(b"Return-Path: <>\nContent-Length: %d\n\n" % len(body)) + body
    (tmp_path / "mbox").write_bytes(2 * (b"From Ann Lee\n" + raw + b"\n"))
    assert [mail.raw for mail in read(tmp_path / "mbox")] == [raw, raw]
