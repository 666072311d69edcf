"""`AccountService`, against Dovecot. In `get_labels`, a correction is uppercase."""

from datetime import date

import pytest
from imapclient import SEEN

from spamfilter.apps.imap.errors import ConnectionLostError, MessageGoneError
from spamfilter.apps.imap.service import open_account
from tests.apps.imap.messages import build_message

DECISIONS = {"friend": "ham", "riddle": "unsure", "pitch": "spam"}


@pytest.fixture
def service(user, run_imap):
    """Provide the service of an account that has received one message of each verdict."""
    user.append_messages("INBOX", *(build_message(label, subject) for subject, label in DECISIONS.items()))
    run_imap()
    with open_account() as service:
        yield service


def find_key(service, subject):
    return service.list_events(subject)[0].key


def list_live_messages(user):
    snapshot = user.take_snapshot()
    return {name: [found for found in snapshot[name] if b"\\Deleted" not in found[1]] for name in snapshot}


def test_queue_and_search(service):
    assert [event.subject for event in service.list_queue()] == ["riddle", "pitch"]
    assert [event.subject for event in service.list_events("junk#71 PIT")] == ["pitch"]
    assert [event.subject for event in service.list_events(decision="ham")] == ["friend"]
    assert service.find_verdict("Junk#71").decision == "spam" and not service.find_verdict("Junk#1")


def test_message_is_fetched_by_any_reference_until_it_is_gone(service, user):
    [event], before = service.list_events("riddle"), user.take_snapshot()
    references = [event.key, event.message_id, event.message_id[:8].upper(), "inbox#2"]
    assert {service.fetch_message(name).raw for name in references} == {build_message("unsure", "riddle")}
    assert user.take_snapshot() == before
    user.move_messages("riddle", "INBOX", "Archive")
    assert service.fetch_message(event.key).source == "Archive#71"
    user.delete_messages("riddle", "Archive")
    for reference in [*references, "Nowhere#1", ""]:
        with pytest.raises(MessageGoneError):
            service.fetch_message(reference)
        with pytest.raises(MessageGoneError):
            service.correct_message(reference, "ham")


@pytest.mark.parametrize(
    ("server_profile", "subject", "label", "expected_mailbox"),
    [
        ("full", "riddle", "ham", "INBOX"),
        ("full", "riddle", "spam", "Junk"),
        ("full", "pitch", "spam", "Junk"),
        ("no MOVE", "pitch", "ham", "INBOX"),
        ("bare", "riddle", "spam", "Junk"),
    ],
)
def test_correction_is_idempotent_and_reversible(
    service, user, run_imap, get_labels, subject, label, expected_mailbox
):
    user.add_flags("riddle", "INBOX", SEEN)
    key, before, queue = find_key(service, subject), list_live_messages(user), service.list_queue()
    for _ in range(2):
        assert service.correct_message(key, label).source.startswith(expected_mailbox)
    assert run_imap() == "Nothing new.\n"
    assert get_labels() == {subject: label.upper()} and user.find_mailboxes(subject) == [expected_mailbox]
    assert len(service.list_events(subject, action="learned")) == 1
    assert key not in [event.key for event in service.list_queue()]
    user.client.select_folder(expected_mailbox)
    assert not user.client.search(["KEYWORD", "unsure", "SUBJECT", subject, "UNDELETED"])

    assert service.undo_correction(key) and not service.undo_correction(key)
    assert run_imap() == "Nothing new.\n"
    assert get_labels() == {} and list_live_messages(user) == before
    assert [event.key for event in service.list_queue()] == [event.key for event in queue]


def test_corrections_of_one_message_are_undone_in_reverse_order(service, user, get_labels):
    key = find_key(service, "riddle")
    for label in ("ham", "spam"):
        service.correct_message(key, label)
    assert service.undo_correction(key) and get_labels() == {"riddle": "HAM"}
    assert service.undo_correction(key) and get_labels() == {} and user.find_mailboxes("riddle") == ["INBOX"]
    assert service.list_queue()[0].key == key


@pytest.mark.parametrize("server_profile", ["full", "no MOVE"])
def test_interrupted_correction_is_completed_by_repeating_it(service, user, proxy, get_labels):
    key = find_key(service, "pitch")
    for verb in ("UID FETCH", "UID MOVE", "UID COPY", "UID EXPUNGE"):
        proxy.should_disconnect = lambda command, verb=verb: command.startswith(verb)
        try:
            service.correct_message(key, "ham")
        except ConnectionLostError:
            continue
        assert verb != "UID FETCH"
    proxy.should_disconnect = lambda _: False
    service.correct_message(key, "ham")
    assert get_labels() == {"pitch": "HAM"} and user.find_mailboxes("pitch") == ["INBOX"]
    assert len(service.list_events("pitch", action="learned")) == 1
    proxy.disconnect_after(0)  # as a server closes an idle connection
    assert service.undo_correction(key) and user.find_mailboxes("pitch") == ["Junk"]


def test_statistics_count_corrections_in_week_of_verdict(advance_days, service, user, run_imap):
    advance_days(14)
    user.append_messages("INBOX", build_message("ham", "later"))
    user.move_messages("friend", "INBOX", "Junk")
    run_imap()
    service.correct_message(find_key(service, "pitch"), "ham")
    service.correct_message(find_key(service, "riddle"), "spam")
    service.undo_correction(find_key(service, "riddle"))
    weeks = service.get_weekly_statistics()
    assert [week[1:] for week in weeks] == [(1, 1, 1, 1, 1), (0, 0, 0, 0, 0), (1, 0, 0, 0, 0)]
    assert {date.fromisoformat(week.week).weekday() for week in weeks} == {0}
