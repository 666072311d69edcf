"""An account that release 1d87f60 stored in format 1, after the steps that `migrated_user` repeats."""

import json

import pytest
from imapclient import SEEN

from tests.apps.imap.messages import build_message, build_training_messages
from tests.apps.imap.released import install_account
from tests.support import generate_messages, write_mbox


@pytest.fixture
def migrated_user(advance_days, empty_user):
    user = empty_user
    user.append_messages("Junk", *build_training_messages("spam"))
    user.append_messages("Archive", *build_training_messages("ham"))
    user.append_messages("INBOX", build_message("spam", "predates"))  # then the first run
    user.append_messages(
        "INBOX",
        build_message("spam", "earlier"),
        build_message("ham", "missed"),
        build_message("unsure", "filed"),
    )
    user.append_messages("INBOX", build_message("ham", "marked"), flags=["$Junk"])
    user.move_messages("earlier", "INBOX", "Junk")  # by the second run
    user.add_flags("filed", "INBOX", "unsure")  # by the second run
    user.move_messages("filed", "INBOX", "Archive")
    user.append_messages("INBOX", build_message("spam", "caught"), build_message("spam", "wanted"))
    user.move_messages("caught", "INBOX", "Junk")  # by the third run
    user.move_messages("wanted", "INBOX", "Junk")  # by the third run
    user.account_directory = install_account(user, format_version=1)
    return user


def test_migrated_account_continues_filtering(
    advance_days, migrated_user, run_imap, get_class_counts, run_cli
):
    assert get_class_counts() == (71, 70)
    migrated_user.move_messages("wanted", "Junk", "INBOX")
    migrated_user.move_messages("missed", "INBOX", "Junk")
    migrated_user.append_messages("INBOX", build_message("spam", "pitch"))
    output = run_imap()
    assert "Learned 1 ham and 1 spam, with 2 corrections" in output and "1 new message" in output
    assert [migrated_user.find_mailboxes(subject) for subject in ("predates", "wanted")] == [
        ["INBOX"],
        ["INBOX"],
    ]
    assert not any(flags for _, flags, _ in migrated_user.take_snapshot()["Archive"])
    migrated_user.add_flags("caught", "Junk", SEEN)
    advance_days(4)
    run_imap()
    assert get_class_counts() == (72, 72)  # one of those left in Junk, up to the ham count
    assert "a correction" in run_cli("history")


def test_last_moves_can_be_undone(migrated_user, run_imap):
    assert "Moved 2 messages" in run_imap("--undo") and run_imap() == "Nothing new.\n"
    assert [migrated_user.find_mailboxes(subject) for subject in ("caught", "wanted", "earlier")] == [
        ["INBOX"],
        ["INBOX"],
        ["Junk"],
    ]


def test_interrupted_move_is_not_a_correction(migrated_user, run_imap, get_class_counts):
    path = migrated_user.account_directory / "memory.json"
    state = json.loads(path.read_text())
    inbox = state["folders"]["INBOX"]
    state["journal"] = [[inbox["copies"]["1"][0], "INBOX", inbox["validity"], [1], "Junk", "caught"]]
    path.write_text(json.dumps(state))
    migrated_user.copy_messages("predates", "INBOX", "Junk")
    run_imap()
    assert migrated_user.find_mailboxes("predates") == ["Junk"] and get_class_counts() == (71, 70)


def test_commands_use_account_model_and_mention_other_model(migrated_user, run_cli, tmp_path):
    account_model, default_model = (
        migrated_user.account_directory / "model.sqlite",
        migrated_user.account_directory.parent.parent / "model.sqlite",
    )
    assert str(account_model) in run_cli("info") and "Using" not in run_cli("info")
    run_cli(
        "train",
        "--model",
        default_model,
        "--ham",
        write_mbox(tmp_path / "ham", [raw for _, raw in generate_messages(5)]),
    )
    output = run_cli("train", "--cost", 7)
    assert f"{account_model} has 71 ham" in output and f"--model {default_model}" in output


def test_account_model_stays_default_after_adding_account(migrated_user, run_imap, get_class_counts):
    run_imap(*migrated_user.login_options, "--user", migrated_user.server.create_user().name)
    assert get_class_counts() == (71, 70)


def test_two_unnumbered_accounts_give_no_default(migrated_user, run_cli):
    other_directory = install_account(migrated_user.server.create_user(), format_version=1)
    output = run_cli("info", status=1)
    assert (
        "Using the model of no account" in output
        and str(other_directory) in output
        and str(migrated_user.account_directory) in output
    )
