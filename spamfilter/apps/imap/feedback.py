"""Derive corrections from the user's actions. This module uses no connection, file or model.

A correction is an action observed between two syncs: a known message has left one mailbox and entered
another, or has gained a keyword. A message's location alone gives at most a presumed label.
"""

from collections.abc import Collection, Mapping
from itertools import product

from spamfilter.apps.imap.mailboxes import INBOX, MailboxLayout
from spamfilter.apps.imap.presumption import presume_label, shows_junk_review, update_presumed_label
from spamfilter.apps.imap.state import (
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    AccountState,
    LabelFeedback,
    Locations,
    Mailbox,
    MessageState,
    Move,
    collect_flags,
    locate_messages,
)
from spamfilter.apps.imap.unseen_rescues import find_possible_rescues
from spamfilter.mail.raw import Label

CONFIRM_TIMEOUT_SECONDS = 14 * SECONDS_PER_DAY  # after which a held correction is dropped
REVERT_WINDOW_SECONDS = 14 * SECONDS_PER_DAY  # in which reversing a correction marks it as a mistake
MISSING_RETENTION_SECONDS = 90 * SECONDS_PER_DAY  # of the state of a message that has left the account
MAX_NEW_MAIL_AGE_SECONDS = 3 * SECONDS_PER_DAY  # at the last sync; older mail has been imported

type Mailboxes = Mapping[str, Mailbox]


def update_message_states(
    state: AccountState,
    previous: Mailboxes,
    filter_moves: Mapping[str, Move],
    layout: MailboxLayout,
    now: int,
) -> None:
    """Update `state` with the changes since the `previous` sync. `filter_moves` are not user actions."""
    old_locations_by_key, locations_by_key = locate_messages(previous), locate_messages(state.mailboxes)
    persistent_names = _find_persistent_mailboxes(previous, state.mailboxes)
    is_sync_complete = all(mailbox.is_complete for mailbox in state.mailboxes.values())
    unlocated, state.unlocated_messages = state.unlocated_messages, {}
    arrived_keys = {key for key in locations_by_key if key not in state.messages}
    # The expected time of an action since the last sync.
    change_time = (
        (min(state.last_sync_time + SECONDS_PER_HOUR, now) + now) // 2 if state.last_sync_time else now
    )
    _reset_former_junk(state, previous)
    for key in locations_by_key | old_locations_by_key | unlocated:
        locations, old_locations = locations_by_key.get(key, []), old_locations_by_key.get(key, [])
        names = {location.mailbox.name for location in locations}
        old_names = {location.mailbox.name for location in old_locations}.union(unlocated.get(key, []))
        if move := filter_moves.get(key):
            old_names = old_names - {move.source_mailbox} | {move.target_mailbox}
        exited, entered = old_names - names, names - old_names
        if exited and not entered and not is_sync_complete:
            state.unlocated_messages[key] = sorted(exited)
        if key not in state.messages:
            inbox = previous.get(INBOX)
            state.messages[key] = _create_message_state(locations, inbox, layout, state.last_sync_time, now)
        message = state.messages[key]

        correction = _infer_from_keywords(message, old_locations, locations)
        for source, target in product(exited & previous.keys(), entered):
            if persistent_names & {source, target}:  # otherwise `source` was renamed to `target`
                correction = _infer_from_move(previous[source], state.mailboxes[target], layout) or correction
        if correction:
            _queue_correction(state, key, correction)
        elif layout.junk in exited:
            _revert_if_moved_back(state, key, entered, layout, now)

        message.is_new = message.is_new and INBOX in names and not correction
        message.was_in_junk = message.was_in_junk or layout.junk in names
        update_presumed_label(state, key, locations, layout, change_time)
        is_user_action = not move and key not in state.unlocated_messages
        if is_user_action and shows_junk_review(old_locations, locations, now):
            state.junk_reviewed_at = now
    _mark_possible_rescues(state, previous, arrived_keys, layout)
    _remove_expired(state, locations_by_key, now)
    state.last_sync_time = now - now % SECONDS_PER_HOUR


def is_reversal(
    correction: LabelFeedback, message: MessageState, model_label: Label | None, now: int
) -> bool:
    """Return whether `correction` contradicts an existing label, unless it reverts a recent one."""
    if message.trained_label != correction.label and _is_recently_corrected(message, now):
        return False
    implied_label = "spam" if message.was_in_junk and correction.label == "ham" else None
    return (model_label or message.trained_label or implied_label) not in (None, correction.label)


def is_still_unsure(message: MessageState, locations: Locations) -> bool:
    is_unfiled = any(location.mailbox.role in ("inbox", "unsure") for location in locations)
    return message.decision == "unsure" and is_unfiled and not (message.is_processed or message.was_in_junk)


def _create_message_state(
    locations: Locations, old_inbox: Mailbox | None, layout: MailboxLayout, last_sync_time: int, now: int
) -> MessageState:
    in_inbox = [location for location in locations if location.mailbox.name == INBOX]
    message = MessageState(is_preexisting=not old_inbox and not in_inbox)
    for inbox, uid, entry in in_inbox:
        if old_inbox and (uid >= old_inbox.min_new_uid or inbox.uid_validity != old_inbox.uid_validity):
            message.is_new |= entry.delivery_time >= last_sync_time - MAX_NEW_MAIL_AGE_SECONDS
    # The user has copied it out of Junk, or a mail program has not yet deleted the original of a move.
    message.may_be_rescued = message.is_new and any(found.mailbox.role == "junk" for found in locations)
    if presumed := presume_label(message, locations, layout):  # the grace period started at delivery
        message.presumed_label = presumed.label
        message.presumed_since = min(now, locations[0].entry.delivery_time)
    return message


def _mark_possible_rescues(
    state: AccountState, previous: Mailboxes, arrived_keys: set[str], layout: MailboxLayout
) -> None:
    inbox, junk = state.mailboxes[INBOX], state.mailboxes[layout.junk]
    inbox_keys = arrived_keys.intersection(entry.key for entry in inbox.entries.values())
    for key in find_possible_rescues(previous.get(junk.name, junk), junk, inbox, inbox_keys):
        state.messages[key].may_be_rescued = True


def _find_persistent_mailboxes(previous: Mailboxes, current: Mailboxes) -> set[str]:
    """Return the names that denote the same mailbox in both: same UIDVALIDITY, or a message in common."""

    def collect_keys(mailbox: Mailbox) -> set[str]:
        return {entry.key for entry in mailbox.entries.values()}

    return {INBOX} | {
        name
        for name in previous.keys() & current.keys()
        if previous[name].uid_validity == current[name].uid_validity
        or collect_keys(previous[name]) & collect_keys(current[name])
    }


def _infer_from_move(source: Mailbox, target: Mailbox, layout: MailboxLayout) -> LabelFeedback | None:
    if target.role == "junk":
        return LabelFeedback("spam", "you moved it to Junk", is_correction=True, source_mailbox=source.name)
    if source.role == "junk" and target.role in ("inbox", "archive") and target.name != layout.all_mail:
        return LabelFeedback("ham", "you took it out of Junk", is_correction=True, source_mailbox=source.name)
    return None


def _infer_from_keywords(
    message: MessageState, previous: Locations, current: Locations
) -> LabelFeedback | None:
    if not previous:  # a keyword that is present on delivery may be the server's verdict
        return None
    added_keywords = (collect_flags(current) - collect_flags(previous)) & {"$Junk", "$NotJunk"}
    # Some mail programs set $NotJunk on every message that their own filter passes.
    was_spam = "$Junk" in collect_flags(previous) or any(found.mailbox.role == "junk" for found in previous)
    if added_keywords == {"$NotJunk"} and was_spam:
        return LabelFeedback("ham", "you marked it as not junk", is_correction=True)
    # Some mail programs set $Junk on every message that the filter moves to Junk.
    may_be_automatic = message.was_junked_by_filter and not message.is_correction
    if added_keywords == {"$Junk"} and not may_be_automatic:
        return LabelFeedback("spam", "you marked it as junk", is_correction=True)
    return None


def _is_recently_corrected(message: MessageState, now: int) -> bool:
    return message.is_correction and now - message.corrected_at <= REVERT_WINDOW_SECONDS


def _queue_correction(state: AccountState, key: str, correction: LabelFeedback) -> None:
    pending = state.pending_corrections.get(key)
    if not (pending and pending.held_since):
        state.pending_corrections[key] = correction
    elif pending.label != correction.label:  # the user has reverted a held correction
        del state.pending_corrections[key]
        state.messages[key].was_in_junk = correction.label == "spam"


def _revert_if_moved_back(
    state: AccountState, key: str, entered: Collection[str], layout: MailboxLayout, now: int
) -> None:
    """Revert the correction of a message that has left Junk for the mailbox that it came from."""
    message, pending = state.messages[key], state.pending_corrections.get(key)
    targets = {name for name in entered if layout.roles[name] != "trash" and name != layout.all_mail}
    if pending and pending.source_mailbox in targets:
        del state.pending_corrections[key]
    elif message.corrected_from in targets and _is_recently_corrected(message, now):
        state.pending_reverts.add(key)
    else:
        return
    message.was_in_junk = message.was_junked_by_filter


def _reset_former_junk(state: AccountState, previous: Mailboxes) -> None:
    """Drop the spam evidence of a mailbox that was Junk, and is now neither Junk nor trash."""
    for name, old_mailbox in previous.items():
        mailbox = state.mailboxes.get(name)
        if old_mailbox.role != "junk" or not mailbox or mailbox.role in ("junk", "trash"):
            continue
        for entry in old_mailbox.entries.values():
            message = state.messages.get(entry.key)
            if message and not (message.was_junked_by_filter or message.is_correction):
                message.was_in_junk = False
                if mailbox.role == "archive" and message.trained_label == "spam":
                    state.pending_reverts.add(entry.key)


def _is_in_effect(correction: LabelFeedback, locations: Locations) -> bool:
    """Return whether the message still has the location or the keyword that caused `correction`."""
    if not correction.source_mailbox:
        return ("$Junk" if correction.label == "spam" else "$NotJunk") in collect_flags(locations)
    roles = ("junk",) if correction.label == "spam" else ("inbox", "archive")
    return any(location.mailbox.role in roles for location in locations)


def _remove_expired(state: AccountState, locations_by_key: Mapping[str, Locations], now: int) -> None:
    for key, correction in list(state.pending_corrections.items()):
        locations = locations_by_key.get(key, [])
        is_obsolete = correction.held_since and (
            now - correction.held_since > CONFIRM_TIMEOUT_SECONDS or not _is_in_effect(correction, locations)
        )
        if is_obsolete or not locations:
            del state.pending_corrections[key]
    for key, message in list(state.messages.items()):
        message.missing_since = 0 if key in locations_by_key else message.missing_since or now
        if message.missing_since and now - message.missing_since > MISSING_RETENTION_SECONDS:
            del state.messages[key]
