"""Simulated users of an IMAP account, for `benchmarks.imap_month`.

After each run a user reads the inbox, archives every second ham message, and moves the spam to Junk.
`USER_PROFILES` has what differs between them.
"""

import random
import re
import time
from typing import NamedTuple

from imapclient import SEEN

from harness.dovecot import ImapUser
from spamfilter import Mail

PURGE_INTERVAL_SECONDS = 7 * 86400


class UserProfile(NamedTuple):
    rescues_ham: bool = True
    reads_junk: bool = False  # opens one new message there after each run
    empties_junk: bool = True  # once a week
    mislabeled_fraction: float = 0.0  # of all mail, including the initial mail
    ignored_fraction: float = 0.0  # of the new mail


USER_PROFILES = frozendict(
    careful=UserProfile(reads_junk=True),
    weekly=UserProfile(),
    careless=UserProfile(mislabeled_fraction=0.03, ignored_fraction=0.2),
    absent=UserProfile(rescues_ham=False, empties_junk=False),  # never opens Junk
    blind=UserProfile(rescues_ham=False, reads_junk=True),  # opens Junk, but overlooks all ham in it
)


def build_delivery(index: int, mail: Mail) -> bytes:
    """Return `mail` as a server delivers it: with a header that has `index`, and no mbox line."""
    raw = mail.raw.partition(b"\n")[2] if mail.raw.startswith(b"From ") else mail.raw
    return b"Received: by mail.example id %d\r\n%s" % (
        index,
        re.sub(rb"\r?\n", b"\r\n", raw.replace(b"\0", b"")),
    )


class SimulatedUser:
    """A user who receives `mails`, and identifies each by its index."""

    def __init__(self, client: ImapUser, mails: list[Mail], profile: UserProfile, seed: int) -> None:
        self.client, self._mails, self._profile = client, mails, profile
        self._next_uids: dict[str, int] = {}
        self._purged_at = 0.0
        rng = random.Random(seed)
        self._is_spam = [
            (mail.label == "spam") != (rng.random() < profile.mislabeled_fraction) for mail in mails
        ]
        self._is_noticed = [rng.random() >= profile.ignored_fraction for _ in mails]

    def file_initial_mail(self, indexes: range) -> None:
        self._append_mails("Archive", [index for index in indexes if not self._is_spam[index]])
        self._append_mails("Junk", [index for index in indexes if self._is_spam[index]])
        self._purged_at = time.time()

    def receive_mail(self, indexes: range) -> None:
        """Deliver the mail at `indexes`, after emptying Junk if that is due."""
        imap = self.client.client
        if self._profile.empties_junk and time.time() - self._purged_at >= PURGE_INTERVAL_SECONDS:
            self._purged_at = time.time()
            imap.select_folder("Junk")
            imap.delete_messages(imap.search())
            imap.expunge()
        self._next_uids = {mailbox: imap.select_folder(mailbox)[b"UIDNEXT"] for mailbox in ("INBOX", "Junk")}
        self._append_mails("INBOX", indexes)

    def handle_mail(self, indexes: range) -> dict[int, str]:
        """Act on the mail at `indexes`, which the filter has classified. Return its decisions by index."""
        imap = self.client.client
        decisions = dict.fromkeys(indexes, "ham")
        decisions |= dict.fromkeys(self._fetch_new("INBOX", indexes, "KEYWORD unsure").values(), "unsure")
        junked = self._fetch_new("Junk", indexes)
        decisions |= dict.fromkeys(junked.values(), "spam")
        if self._profile.reads_junk:
            imap.add_flags(list(junked)[:1], [SEEN])
        if self._profile.rescues_ham:
            self._move_uids(self._select_noticed(junked, is_spam=False), "INBOX")

        delivered = self._fetch_new("INBOX", indexes)
        ham_uids, spam_uids = (self._select_noticed(delivered, is_spam) for is_spam in (False, True))
        imap.add_flags(ham_uids + spam_uids, [SEEN])
        self._move_uids(spam_uids, "Junk")
        self._move_uids(ham_uids[::2], "Archive")
        return decisions

    def _append_mails(self, mailbox, indexes) -> None:
        self.client.append_messages(
            mailbox, *(build_delivery(index, self._mails[index]) for index in indexes)
        )

    def _fetch_new(self, mailbox: str, indexes: range, criteria: str = "ALL") -> dict[int, int]:
        """Select `mailbox`, and return by UID each of `indexes` there that matches `criteria`."""
        imap = self.client.client
        imap.select_folder(mailbox)
        uids = imap.search(f"UID {self._next_uids[mailbox]}:* {criteria}")
        responses = imap.fetch(uids, ["BODY.PEEK[]<0.40>"])
        found = {uid: int(items[b"BODY[]<0>"].split()[4]) for uid, items in responses.items()}
        return {uid: index for uid, index in found.items() if index in indexes}

    def _select_noticed(self, indexes_by_uid: dict[int, int], is_spam: bool) -> list[int]:
        return [
            uid
            for uid, index in indexes_by_uid.items()
            if self._is_noticed[index] and self._is_spam[index] == is_spam
        ]

    def _move_uids(self, uids: list[int], mailbox: str) -> None:
        if uids:
            self.client.client.move(uids, mailbox)
