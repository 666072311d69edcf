"""The output of `history`, and the history file."""

import json
import stat

import pytest

from spamfilter import Filter
from spamfilter.apps.imap import history, run
from tests.apps.imap.messages import build_message

HOSTILE_SUBJECT = "=?utf-8?q?=1B[2J<script>alert(1)</script>?="


@pytest.fixture
def list_events(run_cli):
    return lambda *options: [json.loads(line) for line in run_cli("history", "--json", *options).splitlines()]


def test_history_lists_events_newest_first(user, run_imap, run_cli, list_events):
    expected_decisions = {"friend": "ham", "riddle": "unsure", "enigma": "unsure", "pitch": "spam"}
    user.append_messages(
        "INBOX", *(build_message(label, subject) for subject, label in expected_decisions.items())
    )
    run_imap()
    user.move_messages("enigma", "INBOX", "Junk")
    run_imap()
    correction, move, *classified = list_events("--limit", 5)
    assert (correction["action"], correction["subject"], correction["label"]) == ("learned", "enigma", "spam")
    assert correction["correction"] and correction["why"] == "you moved it to Junk"
    assert (move["action"], move["folder"], move["source"]) == ("moved", "Junk", "Junk#71")
    assert {event["subject"]: event["verdict"] for event in [move, *classified]} == expected_decisions
    with Filter() as spam_filter:
        assert move["id"] == spam_filter.compute_message_id(build_message("spam", "pitch"))
    assert move["probability"] > 0.99 and all(reason["log_factor"] > 0 for reason in move["reasons"])
    assert move["reasons"] and [event["subject"] for event in list_events("--unsure")] == ["riddle"]

    text = run_cli("history")
    assert text.index("a correction") < text.index("moved to Junk") < text.index("Still unsure: 1 message")
    assert move["id"] in text and "115 earlier events" in text


def test_unsure_option_lists_each_message_once(user, run_imap, run_cli):
    user.append_messages("INBOX", build_message("unsure", "riddle"))
    run_imap()
    assert run_cli("history", "--unsure").count("riddle") == 1


@pytest.mark.parametrize("is_appended", [False, True])
def test_killed_run_logs_each_event_once(user, run_imap, list_events, monkeypatch, is_appended):
    def append_and_exit(account, events):
        history.append_events(account, events if is_appended else [])
        if events:
            raise KeyboardInterrupt

    user.append_messages("INBOX", build_message("ham", "friend"), build_message("spam", "pitch"))
    user.move_messages("oldspam1x", "Junk", "INBOX")
    with monkeypatch.context() as patcher:
        patcher.setattr(run, "append_events", append_and_exit)
        for _ in range(2):
            run_imap(status=130)
    run_imap()
    assert [event["subject"] for event in list_events()[:-140]] == ["pitch", "friend", "oldspam1x"]


def test_mail_is_escaped_and_page_is_private(user, run_imap, run_cli, tmp_path):
    user.append_messages("INBOX", build_message("spam", HOSTILE_SUBJECT))
    run_imap()
    assert "?[2J<script>" in run_cli("history")
    run_cli("history", "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page and "\x1b" not in page
    assert stat.S_IMODE((tmp_path / "page.html").stat().st_mode) == 0o600


def test_history_is_bounded_and_skips_corrupt_line(
    user, run_imap, find_account_files, list_events, monkeypatch
):
    monkeypatch.setattr(history, "MAX_HISTORY_BYTES", 10_000)
    [path] = find_account_files("history.jsonl")
    path.write_bytes(path.read_bytes() + b'{"action":"mov\xff\n')
    user.append_messages("INBOX", build_message("spam", "pitch"))
    run_imap()
    assert path.stat().st_size < 10_000 and list_events()[0]["subject"] == "pitch" and len(list_events()) > 10


def test_forget_erases_message_from_history(user, run_cli, find_account_files):
    with Filter() as spam_filter:
        run_cli("forget", "--id", spam_filter.compute_message_id(build_message("ham", "oldham7x")))
    text = find_account_files("history.jsonl")[0].read_text()
    assert "oldham7x" not in text and "oldham8x" in text


@pytest.mark.parametrize(("length", "is_kept"), [(8, False), (32, False), (1, True), (0, True)])
def test_id_prefix_erases_untrained_message(user, run_imap, run_cli, list_events, length, is_kept):
    user.append_messages("INBOX", build_message("ham", "secret"))
    run_imap()
    output = run_cli("forget", "--id", list_events()[0]["id"][:length], status=None)
    assert is_kept or output == "Erased 1 message that only `history` had.\n"
    assert ("secret" in run_cli("history")) == is_kept


def test_forgetting_empty_file_erases_nothing(user, run_cli, find_account_files, tmp_path):
    [path] = find_account_files("history.jsonl")
    path.write_bytes(before := path.read_bytes() + b'{"action":"judged","key":"k","verdict":"unsure"}\n')
    (tmp_path / "empty.eml").touch()
    assert "Erased" not in run_cli("forget", tmp_path / "empty.eml", status=None)
    assert path.read_bytes() == before


def test_history_without_account_is_an_error(run_cli):
    assert "there is no account" in run_cli("history", status=1)
