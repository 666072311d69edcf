"""Runs that are disconnected, killed, concurrent or long-running."""

import re
import signal
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest
from imapclient import DELETED, FLAGGED

from harness.waiting import wait_until
from spamfilter.apps.imap import account, client, session
from spamfilter.apps.imap.errors import ImapError
from tests.apps.imap.messages import build_message
from tests.support import SPAMFILTER


@contextmanager
def start_imap_process(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([SPAMFILTER, "imap", *arguments], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def run_until_disconnect(run_imap, proxy, trigger, *arguments, forward_command=True):
    proxy.should_disconnect, proxy.forward_command = lambda line: trigger in line, forward_command
    assert "lost the connection" in run_imap(*arguments, status=1)
    proxy.should_disconnect = lambda line: False


@pytest.mark.parametrize("server_profile", ["full", "no MOVE"])
def test_disconnect_at_any_command_loses_and_duplicates_nothing(user, run_imap, proxy, get_labels):
    user.append_messages("INBOX", build_message("ham", "binned"), flags=[DELETED])
    for index in count():
        user.append_messages(
            "INBOX", build_message("spam", f"pitch{index}x"), build_message("unsure", f"riddle{index}x")
        )
        user.add_flags(f"oldspam{index}x", "Junk", "$Junk")
        proxy.disconnect_after(index, forward_command=True)
        output = run_imap(status=None)
        proxy.should_disconnect = lambda line: False
        has_finished = "spamfilter:" not in output
        assert has_finished or output.count("spamfilter:") == 1
        run_imap()
        snapshot = user.take_snapshot()
        assert sum(b"pitch" in raw for raw, *_ in snapshot["Junk"]) == index + 1
        assert sorted(flags for _, flags, _ in snapshot["INBOX"]) == [[DELETED]] + [[b"unsure"]] * (index + 1)
        assert get_labels() == {f"oldspam{earlier_index}x": "SPAM" for earlier_index in range(index + 1)}
        if has_finished:
            break
    assert index > 20


@pytest.mark.parametrize("server_profile", ["no MOVE"])
@pytest.mark.parametrize("resets_uids", [False, True])
def test_partial_move_is_completed_reported_and_undoable(
    user, run_imap, proxy, get_class_counts, resets_uids
):
    for trigger, is_forwarded in (("COPY", False), ("COPY", True), ("STORE", True), ("EXPUNGE", True)):
        subject = f"pitch-{trigger}-{is_forwarded}"
        user.append_messages("INBOX", build_message("spam", subject))
        run_until_disconnect(run_imap, proxy, trigger, forward_command=is_forwarded)
        if resets_uids:
            user.reset_uids("INBOX", "Junk")
        assert subject in run_imap()
        assert user.find_mailboxes(subject) == ["Junk"]
        run_until_disconnect(run_imap, proxy, trigger, "--undo", forward_command=is_forwarded)
        run_imap("--undo")
        run_imap()
        assert user.find_mailboxes(subject) == ["INBOX"]
    assert user.find_mailboxes("pitch") == ["INBOX"] * 4 and user.find_mailboxes("oldspam") == ["Junk"] * 70
    assert get_class_counts() == (70, 70)


@pytest.mark.parametrize("server_profile", ["no MOVE"])
def test_user_action_overrides_partial_move(user, run_imap, proxy):
    user.append_messages("INBOX", build_message("spam", "starred"), build_message("spam", "purged"))
    run_until_disconnect(run_imap, proxy, "COPY")
    user.add_flags("starred", "INBOX", FLAGGED)
    user.delete_messages("purged", "Junk")
    run_imap()
    assert (user.find_mailboxes("starred"), user.find_mailboxes("purged")) == (["INBOX"], ["Junk"])


def test_correction_after_unacknowledged_move_is_trained(user, run_imap, proxy, get_class_counts):
    user.append_messages("INBOX", build_message("spam", "wanted"))
    run_until_disconnect(run_imap, proxy, "MOVE")
    user.move_messages("wanted", "Junk", "INBOX")
    assert "Learned 1 ham and 0 spam" in run_imap()
    assert user.find_mailboxes("wanted") == ["INBOX"]


def test_interrupted_first_run_is_repeated(user_with_mail, run_imap, proxy, get_class_counts):
    user_with_mail.append_messages("INBOX", build_message("spam", "pitch"))
    run_until_disconnect(run_imap, proxy, "BODY.PEEK[]", *user_with_mail.login_options)
    assert "First run" in run_imap()
    assert get_class_counts() == (70, 70) and user_with_mail.find_mailboxes("pitch") == ["INBOX"]


def test_uid_reset_is_neither_new_mail_nor_correction(user_with_mail, run_imap, get_class_counts, run_cli):
    user_with_mail.append_messages("INBOX", build_message("spam", "predates"))
    run_imap(*user_with_mail.login_options)
    run_cli("train", "--cost", 5)  # the corrections below contradict the training set
    user_with_mail.append_messages(
        "INBOX",
        build_message("spam", "caught"),
        build_message("spam", "wanted"),
        build_message("ham", "missed"),
    )
    run_imap()
    user_with_mail.move_messages("wanted", "Junk", "INBOX")
    user_with_mail.move_messages("missed", "INBOX", "Junk")
    user_with_mail.append_messages("INBOX", build_message("spam", "fresh"))
    user_with_mail.reset_uids("INBOX", "Junk", "Archive")
    run_imap()
    locations = [
        user_with_mail.find_mailboxes(subject) for subject in ("predates", "wanted", "caught", "fresh")
    ]
    assert locations == [["INBOX"], ["INBOX"], ["Junk"], ["Junk"]]
    assert get_class_counts() == (71, 71)


def test_uid_reset_during_run_aborts_it(user, run_imap, proxy):
    user.append_messages("INBOX", build_message("spam", "pitch"))
    proxy.should_disconnect = lambda line: line.startswith("SELECT") and user.reset_uids("INBOX")
    assert "UIDVALIDITY of INBOX has changed" in run_imap(status=1)
    assert not any("MOVE" in line for line in proxy.commands)
    proxy.should_disconnect = lambda line: False
    run_imap()
    assert user.find_mailboxes("pitch") == ["Junk"]


def test_rejected_move_is_retried_in_next_run(user, run_imap, proxy):
    user.append_messages("INBOX", build_message("spam", "pitch"))
    proxy.rewrite_request = lambda line: line.replace(b"Junk", b"Gone") if b"MOVE" in line else line
    assert "cannot move mail to Junk" in run_imap(status=1)
    assert user.find_mailboxes("pitch") == ["INBOX"]
    proxy.rewrite_request = lambda line: line
    run_imap()
    assert user.find_mailboxes("pitch") == ["Junk"]


@pytest.mark.parametrize("server_profile", ["no MOVE"])
def test_killed_run_leaves_no_lock_or_duplicate(user, run_imap, proxy):
    user.append_messages("INBOX", build_message("spam", "pitch"))
    proxy.should_disconnect = lambda line: "STORE" in line and not process.kill()
    with start_imap_process() as process:
        assert process.wait() == -signal.SIGKILL
    proxy.should_disconnect = lambda line: False
    assert user.find_mailboxes("pitch") == ["INBOX", "Junk"]
    run_imap()
    assert user.find_mailboxes("pitch") == ["Junk"]


@pytest.mark.parametrize("server_profile", ["no MOVE"])
def test_concurrent_runs_are_serialized(user, run_imap, monkeypatch):
    user.append_messages("INBOX", *(build_message("spam", f"pitch{index}") for index in range(20)))
    with start_imap_process() as first, start_imap_process() as second:
        assert (first.wait(), second.wait()) == (0, 0)
    assert user.find_mailboxes("pitch") == ["Junk"] * 20
    monkeypatch.setattr(account, "LOCK_TIMEOUT_SECONDS", 0)
    with account.select_account(None, None).acquire_lock():
        assert "another run" in run_imap(status=1)


@pytest.mark.parametrize("server_profile", ["bare"])
def test_watch_polls_without_idle_and_exits_on_revoked_password(user, run_imap, proxy, monkeypatch):
    def fake_sleep(seconds):
        if not user.find_mailboxes("pitch"):
            user.append_messages("INBOX", build_message("spam", "pitch"))
        elif user.find_mailboxes("pitch") == ["Junk"] and seconds == client.POLL_INTERVAL_SECONDS:
            monkeypatch.setenv("WORD", "revoked")
            proxy.disconnect_after(0)

    monkeypatch.setattr(session.time, "sleep", fake_sleep)
    monkeypatch.setenv("WORD", "app-password")
    output = run_imap("--watch", "--password-command", "echo $WORD", status=1)
    assert "moved to Junk" in output and "trying again" in output and "rejected the password" in output
    assert "IDLE" not in proxy.commands


def test_watch_classifies_on_arrival_and_reconnects(user, run_imap, proxy, get_class_counts):
    with start_imap_process("--watch") as watcher:
        wait_until(lambda: proxy.commands[-1] == "IDLE")
        proxy.disconnect_after(0)
        user.append_messages("INBOX", build_message("spam", "pitch"))
        wait_until(lambda: user.find_mailboxes("pitch") == ["Junk"] and proxy.commands[-1] == "IDLE")
        assert "Moved 1" in run_imap("--undo")
        user.move_messages("oldspam1x", "Junk", "INBOX")
        wait_until(lambda: get_class_counts() == (71, 69))
        watcher.send_signal(signal.SIGINT)
        output = watcher.communicate()[0]
    assert "trying again" in output and "moved to Junk" in output and "Traceback" not in output
    assert user.find_mailboxes("pitch") == ["INBOX"]


@pytest.mark.parametrize(
    "response",
    [
        b"[ALERT] Account exceeded command or bandwidth limits.",
        b"[AUTHENTICATIONFAILED] Request is throttled.",
        b"LOGIN failed.",
    ],
)
def test_watch_retries_after_throttling(user, run_imap, proxy, monkeypatch, response):
    def fake_sleep(seconds):
        sleep_seconds.append(seconds)
        if seconds == 4:
            proxy.rewrite_response = lambda data: data

    def wait_for_change(*_):
        if sleep_seconds:
            raise KeyboardInterrupt
        user.append_messages("INBOX", build_message("spam", "pitch"))
        proxy.rewrite_response = lambda data: re.sub(
            rb"(?m)^(\w+) OK .*Logged in", rb"\1 NO " + response, data
        )
        raise ImapError("lost the connection")

    sleep_seconds = []
    monkeypatch.setattr(session.time, "sleep", fake_sleep)
    monkeypatch.setattr(client.ImapClient, "wait_for_change", wait_for_change)
    assert response.decode().rstrip(".") in run_imap("--watch", status=130)
    assert sleep_seconds == [1, 2, 4] and user.find_mailboxes("pitch") == ["Junk"]


def test_watch_retries_while_junk_is_missing(user, run_imap, monkeypatch):
    def wait_for_change(*_):
        if "Junk" in user.find_mailboxes("pitch"):
            raise KeyboardInterrupt
        user.client.rename_folder("Junk", "Aside")
        user.append_messages("INBOX", build_message("spam", "pitch"))

    monkeypatch.setattr(
        session.time, "sleep", lambda seconds: seconds == 2 and user.client.rename_folder("Aside", "Junk")
    )
    monkeypatch.setattr(client.ImapClient, "wait_for_change", wait_for_change)
    assert "cannot tell which folder is Junk" in run_imap("--watch", status=130)


def test_move_during_sync_is_not_mistaken_for_copy(user, run_imap, proxy, get_labels):
    def move_on_inbox_select(line):
        if "EXAMINE" in line and "INBOX" in line and user.find_mailboxes("oldspam1x") == ["Junk"]:
            user.move_messages("oldspam1x", "Junk", "INBOX")

    proxy.should_disconnect = move_on_inbox_select
    run_imap()
    assert get_labels() == {"oldspam1x": "HAM"}
