"""Old mail is never moved, however it reaches the inbox."""

from datetime import UTC, datetime

from tests.apps.imap.messages import build_message


def test_imported_unread_mail_is_not_moved(user, run_imap):
    user.append_messages("INBOX", build_message("spam", "imported"), date=datetime(2020, 2, 3, tzinfo=UTC))
    user.append_messages("INBOX", build_message("spam", "fresh"))
    run_imap()
    assert (user.find_mailboxes("imported"), user.find_mailboxes("fresh")) == (["INBOX"], ["Junk"])


def test_mail_delivered_between_distant_runs_is_new(advance_days, user, run_imap):
    user.append_messages("INBOX", build_message("spam", "waiting"))
    advance_days(30)
    run_imap()
    assert user.find_mailboxes("waiting") == ["Junk"]
