"""Apply or revert a correction that the user requests of the filter, and not through a mail program.

Each step checks whether it is still needed, so repeating an interrupted call completes it.
"""

import time
from itertools import takewhile
from typing import NamedTuple

from spamfilter.apps.imap.errors import MessageGoneError
from spamfilter.apps.imap.events import MailEvent
from spamfilter.apps.imap.feedback import is_still_unsure
from spamfilter.apps.imap.filtering import clear_unsure_keywords
from spamfilter.apps.imap.history import read_events
from spamfilter.apps.imap.mailboxes import INBOX
from spamfilter.apps.imap.run import Run
from spamfilter.apps.imap.state import LabelFeedback, MessageLocation, Move, group_by_mailbox
from spamfilter.apps.imap.training import mark_trained
from spamfilter.apps.imap.undo import revert_labels
from spamfilter.errors import SourceError
from spamfilter.mail.raw import Label, Mail
from spamfilter.tokens.document import build_document
from spamfilter.tokens.feature_set import PLAIN_WORDS
from spamfilter.training.operations import TrainingResult

REQUESTED_CAUSE = "you told spamfilter so"


class CorrectionResult(NamedTuple):
    key: str
    source: str  # MAILBOX#UID afterwards
    target_mailbox: str | None  # None if the message was not moved
    training: TrainingResult


def apply_correction(run: Run, key: str, label: Label) -> CorrectionResult:
    """Train the message `key` as a correction to `label`, and move it to where that label belongs."""
    mail = next((mail for _, mail in run.fetch_mails({key} & run.locations.keys())), None)
    if mail is None:
        raise MessageGoneError("the message is no longer on the server")
    misplaced = _find_misplaced(run, key, label)
    target = (run.layout.junk if label == "spam" else INBOX) if misplaced else None
    training = _train_and_record(run, key, mail._replace(label=label, sure=True), misplaced, target)
    if target:
        _move_message(run, key, misplaced, target)
    clear_unsure_keywords(run)
    sources = [location.source for location in run.locations.get(key, [])]
    return CorrectionResult(key, next(iter(sources), mail.source), target, training)


def revert_correction(run: Run, key: str) -> bool:
    """Revert the last `apply_correction` of the message `key`. Return False if none is in effect."""
    if not (event := _find_requested_correction(run, key)):
        return False
    locations = run.locations.get(key, [])
    moved = [location for location in locations if location.mailbox.name == event.target_mailbox]
    if moved and event.source_mailbox in run.layout.roles:
        _move_message(run, key, moved, event.source_mailbox)
    unlearned_events = revert_labels(run, [event], "you undid it")
    if (message := run.state.messages.get(key)) and unlearned_events:
        locations = run.locations.get(key, [])
        message.is_processed, message.corrected_at = bool(event.previous_label), 0
        if event.target_mailbox == run.layout.junk:
            message.was_in_junk = message.was_junked_by_filter
        if is_still_unsure(message, locations):
            for mailbox, uids in group_by_mailbox(
                found for found in locations if found.mailbox.name == INBOX
            ):
                run.client.store_unsure_keyword(mailbox, uids)
    run.record_events(unlearned_events)
    return bool(unlearned_events)


def revert_last_correction(run: Run) -> MailEvent | None:
    """Revert and return the last `apply_correction` in effect, unless a run has changed something since."""
    changes = [event for event in read_events(run.account) if event.action in ("moved", "learned")]
    for event in takewhile(lambda event: event.cause == REQUESTED_CAUSE, reversed(changes)):
        if _find_requested_correction(run, event.key) == event and revert_correction(run, event.key):
            return event
    return None


def _find_requested_correction(run: Run, key: str) -> MailEvent | None:
    """Return the last label of `key` that has not been reverted, if `apply_correction` trained it."""
    stack = []
    for event in read_events(run.account):
        if event.key == key and event.action == "learned":
            stack.append(event)
        elif event.key == key and event.action == "unlearned":
            del stack[-1:]
    return stack[-1] if stack and stack[-1].cause == REQUESTED_CAUSE else None


def _find_misplaced(run: Run, key: str, label: Label) -> list[MessageLocation]:
    """Return the locations of `key`, all in one mailbox, that contradict `label`."""
    wrong_roles = ("inbox", "unsure", "archive", "other") if label == "spam" else ("junk", "unsure")
    for role in wrong_roles:
        if found := [location for location in run.locations[key] if location.mailbox.role == role]:
            return [location for location in found if location.mailbox is found[0].mailbox]
        if label == "spam" and any(location.mailbox.role == "junk" for location in run.locations[key]):
            break  # further copies are backups
    return []


def _train_and_record(
    run: Run, key: str, mail: Mail, misplaced: list[MessageLocation], target: str | None
) -> TrainingResult:
    document = build_document(mail, PLAIN_WORDS)
    samples = []
    if run.has_model():
        samples = run.spam_filter.learned([document.message_id])
    else:  # the next run must start over, although this correction creates a model
        run.state.trained_model = None
    previous = next(((sample.label, sample.correction) for sample in samples), None)
    training = run.spam_filter.learn_all([mail])
    for _, reason in training.refused:  # the history would have no event with which to undo a move
        raise SourceError(f"{mail.source} cannot be trained: {reason}; file it in your mail program")

    event = MailEvent.from_document(key, document, REQUESTED_CAUSE, previous)
    event.source_mailbox, event.target_mailbox = misplaced[0].mailbox.name if misplaced else "", target
    is_repeated = previous == (mail.label, True) and (not target or _find_requested_correction(run, key))
    feedback = LabelFeedback(mail.label or "ham", REQUESTED_CAUSE, True, source_mailbox=event.source_mailbox)
    mark_trained(run.state.messages[key], feedback, previous and previous[0], int(time.time()))
    run.state.messages[key].is_new = False
    run.state.messages[key].set_sender(document.sender)
    run.state.pending_corrections.pop(key, None)
    run.state.pending_reverts.discard(key)
    run.record_events([] if is_repeated else [event])
    return training


def _move_message(run: Run, key: str, locations: list[MessageLocation], target: str) -> None:
    run.execute_moves(
        [
            Move(key, mailbox.name, mailbox.uid_validity, uids, target, is_requested=True)
            for mailbox, uids in group_by_mailbox(locations)
        ]
    )
