"""The roles assigned to the mailboxes of well-known providers."""

import pytest

from spamfilter.apps.imap.errors import ImapError
from spamfilter.apps.imap.mailboxes import MailboxInfo, resolve_layout


def resolve_roles(listing, delimiter="/", **settings):
    entries = [entry.partition(" \\") for entry in f"INBOX, {listing}".split(", ")]
    mailboxes = [
        MailboxInfo(name, frozenset([f"\\{attribute}"]), delimiter) for name, _, attribute in entries
    ]
    names_by_role = {}
    for name, role in resolve_layout(mailboxes, **settings).roles.items():
        names_by_role.setdefault(role, []).append(name.removeprefix("INBOX."))
    assert names_by_role.pop("inbox") == ["INBOX"]
    return names_by_role


def test_roles_come_from_names_without_attributes():
    names = "spam, spam.old, Bulk, Kosz, Archives.2020, Wysłane, Entwürfe, Work"
    assert resolve_roles(", ".join(f"INBOX.{name}" for name in names.split(", ")), ".") == {
        "junk": ["spam"],
        "trash": ["spam.old", "Bulk", "Kosz"],
        "archive": ["Archives.2020"],
        "sent": ["Wysłane"],
        "other": ["Work"],
    }


def test_gmail_all_mail_replaces_labels():
    mailboxes = "Work, G/All \\all, G/Spam \\junk, G/Kosz \\trash, G/Starred \\flagged, G/Out \\sent"
    common = {"junk": ["G/Spam"], "trash": ["G/Kosz"], "sent": ["G/Out"]}
    assert resolve_roles(mailboxes, is_gmail=True) == common | {"archive": ["G/All"]}
    assert resolve_roles(mailboxes) == common | {"other": ["Work"]}


def test_settings_override_attributes():
    mailboxes = "Junk \\junk, Mine, Heap, Archive \\archive, Good, Good/Maybe, Good/Old"
    assert resolve_roles(
        mailboxes, junk="mine", ham=["Good", "inbox"], unsure="Good/Maybe", trash="Heap"
    ) == {
        "junk": ["Mine"],
        "archive": ["Good", "Good/Old"],
        "unsure": ["Good/Maybe"],
        "trash": ["Heap", "Junk"],
        "other": ["Archive"],
    }


def test_ambiguous_junk_mailbox_is_an_error():
    with pytest.raises(ImapError, match="--junk-folder"):
        resolve_roles("Junk, Spam")
