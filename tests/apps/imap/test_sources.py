"""The commands that take a message of an account as a source, and `stats`."""

import json

import pytest

from spamfilter import Filter
from tests.apps.imap.messages import build_message


@pytest.fixture
def message_ids(user, run_imap, run_cli, tmp_path, monkeypatch):
    """Deliver INBOX#1, which is unsure, and Junk#71. Return their ids by subject."""
    monkeypatch.chdir(tmp_path)
    user.append_messages("INBOX", build_message("unsure", "riddle"), build_message("spam", "pitch"))
    user.append_messages("INBOX", build_message("ham", "friend"))
    *lines, _ = run_imap().splitlines()
    assert sorted(line.split()[2] for line in lines) == ["INBOX#1", "INBOX#3", "Junk#71"]
    events = map(json.loads, run_cli("history", "--json").splitlines())
    return {event["subject"]: event["id"] for event in events}


def test_classify_and_explain_read_from_server(message_ids, user, run_cli, tmp_path):
    before = user.take_snapshot()
    output = run_cli("classify", "--json", "inbox#1", message_ids["pitch"][:8])
    assert [json.loads(line)["source"] for line in output.splitlines()[:2]] == ["INBOX#1", "Junk#71"]
    assert "oldspam" in run_cli("explain", "Junk#71", "--precedents", "--html", "page.html")
    assert "pitch" in (tmp_path / "page.html").read_text("utf-8") and user.take_snapshot() == before
    assert "INBOX#99 is not" in run_cli("explain", "INBOX#99", status=1)
    for source in ("inbx.mbox#1", "abcdef12"):
        assert "no such file" in run_cli("explain", source, status=1)
    (tmp_path / "INBOX").write_bytes(b"From - Thu Jan  1 00:00:00 2026\n" + build_message("ham", "local"))
    assert "local" in run_cli("classify", "INBOX#1")


def test_train_keeps_account_in_agreement(message_ids, user, run_cli, run_imap, get_labels):
    output = run_cli("train", "--ham", "INBOX#1", "--ham", message_ids["pitch"], "--spam", "INBOX#3")
    assert "Moved Junk#71 to INBOX#4." in output and output.count("odds before") == 3
    assert get_labels() == {"riddle": "HAM", "pitch": "HAM", "friend": "SPAM"}
    assert run_imap() == "Nothing new.\n" and run_cli("history", "--json", "--unsure") == ""
    assert [flags for _, flags, _ in user.take_snapshot()["INBOX"]] == [[], []]
    [week] = map(json.loads, run_cli("stats", "--json").splitlines())
    assert week == {"week": week["week"], "delivered": 1, "unsure": 1, "junked": 1, "missed": 1, "rescued": 1}
    assert run_cli("stats").split() == [*week, *map(str, week.values())]
    assert "put --ham or --spam" in run_cli("train", "INBOX#1", status=2)
    assert run_imap("--undo") == "Reverted the correction of “pitch” to ham, and its move to INBOX.\n"
    assert get_labels() == {"riddle": "HAM", "friend": "SPAM"} and user.find_mailboxes("pitch") == ["Junk"]


def test_training_another_model_leaves_account_unchanged(message_ids, user, run_cli, get_labels):
    before = user.take_snapshot()
    run_cli("train", "--model", "other.sqlite", "--spam", "INBOX#1")
    with Filter("other.sqlite") as spam_filter:
        assert spam_filter.get_labels() == {message_ids["riddle"]: "spam"}
    assert get_labels() == {} and user.take_snapshot() == before


def test_forget_takes_location_or_id_of_deleted_message(message_ids, user, run_cli, get_class_counts):
    user.delete_messages("oldham7x", "Archive")
    assert run_cli("forget", "Junk#1", message_ids["oldham7x"]) == "Forgot 2 messages.\n"
    assert get_class_counts() == (69, 69)


def test_train_changes_nothing_if_a_message_is_missing(message_ids, user, run_cli, get_labels):
    before = user.take_snapshot()
    assert "INBOX#99 is not" in run_cli("train", "--spam", "INBOX#3", "--spam", "INBOX#99", status=1)
    assert get_labels() == {} and user.take_snapshot() == before


def test_repeated_undo_reverts_each_correction_but_no_run(message_ids, user, run_cli, run_imap, get_labels):
    before = user.take_snapshot()
    run_cli("train", "--spam", "INBOX#1", "--spam", "INBOX#3")
    for _ in range(3):
        run_imap("--undo")
    assert get_labels() == {} and user.take_snapshot() == before


def test_allow_with_login_edits_the_allowlist_of_the_account(user, run_cli):
    run_cli("allow", "--user", user.name, "ann@example.org")
    with Filter() as spam_filter:
        assert spam_filter.get_allowlist() == ["ann@example.org"]


def test_run_starts_over_if_a_correction_created_the_model(
    message_ids, run_cli, run_imap, isolated_home, get_class_counts
):
    for path in isolated_home.glob("**/model.sqlite*"):
        path.unlink()
    run_cli("train", "--ham", "INBOX#1")
    run_imap()
    assert get_class_counts() == (71, 70)
