"""Find mail that the user may have taken out of Junk before any sync saw it there.

IMAP does not tell where a message came from. But such a message has used up a UID in Junk, and it keeps its
delivery time, which is out of order in the inbox if other mail arrived there meanwhile.
"""

from collections.abc import Collection

from spamfilter.apps.imap.state import Mailbox

# With more candidates per unseen UID, each is too unlikely to be the rescued message.
MAX_CANDIDATES_PER_UID = 10
POSSIBLE_RESCUE_CAUSE = "you may have taken it out of Junk"


def find_possible_rescues(
    old_junk: Mailbox, junk: Mailbox, inbox: Mailbox, arrived_keys: Collection[str]
) -> set[str]:
    """Return those of `arrived_keys`, all new in `inbox`, that may have passed through `junk`."""
    unseen_count = _count_unseen_uids(old_junk, junk)
    if not unseen_count:
        return set()
    out_of_order = _find_out_of_order(inbox).intersection(arrived_keys)
    candidates = out_of_order if len(out_of_order) >= unseen_count else set(arrived_keys)
    if len(candidates) > MAX_CANDIDATES_PER_UID * unseen_count:
        candidates = out_of_order
    return candidates if len(candidates) <= MAX_CANDIDATES_PER_UID * unseen_count else set()


def _count_unseen_uids(old: Mailbox, new: Mailbox) -> int:
    """Return the number of messages that have entered and left a mailbox between two syncs."""
    if old.uid_validity != new.uid_validity or not old.min_new_uid:
        return 0
    assigned_uids = range(old.min_new_uid, new.min_new_uid)
    return len(assigned_uids) - sum(uid in assigned_uids for uid in new.entries)


def _find_out_of_order(mailbox: Mailbox) -> set[str]:
    """Return the keys of the messages that were delivered before one with a lower UID."""
    keys, latest_time = set(), 0
    for _, entry in sorted(mailbox.entries.items()):
        if entry.delivery_time < latest_time:
            keys.add(entry.key)
        latest_time = max(latest_time, entry.delivery_time)
    return keys
