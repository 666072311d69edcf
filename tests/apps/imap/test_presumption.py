"""Presumed labels and their withdrawal, and actions that are not the user's, against Dovecot."""

from datetime import UTC, datetime, timedelta

import pytest
from imapclient import SEEN

from spamfilter import Filter
from tests.apps.imap.messages import build_message, build_training_messages

SENDERS = {"pitch": "shop", "offer": "market", "scam": "stranger", "decoy": "other"}


def build_from(sender, label, subject):
    return build_message(label, subject, f"From: {subject}@{sender}.example\r\n")


@pytest.fixture
def user_with_junk(advance_days, user_with_mail, run_imap):
    """Provide a user with more ham than spam, for whom the filter has junked the messages of `SENDERS`."""
    user = user_with_mail
    user.append_messages("Archive", *build_training_messages("ham", 80)[70:])
    run_imap(*user.login_options)
    user.append_messages("INBOX", *(build_from(SENDERS[subject], "spam", subject) for subject in SENDERS))
    assert "4 spam moved" in run_imap()
    return user


@pytest.mark.parametrize(
    ("action", "day_count", "is_trained"),
    [("none", 1, False), ("junk", 1, False), ("delete", 30, False), ("delete", 1, True), ("read", 30, True)],
)
def test_junked_mail_is_trained_only_if_user_opens_junk(
    advance_days, user_with_junk, run_imap, get_labels, action, day_count, is_trained
):
    advance_days(day_count)
    if action == "junk":
        user_with_junk.move_messages("oldham0x", "Archive", "Junk")
    elif action == "delete":  # after 30 days, as a provider does
        user_with_junk.delete_messages("decoy", "Junk")
    elif action == "read":
        user_with_junk.add_flags("decoy", "Junk", SEEN)
    run_imap()
    assert get_labels().get("scam") == ("spam" if is_trained else None)


@pytest.mark.parametrize("action", ["rescue", "keep", "overlook"])
def test_junked_mail_is_withdrawn_when_its_domain_may_be_good(
    advance_days, user_with_junk, run_imap, get_labels, action
):
    user = user_with_junk
    user.delete_messages("decoy", "Junk")
    advance_days(1)
    run_imap()
    assert get_labels() == {"pitch": "spam", "offer": "spam", "scam": "spam"}
    label, mailbox = ("ham", "Archive") if action == "keep" else ("spam", "INBOX")
    user.append_messages(mailbox, build_from("Shop", label, "receipt"))
    run_imap()
    if action == "rescue":
        user.move_messages("receipt", "Junk", "INBOX")
    expected = {"rescue": {"receipt": "HAM"}, "keep": {"receipt": "ham"}, "overlook": {}}[action]
    for _ in range(2):
        advance_days(1)
        run_imap()
        assert get_labels() == expected | {"offer": "spam", "scam": "spam"}


def test_junked_mail_is_not_trained_for_user_who_misfiles(advance_days, user_with_junk, run_imap, get_labels):
    user_with_junk.append_messages("Junk", *(build_message("ham", f"oldslip{index}") for index in range(12)))
    user_with_junk.append_messages("Archive", *build_training_messages("ham", 110)[80:])
    advance_days(1)
    run_imap()
    user_with_junk.add_flags("decoy", "Junk", SEEN)
    run_imap()
    assert get_labels() == {}


def test_review_of_junk_expires(advance_days, user_with_junk, run_imap, get_labels):
    user_with_junk.add_flags("decoy", "Junk", SEEN)
    run_imap()
    advance_days(11)
    run_imap()
    assert get_labels() == {}


def test_junked_mail_does_not_outnumber_scarce_ham(advance_days, user_with_junk, run_imap):
    user_with_junk.append_messages("INBOX", *(build_message("spam", f"flood{index}") for index in range(30)))
    user_with_junk.add_flags("decoy", "Junk", SEEN)
    run_imap()
    advance_days(1)
    run_imap()
    with Filter() as spam_filter:
        assert (spam_filter.summary()["ham"], spam_filter.summary()["spam"]) == (80, 80)


def test_presumed_ham_is_withdrawn_if_deleted_within_three_days(advance_days, user, run_imap, get_labels):
    subjects = ["trashed", "expunged", "filed", "outdated"]
    user.append_messages("INBOX", *(build_message("ham", subject) for subject in subjects), flags=[SEEN])
    user.client.create_folder("Receipts")
    advance_days(2 / 24)
    run_imap()
    assert get_labels() == dict.fromkeys(subjects, "ham")
    user.move_messages("trashed", "INBOX", "Trash")
    user.delete_messages("expunged", "INBOX")
    user.move_messages("filed", "INBOX", "Receipts")
    run_imap()
    advance_days(4)
    run_imap()
    user.delete_messages("outdated", "INBOX")
    run_imap()
    assert get_labels() == {"filed": "ham", "outdated": "ham"}


def test_not_junk_keyword_is_correction_only_after_junk(user, run_imap, get_labels):
    user.append_messages("INBOX", build_message("unsure", "missed"))
    user.append_messages("INBOX", build_message("ham", "flagged"), flags=["$Junk"])
    run_imap()
    for subject in ("missed", "flagged"):
        user.add_flags(subject, "INBOX", "$NotJunk")
    run_imap()
    assert get_labels() == {"flagged": "HAM"}


@pytest.mark.parametrize("has_later_mail", [False, True])
def test_mail_rescued_before_any_run_stays_in_inbox(user, run_imap, get_labels, has_later_mail):
    user.append_messages("Junk", build_message("spam", "wanted"), date=datetime.now(UTC) - timedelta(hours=1))
    user.append_messages("INBOX", *[build_message("spam", "pitch")] * has_later_mail)
    user.move_messages("wanted", "Junk", "INBOX")
    assert "may have taken it out of Junk" in run_imap()
    user.append_messages("INBOX", build_message("spam", "scam"))
    run_imap()
    assert user.find_mailboxes("wanted") == ["INBOX"] and get_labels() == {}
    assert user.find_mailboxes("scam") + user.find_mailboxes("pitch") == ["Junk"] * (1 + has_later_mail)
