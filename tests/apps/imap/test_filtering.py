"""Filtering, --undo, --dry-run and --explain, against Dovecot."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from imapclient import DELETED, FLAGGED, SEEN

from harness.corpora import read_stream
from spamfilter.apps.imap import client, training
from tests.apps.imap.messages import build_message, build_training_messages

YESTERDAY = datetime.now(UTC) - timedelta(days=1)
ALL_SERVER_PROFILES = pytest.mark.parametrize("server_profile", ["full", "no MOVE", "bare"])


def test_first_run_trains_reports_and_changes_no_mail(user_with_mail, run_imap, get_class_counts):
    user_with_mail.append_messages(
        "INBOX", build_message("ham", "opened"), build_message("spam", "overlooked"), flags=[SEEN]
    )
    user_with_mail.append_messages("INBOX", build_message("spam", "unopened"))
    user_with_mail.append_messages("Junk", build_message("ham", "wronged"))
    user_with_mail.append_messages("Archive", build_message("spam", "hoarded"))
    before = user_with_mail.take_snapshot()
    output = run_imap(*user_with_mail.login_options)
    assert re.search(r"Spam caught +\d+ of 71", output)
    assert all(subject in output.partition("misfiled")[2] for subject in ("overlooked", "wronged", "hoarded"))
    assert run_imap() == "Nothing new.\n"
    assert get_class_counts() == (73, 71)
    assert user_with_mail.take_snapshot() == before


def test_first_run_trains_on_newest_mail_only(user_with_mail, run_imap, get_class_counts, monkeypatch):
    monkeypatch.setattr(training, "MAX_MESSAGES_PER_CLASS", 60)
    assert "20 older messages" in " ".join(run_imap(*user_with_mail.login_options).split())
    run_imap()
    assert get_class_counts() == (60, 60)
    user_with_mail.move_messages("oldham0x", "Archive", "Junk")
    run_imap()
    assert get_class_counts() == (60, 61)


def test_real_mail_is_filtered_and_unmodified(empty_user, run_imap, corpora):
    mail = read_stream(corpora / "modern")
    for label, mailbox in (("ham", "Archive"), ("spam", "Junk")):
        empty_user.append_messages(mailbox, *(raw for true_label, raw in mail[:220] if true_label == label))
    run_imap(*empty_user.login_options)
    empty_user.append_messages("INBOX", *(raw for _, raw in mail[220:]))
    before = empty_user.take_snapshot()
    run_imap()
    after = empty_user.take_snapshot()
    texts = [
        sorted(raw for mailbox in snapshot.values() for raw, *_ in mailbox) for snapshot in (before, after)
    ]
    assert texts[0] == texts[1]
    assert len(after["Junk"]) - len(before["Junk"]) > sum(label == "spam" for label, _ in mail[220:]) / 3


@ALL_SERVER_PROFILES
def test_move_preserves_flags_date_and_other_mail(user, run_imap, server_profile, get_class_counts):
    user.append_messages("INBOX", build_message("spam", "pitch"), flags=["mine"], date=YESTERDAY)
    user.append_messages("INBOX", build_message("ham", "friend"))
    user.append_messages("INBOX", build_message("spam", "starred"), flags=[FLAGGED])
    user.append_messages("INBOX", build_message("spam", "binned"), flags=[DELETED])
    before = user.take_snapshot()
    output = run_imap()
    assert "Junk#71  pitch" in output and "moved to Junk" in output and "read or marked" in output
    [pitch] = [message for message in before["INBOX"] if b"pitch" in message[0]]
    expected_inbox = [message for message in before["INBOX"] if message != pitch]
    if server_profile == "bare":
        assert "marked deleted" in output
        expected_inbox.append((pitch[0], sorted([*pitch[1], DELETED]), pitch[2]))
    assert user.take_snapshot() == before | {
        "INBOX": sorted(expected_inbox),
        "Junk": sorted([*before["Junk"], pitch]),
    }
    assert run_imap() == "Nothing new.\n"
    assert get_class_counts() == (70, 70)


def test_unsure_mail_is_tagged_in_inbox(user, run_imap):
    user.append_messages("INBOX", build_message("unsure", "riddle"))
    assert "1 unsure left in the inbox" in run_imap()
    assert [flags for _, flags, _ in user.take_snapshot()["INBOX"]] == [[b"unsure"]]


def test_keyword_is_not_stored_without_server_support(user, run_imap, proxy):
    proxy.rewrite_response = lambda data: data.replace(b" \\*)]", b")]")
    user.append_messages("INBOX", build_message("unsure", "riddle"))
    assert "no keywords" in run_imap()
    assert [flags for _, flags, _ in user.take_snapshot()["INBOX"]] == [[]]


def test_unsure_mail_moves_to_configured_mailbox(user, run_imap, get_class_counts):
    user.client.create_folder("Może & 也许")
    user.append_messages("INBOX", build_message("unsure", "riddle"), build_message("unsure", "enigma"))
    run_imap("--unsure-folder", "Może & 也许")
    run_imap()
    assert user.find_mailboxes("riddle") == ["Może & 也许"] and get_class_counts() == (70, 70)
    user.move_messages("riddle", "Może & 也许", "INBOX")
    user.move_messages("enigma", "Może & 也许", "Junk")
    run_imap()
    assert user.find_mailboxes("riddle") == ["INBOX"] and get_class_counts() == (70, 71)


def test_large_mail_is_classified_and_oversized_mail_is_not_moved(user, run_imap, monkeypatch):
    monkeypatch.setattr(client, "MAX_MESSAGE_BYTES", 12 * 10**6)
    content_type = "Content-Type: multipart/mixed; boundary=b\r\n"
    for subject, megabytes in (("large", 9), ("huge", 13)):
        headers, text = build_message("spam", subject, content_type).split(b"\r\n\r\n")
        attachment = b"--b\r\nContent-Type: image/png\r\n\r\n" + (b"A" * 998 + b"\r\n") * 1000 * megabytes
        user.append_messages("INBOX", headers + b"\r\n\r\n--b\r\n\r\n" + text + attachment + b"--b--\r\n")
    assert "larger than" in run_imap()
    assert (user.find_mailboxes("large"), user.find_mailboxes("huge")) == (["Junk"], ["INBOX"])


def test_new_mail_waits_until_model_is_ready(empty_user, run_imap):
    empty_user.append_messages("Junk", *build_training_messages("spam"))
    assert "50 more ham" in run_imap(*empty_user.login_options)
    empty_user.append_messages("INBOX", build_message("spam", "early"))
    empty_user.append_messages("INBOX", build_message("spam", "opened"), flags=[SEEN])
    before = empty_user.take_snapshot()
    assert "not classified" in run_imap()
    assert empty_user.take_snapshot() == before
    empty_user.append_messages("Archive", *build_training_messages("ham"))
    run_imap()
    assert (empty_user.find_mailboxes("early"), empty_user.find_mailboxes("opened")) == (["Junk"], ["INBOX"])


@pytest.mark.parametrize("server_profile", ["full", "no MOVE"])
def test_undo_reverts_last_moves_permanently(user, run_imap, get_class_counts):
    user.append_messages("INBOX", build_message("spam", "earlier"))
    run_imap()
    user.append_messages(
        "INBOX", build_message("spam", "pitch"), build_message("spam", "scam"), date=YESTERDAY
    )
    before = user.take_snapshot()
    run_imap()
    run_imap()
    assert "Would move 2" in run_imap("--undo", "--dry-run") and user.find_mailboxes("pitch") == ["Junk"]
    assert "Moved 2" in run_imap("--undo")
    assert run_imap() == "Nothing new.\n"
    assert "nothing to undo" in run_imap("--undo")
    assert user.take_snapshot() == before and get_class_counts() == (70, 70)


def test_undo_restores_previous_labels(user, run_imap, get_labels, get_class_counts):
    user.append_messages("INBOX", build_message("ham", "missed"), build_message("spam", "earlier"))
    run_imap()
    user.move_messages("missed", "INBOX", "Junk")
    user.move_messages("oldspam1x", "Junk", "INBOX")
    run_imap()
    assert get_labels() == {"missed": "SPAM", "oldspam1x": "HAM"}
    assert run_imap("--undo") == "Reverted 2 labels.\n"
    assert "nothing to undo" in run_imap("--undo") and run_imap() == "Nothing new.\n"
    assert (
        get_labels() == {} and get_class_counts() == (70, 70) and user.find_mailboxes("earlier") == ["Junk"]
    )


def test_presumed_labels_do_not_hide_moves_from_undo(advance_days, user, run_imap, get_labels):
    user.append_messages("INBOX", build_message("spam", "pitch"))
    user.append_messages("Junk", build_message("spam", "provided"))
    run_imap()
    advance_days(4)
    run_imap()
    assert "Moved 1 message back to the inbox.\nReverted 1 label." in run_imap("--undo")
    advance_days(4)
    run_imap()
    assert get_labels() == {}


def test_undone_first_run_is_repeated(user, run_imap, get_class_counts):
    assert "140 labels" in run_imap("--undo") and get_class_counts() == (0, 0)
    assert "First run" in run_imap() and get_class_counts() == (70, 70)


def test_dry_run_changes_nothing(user_with_mail, run_imap, isolated_home):
    def take_full_snapshot():
        return user_with_mail.take_snapshot(), {
            path: path.read_bytes() for path in isolated_home.rglob("*") if path.is_file()
        }

    assert "Would learn 70 ham" in " ".join(run_imap(*user_with_mail.login_options, "--dry-run").split())
    assert not list(isolated_home.iterdir())
    run_imap(*user_with_mail.login_options)
    user_with_mail.append_messages("INBOX", build_message("spam", "pitch"), build_message("unsure", "riddle"))
    user_with_mail.move_messages("oldspam1x", "Junk", "INBOX")
    before = take_full_snapshot()
    output = run_imap("--dry-run")
    assert "would move to Junk" in output and "Would learn 1 ham" in output
    assert take_full_snapshot() == before
    assert "moved to Junk" in run_imap()


def test_explain_finds_message_by_uid_or_text(user, run_imap, proxy):
    user.client.create_folder("Boîte #1")
    user.append_messages("Boîte #1", build_message("spam", 'Größe (a "b" {5} \\'))
    before = user.take_snapshot()
    for query in ("Boîte #1#1", "Größe", "(a", '"b" {5} \\', "junk#3"):
        output = run_imap("--explain", query)
        assert "prior odds" in output and "Verdict: spam" in output
    assert len(run_imap("--explain", "junk#3", "--all")) > len(output)
    assert "70 messages match" in run_imap("--explain", "oldham")
    assert "found no message" in run_imap("--explain", "Junk#999", status=1)
    run_imap("--explain", "a\r\nb DELETE Junk", status=2)
    assert user.take_snapshot() == before
    assert not any("CHARSET" in line for line in proxy.commands)


def test_terminal_escapes_are_sanitized(user, run_imap):
    user.append_messages("INBOX", build_message("spam", "=?utf-8?q?=1B[2Jwin=07?="))
    output = run_imap() + run_imap("--undo") + run_imap("--explain", "[2Jwin")
    assert output.count("?[2Jwin?") == 3 and "\x1b" not in output


@pytest.mark.parametrize("server_profile", ["full", "bare"])
def test_idle_run_command_count_is_independent_of_mailbox_size(user, run_imap, proxy):
    def record_idle_run():
        run_imap()
        proxy.commands.clear()
        assert run_imap() == "Nothing new.\n"
        return list(proxy.commands)

    baseline_commands = record_idle_run()
    user.append_messages("INBOX", *(build_message("ham", f"bulk{index}") for index in range(520)))
    proxy.commands.clear()
    assert "520 ham" in run_imap() and len(proxy.commands) < 60
    assert record_idle_run() == baseline_commands and len(baseline_commands) < 25


def test_mail_copied_out_of_junk_before_a_run_stays(user, run_imap):
    user.append_messages("Junk", build_message("spam", "copied"))
    user.copy_messages("copied", "Junk", "INBOX")
    run_imap()
    assert user.find_mailboxes("copied") == ["INBOX", "Junk"]
