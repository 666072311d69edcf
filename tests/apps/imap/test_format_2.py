"""An account that release 069f83b stored in format 2, after the steps that `stored_user` repeats.

Its last run held 22 corrections, and was disconnected during a move.
"""

import json
import shutil
import time
from datetime import datetime

import pytest
from msgspec import to_builtins

from spamfilter.apps.imap.account import find_accounts
from spamfilter.apps.imap.errors import ImapError
from spamfilter.apps.imap.history import append_events, read_events
from spamfilter.apps.imap.migrations import MIGRATION_STEPS
from spamfilter.apps.imap.state import FORMAT_VERSION
from spamfilter.paths import get_data_directory
from tests.apps.imap.messages import build_message, build_training_messages
from tests.apps.imap.released import get_fixture_directory, install_account

FIXTURE_DIRECTORY = get_fixture_directory(2)


def read_fixture(filename):
    return json.loads((FIXTURE_DIRECTORY / filename).read_bytes())


@pytest.fixture
def account():
    directory = shutil.copytree(FIXTURE_DIRECTORY, get_data_directory() / "imap" / "stored")
    [account] = find_accounts()
    account.directory = directory
    return account


@pytest.fixture
def stored_user(empty_user, monkeypatch):
    get_real_time = time.time
    offset_seconds = (
        datetime.fromisoformat(read_fixture("memory.json")["first_run"]).timestamp() - time.time()
    )
    offset_seconds += 600  # past the stored events, whatever the machine's speed
    monkeypatch.setattr(time, "time", lambda: get_real_time() + offset_seconds)
    user = empty_user
    user.client.create_folder("Doubtful")
    user.append_messages("Junk", *build_training_messages("spam", 52))
    user.append_messages("Archive", *build_training_messages("ham", 52))  # then the first run
    labels = {"caught": "spam", "riddle": "unsure", "missed": "ham", "deleted": "ham"}
    user.append_messages("INBOX", *(build_message(label, subject) for subject, label in labels.items()))
    user.move_messages("caught", "INBOX", "Junk")  # by the second run
    user.move_messages("riddle", "INBOX", "Doubtful")  # by the second run
    user.move_messages("missed", "INBOX", "Junk")
    user.move_messages("oldspam7x", "Junk", "INBOX")
    user.delete_messages("deleted", "INBOX")  # then the third run
    user.move_messages("oldham1", "Archive", "Junk")
    user.move_messages("oldham2", "Archive", "Junk")
    user.append_messages("INBOX", build_message("spam", "pitch"))
    user.move_messages("pitch", "INBOX", "Doubtful")  # by the fourth run
    install_account(user, format_version=2)
    return user


def test_settings_round_trip(account):
    account.save_settings(account.settings)
    assert (account.directory / "settings.json").read_text() == (
        FIXTURE_DIRECTORY / "settings.json"
    ).read_text()


def test_state_round_trips(account):
    expected = read_fixture("memory.json") | {"format": 3, "junk_reviewed_at": 0, "unlogged_events": []}
    expected["journal"][0].append(False)  # Move.is_requested
    assert json.loads(json.dumps(to_builtins(account.load_state()))) == expected


def test_history_round_trips(account):
    events = list(read_events(account))
    path = account.directory / "history.jsonl"
    path.unlink()
    append_events(account, events)
    assert path.read_bytes().splitlines() == (FIXTURE_DIRECTORY / "history.jsonl").read_bytes().splitlines()


def test_account_continues_filtering(stored_user, run_imap, run_cli, get_class_counts, get_labels):
    assert get_class_counts() == (53, 52) and get_labels() == {"missed": "SPAM", "oldspam7x": "HAM"}
    output = run_imap()
    assert "Doubtful#2  pitch" in output and "Holding 22 changes" in output and "First run" not in output
    unsure_events = map(json.loads, run_cli("history", "--json", "--unsure").splitlines())
    assert [event["subject"] for event in unsure_events] == ["pitch", "riddle"]
    assert run_imap("--confirm") == "Learned 0 ham and 22 spam, with 22 corrections.\n"
    assert get_class_counts() == (31, 74)
    assert run_imap("--undo") == "Reverted 22 labels.\n" and get_class_counts() == (53, 52)


def test_every_earlier_format_has_migration_step():
    assert sorted(MIGRATION_STEPS) == list(range(1, FORMAT_VERSION))


@pytest.mark.parametrize(
    ("version", "expected_error"), [(FORMAT_VERSION + 1, "from a newer spamfilter"), (0, "at least 1, got 0")]
)
def test_unknown_format_is_rejected(account, version, expected_error):
    (account.directory / "memory.json").write_text(
        json.dumps(read_fixture("memory.json") | {"format": version})
    )
    with pytest.raises(ImapError, match=expected_error):
        account.load_state()
