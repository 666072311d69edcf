"""The review page on an account, over HTTP. In `get_labels`, a correction is uppercase."""

from contextlib import closing

import pytest
from imapclient import SEEN

from spamfilter import Filter
from spamfilter.apps.imap import client as imap_client
from spamfilter.apps.imap.account import find_accounts
from spamfilter.apps.imap.service import open_account
from spamfilter.apps.review.account import AccountProvider
from spamfilter.apps.review.context import ReviewContext
from spamfilter.apps.review.queue import ReviewQueue
from spamfilter.apps.review.server import create_application
from spamfilter.apps.review.spool import MailSpool
from tests.apps.imap.messages import build_message
from tests.apps.review.support import PageClient, extract_text


@pytest.fixture
def client(user, run_imap):
    """Provide the page of an account that has received one unsure message and one spam."""
    user.append_messages("INBOX", build_message("unsure", "riddle"), build_message("spam", "pitch"))
    run_imap()
    with Filter(weigh_later=True) as spam_filter, open_account() as service, closing(MailSpool()) as spool:
        queue = ReviewQueue(spam_filter, AccountProvider(spam_filter, [service], spool))
        yield PageClient(create_application(ReviewContext(spam_filter, queue, [service])))


def find_key(client, subject):
    return client.list_keys("all", query=subject)[subject]


@pytest.mark.parametrize("label", ["ham", "spam"])
def test_answer_does_not_count_as_checking_junk(client, run_imap, label):
    client.answer(find_key(client, "pitch"), label)
    run_imap()
    assert not find_accounts()[0].load_state().junk_reviewed_at


def test_undo_after_a_later_correction_says_that_it_changed_nothing(client, user, run_imap, get_labels):
    result = client.answer(find_key(client, "riddle"), "spam")
    user.move_messages("riddle", "Junk", "INBOX")
    run_imap()
    assert client.undo(result)["notice"].startswith("Not undone")
    assert get_labels() == {"riddle": "HAM"}


def test_answer_keeps_settings_that_changed_meanwhile(client, user, run_imap):
    key = find_key(client, "riddle")
    user.client.create_folder("Quarantine")
    run_imap("--junk-folder", "Quarantine")
    assert "settings" in client.post("api/answer", 409, json={"key": key, "label": "spam"}).text
    assert find_accounts()[0].settings.junk_mailbox == "Quarantine"
    assert user.find_mailboxes("riddle") == ["INBOX"]


def test_untrainable_message_is_not_moved(client, user, run_imap, monkeypatch):
    monkeypatch.setattr(imap_client, "MAX_MESSAGE_BYTES", 100)
    user.append_messages("INBOX", build_message("ham", "large"))
    run_imap()
    key = client.list_keys()["(no subject)"]
    assert "cannot be trained" in client.post("api/answer", 409, json={"key": key, "label": "spam"}).text
    assert user.find_mailboxes("large") == ["INBOX"]


def test_possible_rescue_stays_in_the_queue(client, user, run_imap):
    user.append_messages("Junk", build_message("spam", "rescued"))
    user.move_messages("rescued", "Junk", "INBOX")
    run_imap()
    assert "rescued" in client.list_keys()


def test_spam_that_was_read_is_not_called_unsure(client, user, run_imap):
    user.append_messages("INBOX", build_message("spam", "opened"), flags=[SEEN])
    run_imap()
    assert "unsure" not in extract_text(client.get("api/message", key=find_key(client, "opened")))
