"""A setting persists across runs until it is cleared."""

from tests.apps.imap.messages import build_message


def test_empty_value_clears_setting(user, run_imap):
    user.client.create_folder("Doubtful")
    run_imap("--unsure-folder", "Doubtful")
    user.append_messages("INBOX", build_message("unsure", "first"))
    run_imap()
    user.append_messages("INBOX", build_message("unsure", "second"))
    run_imap("--unsure-folder", "")
    assert (user.find_mailboxes("first"), user.find_mailboxes("second")) == (["Doubtful"], ["INBOX"])


def test_mail_in_configured_trash_is_not_ham(user_with_mail, run_imap, get_class_counts):
    user_with_mail.client.create_folder("Archive/Rejects")
    user_with_mail.append_messages("Archive/Rejects", build_message("spam", "discarded"))
    run_imap(*user_with_mail.login_options, "--trash-folder", "Archive/Rejects")
    assert get_class_counts() == (70, 70)
