"""The labels that user actions imply, against Dovecot. In `get_labels`, a correction is uppercase."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from imapclient import ANSWERED, DELETED, SEEN

from spamfilter import Filter
from tests.apps.imap.messages import build_message, build_training_messages

OLD_DATE = datetime(2020, 2, 3, tzinfo=UTC)


def build_batch(label, subject, message_count):
    return [build_message(label, f"{subject}{index}x") for index in range(message_count)]


@pytest.mark.parametrize("server_profile", ["full", "bare"])
def test_actions_are_corrections_and_other_labels_wait_for_grace_period(
    advance_days, user, run_imap, get_labels
):
    for mailbox in ("Receipts", "Archive/2030"):
        user.client.create_folder(mailbox)
    ham = "missed marked replied stored opened sorted ignored copied read-and-binned"
    spam = "rescued refiled half-moved unmarked trashed shelved left echoed"
    user.append_messages("INBOX", *(build_message("ham", name) for name in ham.split()))
    user.append_messages("INBOX", *(build_message("spam", name) for name in spam.split()))
    run_imap()
    user.move_messages("missed", "INBOX", "Junk")
    user.add_flags("marked", "INBOX", "$Junk")
    user.move_messages("rescued", "Junk", "INBOX")
    user.move_messages("refiled", "Junk", "Archive/2030")
    user.copy_messages("half-moved", "Junk", "INBOX")
    user.add_flags("half-moved", "Junk", DELETED)
    user.add_flags("unmarked", "Junk", "$NotJunk")

    user.append_messages("Junk", build_message("spam", "provided"), flags=["$Junk"])
    user.add_flags("replied", "INBOX", ANSWERED)
    user.move_messages("stored", "INBOX", "Archive/2030")
    user.add_flags("opened", "INBOX", SEEN)

    user.move_messages("sorted", "INBOX", "Receipts")
    user.copy_messages("copied", "INBOX", "Junk")
    user.add_flags("read-and-binned", "INBOX", SEEN)
    user.move_messages("trashed", "Junk", "Trash")
    user.move_messages("shelved", "Junk", "Receipts")
    user.add_flags("echoed", "Junk", "$Junk")
    before = user.take_snapshot()
    assert run_imap() == "Learned 4 ham and 2 spam, with 6 corrections.\n"
    corrections = {"missed": "SPAM", "marked": "SPAM"} | dict.fromkeys(spam.split()[:4], "HAM")
    advance_days(0.5 / 24)
    assert run_imap() == "Nothing new.\n" and get_labels() == corrections and user.take_snapshot() == before

    user.move_messages("read-and-binned", "INBOX", "Trash")
    advance_days(2)
    assert run_imap() == "Learned 3 ham and 3 spam.\n"
    assert get_labels() == corrections | {
        "provided": "spam",
        "left": "spam",
        "echoed": "spam",
        "replied": "ham",
        "stored": "ham",
        "opened": "ham",
    }


def test_last_correction_wins(user, run_imap, get_labels):
    for source, target, label in (("Junk", "INBOX", "HAM"), ("INBOX", "Junk", "SPAM")):
        user.move_messages("oldspam7x", source, target)
        run_imap()
        assert get_labels() == {"oldspam7x": label} and user.find_mailboxes("oldspam7x") == [target]


def test_grace_period_starts_when_message_is_read(advance_days, user, run_imap, get_labels):
    user.append_messages("INBOX", build_message("unsure", "riddle"))
    run_imap()
    advance_days(20)
    run_imap()
    user.add_flags("riddle", "INBOX", SEEN)
    run_imap()
    assert get_labels() == {}


def test_presumed_label_does_not_override_trained_label(advance_days, user, run_imap, get_labels):
    with Filter() as spam_filter:
        spam_filter.learn(build_message("spam", "wanted"), "ham")
    user.append_messages("Junk", build_message("spam", "wanted"))
    advance_days(4)
    assert run_imap() == "Nothing new.\n" and get_labels() == {"wanted": "HAM"}


def test_uid_gaps_and_late_dates_imply_no_label(user, run_imap, get_labels):
    user.append_messages("Junk", build_message("spam", "provided"), build_message("ham", "wronged"))
    user.append_messages("INBOX", build_message("ham", "discarded"), build_message("spam", "fresh"))
    user.append_messages(
        "INBOX", *build_batch("spam", "late", 30), date=datetime.now(UTC) - timedelta(minutes=10)
    )
    user.delete_messages("provided", "Junk")
    user.delete_messages("discarded", "INBOX")
    run_imap()
    assert user.find_mailboxes("fresh") + user.find_mailboxes("late") == ["Junk"] * 31 and get_labels() == {}


@pytest.mark.parametrize("target", ["Kosz", "Heap", "Archive/Old"])
def test_emptying_or_renaming_junk_changes_no_label(
    advance_days, user, run_imap, get_labels, get_class_counts, target
):
    user.append_messages("INBOX", *build_batch("spam", "caught", 3))
    run_imap()
    user.add_flags("x", "Junk", SEEN)
    if target == "Archive/Old":
        user.client.rename_folder("Junk", target)
        user.client.create_folder("Junk")
    else:
        user.client.create_folder(target)
        user.move_messages("x", "Junk", target)
    user.client.rename_folder("Trash", "Gone")
    for _ in range(2):
        assert run_imap() == "Nothing new.\n"
        advance_days(4)
    assert get_labels() == {} and get_class_counts() == (70, 70)


def test_backup_copies_neither_hide_nor_imply_labels(advance_days, user, run_imap, get_labels):
    user.client.create_folder("Backup")
    for mailbox in ("Backup", "INBOX"):
        user.append_messages(
            mailbox,
            build_message("spam", "caught"),
            build_message("ham", "missed"),
            flags=[SEEN] * (mailbox == "Backup"),
        )
    run_imap()
    assert user.find_mailboxes("caught") == ["Backup", "Junk"]
    user.delete_messages("caught", "Junk")
    user.move_messages("missed", "INBOX", "Junk")
    run_imap()
    advance_days(4)
    run_imap()
    assert get_labels() == {"missed": "SPAM"}


def test_archive_subfolder_delivery_is_ham_only_when_read(advance_days, user, run_imap, get_labels, tmp_path):
    user.client.create_folder("Archive/Lists")
    user.append_messages(
        "Archive/Lists", *build_batch("spam", "listed", 30), build_message("ham", "followed")
    )
    user.add_flags("followed", "Archive/Lists", SEEN)
    run_imap()
    advance_days(4)
    run_imap()
    assert get_labels() == {"followed": "ham"}
    assert "First run" in run_imap("--model", tmp_path / "new.sqlite")
    assert get_labels() == {"followed": "ham"}


@pytest.mark.parametrize("server_profile", ["Gmail"])
def test_gmail_deleted_mail_is_not_archived_ham(advance_days, empty_user, run_imap, proxy, get_labels):
    """Simulate Gmail on Dovecot, with a keyword search in place of X-GM-RAW."""
    proxy.rewrite_request = lambda line: line.replace(
        b'X-GM-RAW "-in:inbox -in:sent -in:drafts"', b"KEYWORD away"
    )
    empty_user.client.create_folder("Everything")
    empty_user.append_messages("Junk", *build_training_messages("spam"))
    empty_user.append_messages("Everything", *build_training_messages("ham"), flags=["away"])
    run_imap(*empty_user.login_options)
    for mailbox in ("INBOX", "Everything"):
        empty_user.append_messages(mailbox, build_message("ham", "friend"), build_message("unsure", "riddle"))
    run_imap()
    empty_user.add_flags("riddle", "INBOX", SEEN)
    advance_days(1)
    run_imap()
    assert get_labels() == {"riddle": "ham"}
    for subject in ("friend", "riddle"):
        empty_user.delete_messages(subject, "INBOX")
        empty_user.add_flags(subject, "Everything", "away", SEEN)
    run_imap()
    advance_days(4)
    run_imap()
    assert get_labels() == {"friend": "ham"}


def test_old_mail_is_never_moved(user_with_mail, run_imap, proxy):
    user_with_mail.append_messages("INBOX", build_message("spam", "hidden"))
    user_with_mail.append_messages("Trash", build_message("spam", "unread"))
    proxy.rewrite_request = lambda line: line.replace(b"SEARCH UNDELETED", b"SEARCH NOT SUBJECT hidden")
    run_imap(*user_with_mail.login_options)
    proxy.rewrite_request = lambda line: line  # a server that lists only the newest mail reveals more
    user_with_mail.move_messages("unread", "Trash", "INBOX")
    user_with_mail.append_messages("INBOX", *build_batch("spam", "dragged", 10), flags=[SEEN], date=OLD_DATE)
    before = user_with_mail.take_snapshot()
    run_imap()
    assert user_with_mail.take_snapshot() == before


def test_not_junk_keyword_prevents_move(user, run_imap):
    user.append_messages("INBOX", build_message("spam", "wanted"), flags=["$NotJunk"])
    run_imap()
    assert user.find_mailboxes("wanted") == ["INBOX"]


def test_messages_with_equal_headers_are_classified_separately(user, run_imap, get_labels):
    ham, spam = (build_message(label, "twin", "Received: by mail.example\r\n") for label in ("ham", "spam"))
    user.append_messages("INBOX", ham, spam)
    assert "1 ham, 1 spam moved" in run_imap()
    assert [raw for raw, *_ in user.take_snapshot()["INBOX"]] == [ham]
    user.delete_messages("twin", "Junk")
    user.append_messages("INBOX", spam + b"again\r\n")
    assert "1 spam moved" in run_imap() and get_labels() == {}


def test_redelivery_is_not_a_correction(user, run_imap, get_labels):
    for delivery in range(2):
        user.append_messages(
            "INBOX", build_message("spam", "again", f"Message-ID: <1@x>\r\nReceived: id {delivery}\r\n")
        )
        run_imap()
        assert user.find_mailboxes("again") == ["Junk"]
        user.delete_messages("again", "Junk")
    assert get_labels() == {}


@pytest.mark.parametrize("fault", ["unreadable", "refused", "undated"])
def test_unfetchable_message_is_skipped_reported_and_retried(user, run_imap, proxy, get_labels, fault):
    user.append_messages(
        "INBOX",
        build_message("spam", "broken"),
        build_message("spam", "pitch"),
        build_message("spam", "scam"),
    )
    user.move_messages("oldspam1x", "Junk", "Archive")
    message_paths = [
        path for path in user.maildir.rglob("*,S=*") if re.search(b"broken|oldspam1x", path.read_bytes())
    ]
    if fault == "unreadable":  # Dovecot answers with BYE
        for path in message_paths:
            path.chmod(0)
    elif fault == "refused":
        proxy.rewrite_request = lambda line: re.sub(rb"FETCH (1|71)\b", rb"FETCH \1 nonsense", line)
    else:
        proxy.rewrite_response = lambda data: re.sub(
            rb'(UID (1|71) [^(]*) INTERNALDATE "[^"]*"', rb"\1", data
        )
    output = run_imap()
    assert "Skipped INBOX#1" in output and "Skipped Archive#71" in output and "2 spam moved" in output
    proxy.rewrite_request = proxy.rewrite_response = lambda data: data
    for path in user.maildir.rglob("*,S=*"):
        path.chmod(0o600)
    run_imap()
    assert get_labels() == {"oldspam1x": "HAM"}
    assert user.find_mailboxes("broken") == ["Junk"]


def test_unselectable_mailbox_is_skipped_and_reported(user, run_imap, proxy):
    proxy.rewrite_request = lambda line: line.replace(b"Archive", b"Nowhere")
    user.append_messages("INBOX", build_message("spam", "pitch"))
    assert "Skipped Archive" in run_imap() and user.find_mailboxes("pitch") == ["Junk"]


def test_unsure_keyword_is_cleared_after_user_action(user, run_imap):
    user.append_messages(
        "INBOX", *(build_message("unsure", subject) for subject in ("junked", "archived", "waiting"))
    )
    user.append_messages("Archive", build_message("ham", "tagged by the user"), flags=["unsure"])
    run_imap()
    user.move_messages("junked", "INBOX", "Junk")
    user.move_messages("archived", "INBOX", "Archive")
    run_imap()
    tagged = [
        raw for messages in user.take_snapshot().values() for raw, flags, _ in messages if b"unsure" in flags
    ]
    assert [raw.split()[1] for raw in tagged] == [b"tagged", b"waiting"]


def test_model_trained_mostly_on_corrections_still_filters(user, run_imap, get_class_counts):
    user.append_messages("INBOX", *build_batch("spam", "missed", 349), flags=[SEEN])
    user.append_messages("Archive", *build_batch("ham", "stored", 30), date=OLD_DATE)
    run_imap()
    user.move_messages("missed", "INBOX", "Junk")
    user.append_messages("INBOX", build_message("spam", "pitch"))
    run_imap()
    assert get_class_counts() == (100, 419) and user.find_mailboxes("pitch") == ["Junk"]


def test_new_model_is_retrained_and_classifies_pending_mail(user, run_imap, get_labels):
    user.append_messages("INBOX", build_message("spam", "caught"))
    user.move_messages("oldspam1x", "Junk", "INBOX")
    run_imap()
    with Filter() as spam_filter:
        spam_filter.path.unlink()
    user.append_messages("INBOX", build_message("spam", "pitch"))
    assert "First run" in run_imap()
    # The rescue shows that the user checks Junk, so what the filter put there is trained too.
    assert get_labels() == {"oldspam1x": "HAM", "caught": "spam"}
    assert user.find_mailboxes("pitch") == ["Junk"]


def test_mail_delivered_while_junk_is_missing_is_classified_later(user, run_imap, get_labels):
    user.client.rename_folder("Junk", "Aside")
    user.append_messages("INBOX", build_message("spam", "pitch"))
    run_imap(status=1)
    user.client.rename_folder("Aside", "Spam")
    run_imap()
    assert user.find_mailboxes("pitch") == ["Spam"] and get_labels() == {}


def test_mail_from_correspondent_is_not_junked(user, run_imap, get_class_counts):
    user.client.create_folder("Wysłane")
    user.append_messages(
        "Wysłane", build_message("ham", "hello", "From: me@example.org\r\nTo: Pat <pat@example.net>\r\n")
    )
    user.append_messages(
        "INBOX",
        *(build_message("spam", name, f"From: {name}@example.net\r\n") for name in ("pat", "stranger")),
    )
    run_imap()
    assert (user.find_mailboxes("pat"), user.find_mailboxes("stranger")) == (
        ["INBOX"],
        ["Junk"],
    ) and get_class_counts() == (70, 70)
