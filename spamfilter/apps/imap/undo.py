"""Revert moves and labels in the history. This is not a correction, and no later run repeats them."""

from msgspec.structs import replace

from spamfilter.apps.imap.events import MailEvent
from spamfilter.apps.imap.history import read_events
from spamfilter.apps.imap.mailboxes import INBOX
from spamfilter.apps.imap.output import format_undo_summary
from spamfilter.apps.imap.presumption import find_contradicted_junk
from spamfilter.apps.imap.run import Run
from spamfilter.apps.imap.state import Move


def undo_last_run(run: Run) -> None:
    events = [*run.state.migrated_events, *read_events(run.account)]
    changes = [event for event in events if event.action in ("moved", "learned")]
    # Most runs train on presumed labels. Such a run must not hide the last moves from --undo.
    significant_changes = [event for event in changes if event.action == "moved" or event.is_correction]
    unlearned_events = revert_labels(run, _select_last_run(changes, "learned"), "you ran --undo")
    if any(event.run_time == run.state.first_run_time for event in unlearned_events):
        run.state.trained_model = None  # repeat the first run, or the model would stay empty
    run.record_events(unlearned_events)
    move_count = _revert_moves(run, _select_last_run(significant_changes, "moved"))
    run.console.print_text(format_undo_summary(len(unlearned_events), move_count, run.client.is_dry_run))


def apply_pending_reverts(run: Run) -> None:
    """Revert the labels of mail that was in Junk by mistake, and contradicted presumed labels."""
    state = run.state
    contradicted = {key for key in find_contradicted_junk(state) if state.messages[key].trained_label}
    keys, state.pending_reverts = state.pending_reverts | contradicted, set()
    if not keys:
        return
    events = read_events(run.account)
    last_events = {event.key: event for event in events if event.action == "learned" and event.key in keys}
    corrections = [event for event in last_events.values() if event.is_correction and event.label == "spam"]
    presumptions = [event for event in last_events.values() if not event.is_correction]
    unlearned_events = revert_labels(run, corrections, "it was in Junk by mistake")
    unlearned_events += revert_labels(run, presumptions, "what you did later contradicts it")
    for event in unlearned_events:
        if message := state.messages.get(event.key):
            message.is_processed, message.corrected_at = bool(event.previous_label), 0
    for key in contradicted:  # also if the history or the model no longer has it
        state.messages[key].trained_label = None
    run.record_events(unlearned_events)
    if unlearned_events:
        run.console.print_text(format_undo_summary(len(unlearned_events), 0, run.client.is_dry_run))


def _select_last_run(events: list[MailEvent], action: str) -> list[MailEvent]:
    """Return the events with `action` from the run that recorded the last of `events`."""
    return [event for event in events if event.action == action and event.run_time == events[-1].run_time]


def revert_labels(run: Run, events: list[MailEvent], cause: str) -> list[MailEvent]:
    """Revert the `learned` events whose label the model still has. Return the `unlearned` events."""
    if not events or not run.has_model():
        return []
    samples = run.spam_filter.learned([event.message_id for event in events])
    trained_labels = {sample.id: (sample.label, sample.correction) for sample in samples}
    events = [
        event
        for event in events
        if trained_labels.get(event.message_id) == (event.label, event.is_correction)
    ]
    run.spam_filter.forget_ids([event.message_id for event in events if not event.previous_label])
    for previous_label in {event.previous_label for event in events if event.previous_label}:
        message_ids = [event.message_id for event in events if event.previous_label == previous_label]
        run.spam_filter.relabel(message_ids, *previous_label)
    for event in events:
        if message := run.state.messages.get(event.key):
            message.trained_label, message.is_correction = event.previous_label or (None, False)
    return [replace(event, action="unlearned", cause=cause) for event in events]


def _revert_moves(run: Run, events: list[MailEvent]) -> int:
    """Move back the messages of `events` that are still where the filter put them. Return their count."""
    moves = []
    for event in events:
        locations = run.locations.get(event.key, [])
        uids = [uid for mailbox, uid, _ in locations if mailbox.name == event.target_mailbox]
        is_in_inbox = any(location.mailbox.name == INBOX for location in locations)
        if uids and event.key not in run.state.pending_corrections and not is_in_inbox:
            mailbox = run.state.mailboxes[str(event.target_mailbox)]
            returned = MailEvent("returned", event.key, event.message_id, event.sender, event.subject)
            returned.target_mailbox = INBOX
            moves.append(Move(event.key, mailbox.name, mailbox.uid_validity, uids, INBOX, returned))
    run.execute_moves(moves)
    return len(moves)
