"""Presume labels from where mail stays. This module uses no connection, file or model.

A presumed label is trained soon, so that both classes reach the model at the same pace, and is withdrawn if
later evidence contradicts it.
"""

from collections import Counter

from spamfilter.apps.imap.mailboxes import MailboxLayout
from spamfilter.apps.imap.state import (
    SECONDS_PER_DAY,
    AccountState,
    LabelFeedback,
    Locations,
    MessageLocation,
    MessageState,
    collect_flags,
)

PROVISIONAL_SECONDS = 3 * SECONDS_PER_DAY  # in which deleting or refiling a message withdraws its label
JUNK_REVIEW_TIMEOUT_SECONDS = 10 * SECONDS_PER_DAY  # after which the user no longer counts as reviewing Junk
MIN_PURGE_AGE_SECONDS = 7 * SECONDS_PER_DAY  # older mail may leave Junk by the provider's retention rule


def presume_label(message: MessageState, locations: Locations, layout: MailboxLayout) -> LabelFeedback | None:
    """Return the label that the `locations` of `message` and their flags imply, if any."""
    roles, flags = {location.mailbox.role for location in locations}, collect_flags(locations)
    if "junk" in roles:
        is_disputed = roles & {"inbox", "archive"} or flags & {"$NotJunk", "answered"}
        cause = "you left it in Junk" if message.was_junked_by_filter else "it lay in Junk"
        return None if is_disputed else LabelFeedback("spam", cause)
    if message.was_in_junk or "$Junk" in flags or "trash" in roles:
        return None
    if "answered" in flags:
        return LabelFeedback("ham", "you answered it")
    if any(mailbox.role == "inbox" and "read" in entry.flags for mailbox, _, entry in locations):
        return LabelFeedback("ham", "you read it and kept it")
    archived = [location for location in locations if location.mailbox.role == "archive"]
    if archived and not roles & {"inbox", "unsure"} and _is_archived_by_user(message, archived[0], layout):
        return LabelFeedback("ham", "it lay in a ham folder")
    return None


def update_presumed_label(
    state: AccountState, key: str, locations: Locations, layout: MailboxLayout, change_time: int
) -> None:
    """Update the presumed label of the message `key`, and queue a trained one that has lost its basis."""
    message = state.messages[key]
    presumed = presume_label(message, locations, layout)
    label = presumed.label if presumed else None
    if label == message.presumed_label:
        return
    is_explained = key in state.pending_corrections or key in state.unlocated_messages
    if not is_explained and _is_withdrawn(message, locations, layout, change_time):
        state.pending_reverts.add(key)
    message.presumed_label, message.presumed_since = label, change_time


def shows_junk_review(previous: Locations, current: Locations, now: int) -> bool:
    """Return whether the user has opened Junk, judging by how one message changed between two syncs.

    Moving mail into Junk shows nothing, since a mail program's Junk button does that from the inbox.
    """
    before = [location for location in previous if location.mailbox.role == "junk"]
    after = [location for location in current if location.mailbox.role == "junk"]
    if not before:
        return False
    if after:
        return "read" in collect_flags(after) - collect_flags(before)
    return _is_kept(current) or now - before[0].entry.delivery_time < MIN_PURGE_AGE_SECONDS


def is_junk_reviewed(state: AccountState, now: float) -> bool:
    """Return whether the user checks Junk. If not, what stays there only repeats the filter's verdict."""
    return now - state.junk_reviewed_at <= JUNK_REVIEW_TIMEOUT_SECONDS


def find_contradicted_junk(state: AccountState) -> set[str]:
    """Return the uncorrected mail that the filter junked, from domains whose other mail may be ham.

    Spam rarely keeps its domain, and a newsletter does. Training on one that the user has overlooked in Junk
    would junk all its later messages, so only the user's or the provider's spam labels clear a domain.
    """
    messages = state.messages
    junked_keys = {
        key for key in messages if messages[key].was_junked_by_filter and not messages[key].is_correction
    }
    unconfirmed_counts = Counter(
        message.sender_digest
        for key, message in messages.items()
        if message.sender_digest and (key in junked_keys or message.trained_label != "spam")
    )
    return {key for key in junked_keys if unconfirmed_counts[messages[key].sender_digest] > 1}


def _is_withdrawn(message: MessageState, locations: Locations, layout: MailboxLayout, now: int) -> bool:
    """Return whether the user has deleted presumed ham, or kept presumed spam, while that is provisional."""
    if message.is_correction or message.is_preexisting or message.trained_label != message.presumed_label:
        return False
    is_provisional = message.was_junked_by_filter or now - message.presumed_since <= PROVISIONAL_SECONDS
    # Gmail keeps expunged messages in All Mail.
    filed = [found for found in locations if found.mailbox.name != layout.all_mail]
    contradicted_label = "spam" if _is_kept(filed) else "ham"
    return is_provisional and message.trained_label == contradicted_label


def _is_kept(locations: Locations) -> bool:
    return any(location.mailbox.role != "trash" for location in locations)


def _is_archived_by_user(message: MessageState, location: MessageLocation, layout: MailboxLayout) -> bool:
    """Return whether the user, and not a server rule or a deletion, probably put `message` at `location`."""
    if message.is_preexisting:
        return True
    is_read = "read" in location.entry.flags
    if location.mailbox.name == layout.all_mail:  # Gmail keeps expunged messages here
        return is_read and message.decision in (None, "ham")
    return is_read or message.decision is not None or location.mailbox.name in layout.archives
