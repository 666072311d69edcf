"""Seeded random sequences of user actions, delivery rules and disconnects, against Dovecot.

After each complete run: no label contradicts the user's last action, only new and unread spam has moved,
and all new mail has been classified. $IMAP_SEEDS sets the number of sequences.
"""

import os
import random
from collections import defaultdict
from itertools import count

import pytest
from imapclient import ANSWERED, FLAGGED, SEEN

from spamfilter.apps.imap.account import find_accounts
from spamfilter.apps.imap.history import read_events
from tests.apps.imap.messages import build_message

ROUND_COUNT = 12
HAM_MAILBOXES = ("INBOX", "Archive", "Archive/Lists")
MAILBOXES = (*HAM_MAILBOXES, "Junk", "Trash", "Backup", "Heap")


class Simulation:
    """A simulated user, with an independent record of what the filter may and must do."""

    def __init__(self, user, rng):
        self.user, self.rng, self.serial_numbers = user, rng, count()
        self.last_corrections = {}  # labels by subject
        self.observable_corrections = set()  # of synced messages, which the filter must train on
        self.synced, self.modified = set(), set()  # at the last complete run, and since
        self.new = set()  # delivered to the inbox since, and still there
        self.movable = set()  # and unread too
        self.was_in_junk = set()
        self.has_unseen_junk = False  # a message may have passed through Junk since the last complete run
        self.is_junk_renumbered = False  # since then, which erases the evidence of that
        self.automatic_not_junk = set()
        self.junked_from = defaultdict(set)  # the mailboxes from which the user has moved it into Junk
        self.moved_back = set()  # to one of those, which may revert the correction
        for mailbox in MAILBOXES[2:]:
            if mailbox not in user.list_mailboxes():
                user.client.create_folder(mailbox)

    def locate_messages(self):
        locations = defaultdict(list)
        for mailbox in self.user.list_mailboxes():
            self.user.client.select_folder(mailbox, readonly=True)
            if uids := self.user.client.search('UNDELETED SUBJECT "mail-"'):
                for items in self.user.client.fetch(uids, ["ENVELOPE"]).values():
                    locations[items[b"ENVELOPE"].subject.decode()].append(mailbox)
        return locations

    def deliver_message(self):
        subject = f"mail-{next(self.serial_numbers)}x"
        headers = self.rng.choice(["", f"Message-ID: <{subject}@example.org>\r\n"])
        raw = build_message(self.rng.choice(["spam", "spam", "ham", "unsure"]), subject, headers)
        delivery_rule = self.rng.choice(["INBOX"] * 4 + ["INBOX Backup", "Junk", "Archive/Lists", "old"])
        if delivery_rule == "old":  # imported from another account
            self.user.append_messages("INBOX", raw, flags=[SEEN])
            return
        for mailbox in delivery_rule.split():
            self.user.append_messages(mailbox, raw)
        if "INBOX" in delivery_rule:
            self.new.add(subject)
            self.movable.add(subject)

    def apply_message_action(self):
        locations = self.locate_messages()
        if not (unmodified := sorted(locations.keys() - self.modified)):
            return
        subject = self.rng.choice(unmodified)
        mailbox = self.rng.choice(locations[subject])
        target = self.rng.choice(
            [name for name in [*MAILBOXES, "Junk", "INBOX"] if name not in locations[subject]]
        )
        action = self.rng.choice(["move"] * 5 + ["copy", "delete", "flag", "flag", "keyword"])
        self.modified.add(subject)
        self.new.discard(subject)
        self.has_unseen_junk |= mailbox == "Junk"
        if action == "move":
            self.user.move_messages(subject, mailbox, target)
            if target == "Junk":
                self.junked_from[subject].add(mailbox)
            elif mailbox == "Junk" and target in self.junked_from[subject]:
                self.moved_back.add(subject)
            if target == "Junk" or (mailbox == "Junk" and target in HAM_MAILBOXES):
                self.record_correction(subject, "spam" if target == "Junk" else "ham")
            is_detectable = mailbox == "Junk" and not self.is_junk_renumbered
            if target == "INBOX" and subject not in self.synced and not is_detectable:  # like a delivery
                self.movable.add(subject)
        elif action == "copy":
            self.user.copy_messages(subject, mailbox, target)
            if target == "INBOX" and subject not in self.synced:
                self.movable.add(subject)
        elif action == "delete":
            self.user.delete_messages(subject, mailbox)
        elif action == "flag":
            self.user.add_flags(subject, mailbox, self.rng.choice([SEEN, SEEN, ANSWERED, FLAGGED]))
            if mailbox == "INBOX":
                self.movable.discard(subject)
        elif (
            subject not in self.last_corrections.keys() | self.automatic_not_junk
            and mailbox in ("INBOX", "Junk")
            and len(locations[subject]) == 1
        ):
            label = "ham" if mailbox == "Junk" else "spam"
            if label == "ham" or subject not in self.was_in_junk:
                self.user.add_flags(subject, mailbox, "$NotJunk" if label == "ham" else "$Junk")
                self.record_correction(subject, label)

    def rescue_unseen_message(self):
        """Take a message out of Junk, unread, directly after the provider has filed it there."""
        if not self.is_junk_renumbered:
            subject = f"mail-{next(self.serial_numbers)}x"
            self.user.append_messages("Junk", build_message("spam", subject))
            self.user.move_messages(subject, "Junk", "INBOX")
            self.modified.add(subject)
            self.has_unseen_junk = True

    def set_automatic_keyword(self):
        """Set $NotJunk on a message in the inbox, as some mail programs do on all that they pass."""
        locations = self.locate_messages()
        candidates = self.synced - self.modified - self.was_in_junk - self.last_corrections.keys()
        for subject in sorted(name for name in candidates if locations.get(name) == ["INBOX"])[:1]:
            self.user.add_flags(subject, "INBOX", "$NotJunk")
            self.modified.add(subject)
            self.automatic_not_junk.add(subject)

    def record_correction(self, subject, label):
        self.last_corrections[subject] = label
        self.moved_back.discard(subject)
        if subject in self.synced:
            self.observable_corrections.add(subject)

    def apply_mailbox_action(self):
        """Apply a random action to a whole mailbox."""
        user, action = self.user, self.rng.choice(["empty", "heap", "drag", "rename", "renumber"])
        in_junk = {subject for subject, mailboxes in self.locate_messages().items() if "Junk" in mailboxes}
        self.modified |= in_junk if action in ("empty", "heap", "drag") else set()
        self.has_unseen_junk |= action in ("empty", "heap")
        self.is_junk_renumbered |= action in ("drag", "renumber")
        if action == "empty" and in_junk:
            user.delete_messages("mail-", "Junk")
        elif action == "heap" and in_junk:
            user.move_messages("mail-", "Junk", "Heap")
            self.moved_back |= {subject for subject in in_junk if "Heap" in self.junked_from[subject]}
        elif action in ("drag", "rename"):
            mailbox, name = ("Junk", "Archive/Old") if action == "drag" else ("Trash", "Former")
            user.client.select_folder("INBOX")
            user.client.rename_folder(mailbox, f"{name} {next(self.serial_numbers)}")
            user.client.create_folder(mailbox)
        elif action == "renumber":
            user.reset_uids(self.rng.choice(["INBOX", "Junk", "Archive"]))

    def check_moves(self, before, after):
        assert after.keys() == before.keys()
        for subject in before.keys() - self.movable:
            if after[subject] != before[subject]:  # only the copy from an interrupted move may be deleted
                assert subject not in self.synced and sorted([*after[subject], "Junk"]) == before[subject], (
                    subject
                )

    def check_invariants(self, before, labels):
        after = self.locate_messages()
        decisions = {
            event.subject: event.decision for event in read_events(*find_accounts()) if event.decision
        }
        for subject in self.new:
            is_spam = decisions[subject] == "spam"
            assert ("INBOX" not in after[subject] and "Junk" in after[subject]) == is_spam, subject
        self.check_moves(before, after)
        events = read_events(*find_accounts())
        doubted = {event.subject for event in events if "may have taken" in (event.cause or "")}
        assert self.has_unseen_junk or not doubted & self.new
        for subject in self.automatic_not_junk - self.last_corrections.keys():
            assert labels.get(subject) != "HAM", subject

        self.was_in_junk |= {subject for subject in after if "Junk" in after[subject]}
        for subject in self.observable_corrections - self.moved_back:
            assert labels.get(subject) == self.last_corrections[subject].upper(), subject
        for subject, label in labels.items():
            assert label.lower() == self.last_corrections.get(subject, label) or subject in self.moved_back, (
                subject
            )
            assert label != "spam" or subject in self.was_in_junk, subject
        self.synced, self.modified, self.new, self.movable = set(after), set(), set(), set()
        self.has_unseen_junk = self.is_junk_renumbered = False


@pytest.mark.parametrize("seed", range(int(os.environ.get("IMAP_SEEDS", 2))))
@pytest.mark.parametrize("server_profile", ["full", "no MOVE", "bare"])
def test_invariants_hold_for_random_actions(
    advance_days, user, run_imap, proxy, get_labels, server_profile, seed
):
    rng = random.Random(f"{server_profile} {seed}")
    simulation = Simulation(user, rng)
    run_imap()
    for _ in range(ROUND_COUNT):
        advance_days(rng.choice([0, 0, 1, 4]))
        if rng.random() < 0.4:
            simulation.apply_mailbox_action()
        for _ in range(rng.randint(3, 9)):
            steps = [simulation.deliver_message, simulation.apply_message_action] * 3
            step = rng.choice(
                [*steps, simulation.rescue_unseen_message, simulation.set_automatic_keyword, None]
            )
            if step:
                step()
                continue
            before = simulation.locate_messages()
            proxy.disconnect_after(rng.randrange(60), forward_command=rng.random() < 0.5)
            run_imap(status=None)
            proxy.should_disconnect = lambda line: False
            simulation.check_moves(before, simulation.locate_messages())
        before = simulation.locate_messages()
        run_imap()
        simulation.check_invariants(before, get_labels())
    assert simulation.observable_corrections
