"""Accidental moves, and a wrong Junk mailbox. In `get_labels`, a correction is uppercase."""

import pytest
from imapclient import SEEN

from spamfilter import Filter
from tests.apps.imap.messages import build_message, build_training_messages

MISFILED_MESSAGES = [build_message("ham", f"slipped{index}x") for index in range(25)]


def test_mass_reversal_is_held_until_confirmed(user, run_imap, get_class_counts, get_labels):
    user.move_messages("oldspam", "Junk", "Archive")
    assert "Holding 70 changes" in run_imap() and get_class_counts() == (70, 70)
    user.move_messages("oldspam1", "Archive", "Junk")  # eleven of them
    user.move_messages("oldham0x", "Archive", "Junk")
    output = run_imap()
    assert "Holding 59" in output and "--confirm" in output and get_labels() == {"oldham0x": "SPAM"}
    assert "Holding" not in run_imap("--confirm") and get_class_counts() == (128, 12)
    run_imap("--undo")
    assert get_class_counts() == (69, 71)


def test_held_reversals_expire(advance_days, user, run_imap, get_class_counts):
    user.move_messages("oldham", "Archive", "Junk")
    assert "70 to spam" in run_imap()
    advance_days(15)
    assert run_imap("--confirm") == "Nothing new.\n" and get_class_counts() == (70, 70)


@pytest.mark.parametrize(("mailbox", "expected_counts"), [("INBOX", (95, 70)), ("Work", (70, 70))])
def test_reverting_recent_correction_is_never_held(
    user, run_imap, get_class_counts, mailbox, expected_counts
):
    user.client.create_folder("Work")
    user.append_messages(mailbox, *MISFILED_MESSAGES, flags=[SEEN])
    run_imap()
    user.move_messages("slipped", mailbox, "Junk")
    run_imap()
    assert get_class_counts() == (70, 95)
    user.move_messages("slipped", "Junk", mailbox)
    assert "Holding" not in run_imap() and get_class_counts() == expected_counts


def test_moving_back_restores_previous_label(user, run_imap, get_labels, get_class_counts):
    user.client.create_folder("Work")
    for source, target in (("Archive", "Work"), ("Work", "Junk"), ("Junk", "Work")):
        user.move_messages("oldham7x", source, target)
        output = run_imap()
    assert output == "Reverted 1 label.\n" and get_labels() == {} and get_class_counts() == (70, 70)


def test_reversals_of_externally_trained_labels_are_held(user, run_imap, get_class_counts):
    with Filter() as spam_filter:
        for raw in MISFILED_MESSAGES:
            spam_filter.learn(raw, "ham")
    user.client.create_folder("Work")
    user.append_messages("Work", *MISFILED_MESSAGES)
    run_imap()
    user.move_messages("slipped", "Work", "Junk")
    assert "Holding 25" in run_imap() and get_class_counts() == (95, 70)
    run_imap("--confirm")
    assert get_class_counts() == (70, 95)


@pytest.mark.parametrize("final_mailbox", ["Work", "Trash"])
def test_hold_ends_when_mail_leaves_junk(user, run_imap, get_class_counts, final_mailbox):
    user.client.create_folder("Work")
    user.move_messages("oldham", "Archive", "Work")
    run_imap()
    user.move_messages("oldham", "Work", "Junk")
    assert "Holding 70" in run_imap()
    user.move_messages("oldham", "Junk", final_mailbox)
    assert run_imap("--confirm") == "Nothing new.\n" and get_class_counts() == (70, 70)


def test_hold_ends_when_keyword_is_removed(user, run_imap, get_class_counts):
    user.add_flags("oldham", "Archive", "$Junk")
    assert "Holding 70" in run_imap()
    user.client.remove_flags(user.search_subject("Archive", "oldham"), "$Junk")
    assert run_imap("--confirm") == "Nothing new.\n" and get_class_counts() == (70, 70)


def test_new_model_trains_on_ham_moved_back_from_junk(user, run_imap, get_class_counts, tmp_path):
    for source, target in (("Archive", "Junk"), ("Junk", "Archive")):
        user.move_messages("oldham", source, target)
        run_imap()
    run_imap("--model", tmp_path / "new.sqlite")
    assert get_class_counts() == (70, 70)


@pytest.mark.parametrize("runs_undo", [True, False])
def test_fixing_wrong_junk_mailbox_reverts_its_labels(user_with_mail, run_imap, get_class_counts, runs_undo):
    run_imap(*user_with_mail.login_options, "--junk-folder", "Archive")
    if runs_undo:
        run_imap("--undo")
    assert "now goes to Junk" in run_imap("--junk-folder", "Junk") and get_class_counts() == (70, 70)


@pytest.mark.parametrize("candidate", ["Junk E-mail", "Junk"])
def test_previous_junk_mailbox_is_kept(empty_user, run_imap, candidate):
    empty_user.client.rename_folder("Junk", "Spam")
    empty_user.append_messages("Spam", *build_training_messages("spam"))
    empty_user.append_messages("Archive", *build_training_messages("ham"))
    run_imap(*empty_user.login_options)
    empty_user.client.create_folder(candidate)
    empty_user.append_messages("INBOX", build_message("spam", "pitch"))
    assert "still goes to Spam" in run_imap() and empty_user.find_mailboxes("pitch") == ["Spam"]
    assert run_imap() == "Nothing new.\n"
