"""A message is counted once, by whatever route it arrives."""

import mailbox

import pytest

from harness.corpora import read_stream
from spamfilter import Filter, read
from spamfilter.apps.delivery.headers import Rating, add_verdict_headers

RELAY_HEADERS = b"Return-Path: <relay@example.org>\nReceived: by relay.example.org\n"


def strip_envelope(raw):
    return raw.partition(b"\n")[2] if raw.startswith(b"From ") else raw


def build_mailbox_route(mailbox_class):
    def save_and_read(messages, directory):
        container = mailbox_class(directory / "saved")
        for raw in messages:
            container.add(raw)
        container.close()
        return [mail.raw for mail in read(directory / "saved")]

    return save_and_read


def build_rewrite_route(rewrite):
    return lambda messages, _: [rewrite(raw) for raw in messages]


ROUTES = {
    "an mbox": build_mailbox_route(mailbox.mbox),
    "a Maildir": build_mailbox_route(mailbox.Maildir),
    "IMAP": build_rewrite_route(
        lambda raw: strip_envelope(raw).replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    ),
    "a relay": build_rewrite_route(lambda raw: RELAY_HEADERS + strip_envelope(raw)),
    "our filter": build_rewrite_route(
        lambda raw: b"".join(add_verdict_headers(raw, Rating.from_failure("no model yet")))
    ),
    "another filter": build_rewrite_route(
        lambda raw: raw.replace(b"\nSubject: ", b"\nSubject: ***SPAM*** ", 1)
    ),
}


@pytest.fixture(scope="module")
def messages(public_stream, corpora):
    return [raw for _, raw in public_stream[:40] + read_stream(corpora / "modern")[:10]]


@pytest.mark.parametrize("route", ROUTES)
def test_retraining_by_another_route_changes_nothing(route, messages, tmp_path):
    spamfilter = Filter(tmp_path / "model")
    spamfilter.learn_all((raw, "ham") for raw in messages)
    before = spamfilter.path.read_bytes()
    rerouted = ROUTES[route](messages, tmp_path)
    assert spamfilter.learn_all((raw, "ham") for raw in rerouted).known == len(messages)
    assert spamfilter.path.read_bytes() == before
