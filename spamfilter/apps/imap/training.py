"""Train the model on the user's corrections, and on presumed labels whose grace period has passed.

The model is updated before the state. Training is idempotent, so a crash between the two loses no label.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from spamfilter.apps.imap import output
from spamfilter.apps.imap.events import MailEvent
from spamfilter.apps.imap.feedback import is_reversal
from spamfilter.apps.imap.presumption import find_contradicted_junk, is_junk_reviewed, presume_label
from spamfilter.apps.imap.run import Run
from spamfilter.apps.imap.state import SECONDS_PER_HOUR, LabelFeedback, MessageState, group_by_mailbox
from spamfilter.apps.imap.undo import apply_pending_reverts
from spamfilter.bayes.formulas import SPAM
from spamfilter.classification import IMBALANCE_HAM_COUNT
from spamfilter.database_url import redact_password
from spamfilter.errors import SettingError, SourceError
from spamfilter.evaluation.protocols import EvaluationResult, Evaluator
from spamfilter.mail.raw import LABELS, MAX_MESSAGE_BYTES, Label, Mail
from spamfilter.tokens.document import Document
from spamfilter.training.operations import TrainingResult

GRACE_PERIOD_SECONDS = SECONDS_PER_HOUR  # for the user to finish with a message that was just opened
MAX_UNCONFIRMED_REVERSALS = 20  # per run
# A user who misfiles more than this fraction of spam labels may also overlook ham in Junk.
MAX_SPAM_LABEL_NOISE_RATE = 0.02
FOLD_COUNT = 10
# A run trains on the newest presumed labels of each class up to these limits, which bound time and memory.
MAX_MESSAGES_PER_CLASS = 5000
MAX_BYTES_PER_CLASS = 500 * 10**6

type FeedbackByKey = Mapping[str, LabelFeedback]


def train_model(run: Run, confirm: bool) -> None:
    """Train on the feedback that is due. If `confirm`, that includes the held corrections."""
    state, is_dry_run = run.state, run.client.is_dry_run
    model_setting = redact_password(run.account.settings.model)
    is_first_run = state.trained_model != model_setting or not run.has_model()
    apply_pending_reverts(run)
    if is_first_run:
        _reset_training_state(run)
    _record_sent_mail(run)
    presumed = _collect_presumed_labels(run, is_first_run)
    newest = _select_newest(run, presumed)
    corrections = {
        key: correction
        for key, correction in state.pending_corrections.items()
        if confirm or not correction.held_since
    }
    result, events, evaluator = _apply_feedback(run, newest | corrections, confirm)
    for key in presumed.keys() - newest.keys():
        state.messages[key].is_processed = True
    if is_first_run:
        state.trained_model, state.first_run_time = model_setting, run.start_time
    run.record_events(events)
    apply_pending_reverts(run)  # the new ham may contradict presumed spam

    summary = output.format_training_summary(events, result, len(presumed) - len(newest), is_dry_run)
    if is_first_run:
        evaluation = _cross_validate(evaluator)
        run.console.print_text(
            output.format_first_run(run.layout, summary, evaluation, run.spam_filter, is_dry_run)
        )
    elif events or result.refused:
        run.console.print_text(summary)
    if held_labels := [pending.label for pending in state.pending_corrections.values() if pending.held_since]:
        run.console.print_once(output.format_held_corrections(held_labels))


def _reset_training_state(run: Run) -> None:
    """Queue every presumed label and every earlier correction for a new model."""
    state = run.state
    state.trained_model = None
    for key, message in state.messages.items():
        message.is_processed = False
        if message.is_correction and message.trained_label and key in run.locations:
            correction = LabelFeedback(message.trained_label, "you corrected it before", is_correction=True)
            state.pending_corrections.setdefault(key, correction)
    run.account.save_state(state)  # so that, after a crash, the empty model is not taken for a trained one
    run.spam_filter.store_settings()  # creates the model, or fails before any download


def _record_sent_mail(run: Run) -> None:
    """Add the recipients of sent mail to the model's correspondents."""
    messages = run.state.messages
    unprocessed = (locations[0] for key, locations in run.locations.items() if not messages[key].is_processed)
    for mailbox, uids in group_by_mailbox(found for found in unprocessed if found.mailbox.role == "sent"):
        headers = run.client.fetch_section(mailbox, uids[-MAX_MESSAGES_PER_CLASS:], "[HEADER]")
        run.spam_filter.note_sent([Mail(raw, sent=True) for _, raw, _ in headers])
        for uid in uids:
            messages[mailbox.entries[uid].key].is_processed = True


def _collect_presumed_labels(run: Run, is_first_run: bool) -> dict[str, LabelFeedback]:
    """Return the presumed labels that are due. For an unready model, only the inbox has a grace period."""
    feedback, is_ready = {}, run.spam_filter.get_readiness().is_ready
    for key, locations in run.locations.items():
        message = run.state.messages[key]
        is_grace_over = time.time() - message.presumed_since >= GRACE_PERIOD_SECONDS
        is_due = is_first_run or is_grace_over or (not is_ready and locations[0].mailbox.role != "inbox")
        if is_due and not message.is_processed and key not in run.state.pending_corrections:
            feedback[key] = presume_label(message, locations, run.layout)
    due = {key: presumed for key, presumed in feedback.items() if presumed}
    junked_keys = [key for key in due if run.state.messages[key].was_junked_by_filter]
    deferred_keys = set(junked_keys) - set(_select_junked(run, due, junked_keys))
    return {key: presumed for key, presumed in due.items() if key not in deferred_keys}


def _select_junked(run: Run, due: FeedbackByKey, junked_keys: list[str]) -> list[str]:
    """Return those of `junked_keys` that may be trained now. The filter itself put them in Junk."""
    if not junked_keys or not is_junk_reviewed(run.state, time.time()):
        return []
    if run.spam_filter.metadata.label_noise_rates[SPAM] > MAX_SPAM_LABEL_NOISE_RATE:
        return []
    feedback = {**due, **run.state.pending_corrections}
    ham_keys = {key for key in feedback if feedback[key].label == "ham"}
    contradicted_keys = find_contradicted_junk(run.state)
    keys = [key for key in junked_keys if key not in contradicted_keys]
    ham_count, spam_count = run.spam_filter.metadata.sample_counts
    ham_count += len(ham_keys)
    spam_count += len(feedback) - len(ham_keys) - len(junked_keys)
    if ham_count >= IMBALANCE_HAM_COUNT:
        return keys
    # In a smaller model, more spam than ham would raise the threshold, or even make the model unready.
    return keys[::-1][: max(0, ham_count - spam_count)]


def _select_newest(run: Run, presumed: FeedbackByKey) -> dict[str, LabelFeedback]:
    selected = {}
    for label in LABELS:
        locations = [run.locations[key][0] for key in presumed if presumed[key].label == label]
        locations.sort(key=lambda location: (location.entry.delivery_time, location.uid), reverse=True)
        total_bytes = 0
        for _, _, entry in locations[:MAX_MESSAGES_PER_CLASS]:
            total_bytes += entry.size_bytes if entry.size_bytes <= MAX_MESSAGE_BYTES else 0
            if total_bytes <= MAX_BYTES_PER_CLASS:
                selected[entry.key] = presumed[entry.key]
    return selected


def _apply_feedback(
    run: Run, feedback: FeedbackByKey, confirm: bool
) -> tuple[TrainingResult, list[MailEvent], Evaluator]:
    now = int(time.time())
    evaluator, keys_by_source = _download_documents(run, feedback)
    documents = {keys_by_source[doc.source]: doc for doc in evaluator.documents if doc.normalized_text}
    samples = run.spam_filter.learned({document.message_id for document in documents.values()})
    trained_labels = {sample.id: (sample.label, sample.correction) for sample in samples}
    labels_by_id = {sample.id: sample.label for sample in samples}
    model_labels = {key: labels_by_id.get(document.message_id) for key, document in documents.items()}
    held_keys = set() if confirm else _hold_mass_reversals(run, model_labels, now)

    events = []
    batch = [document for document in evaluator.documents if not document.normalized_text]  # to be rejected
    for document in _deduplicate_documents(documents[key] for key in documents if key not in held_keys):
        key, previous = keys_by_source[document.source], trained_labels.get(document.message_id)
        if not previous or (document.is_correction and previous != (document.label, True)):
            events.append(MailEvent.from_document(key, document, feedback[key].cause, previous))
            batch.append(document)
    result = run.spam_filter.train_documents(batch, are_moves=True)

    for key in set(keys_by_source.values()) - held_keys:
        mark_trained(run.state.messages[key], feedback[key], model_labels.get(key), now)
        run.state.pending_corrections.pop(key, None)
        if key in documents:
            run.state.messages[key].set_sender(documents[key].sender)
    return result, events, evaluator


def _download_documents(run: Run, feedback: FeedbackByKey) -> tuple[Evaluator, dict[str, str]]:
    """Return an evaluator that holds the labeled documents, and the key of each document by its source."""
    keys_by_source, progress = {}, run.console.progress

    def label_mails() -> Iterator[Mail]:
        for key, mail in progress(run.fetch_mails(feedback), "Reading mail", len(feedback)):
            keys_by_source[mail.source] = key
            yield mail._replace(label=feedback[key].label, sure=feedback[key].is_correction)

    return Evaluator(label_mails(), run.spam_filter.metadata.settings, progress=progress), keys_by_source


def _hold_mass_reversals(run: Run, model_labels: Mapping[str, Label | None], now: int) -> set[str]:
    """Hold the reversals for --confirm if there are so many that an accident is likely. Return their keys."""
    corrections, messages = run.state.pending_corrections, run.state.messages
    reversal_keys = {
        key
        for key in model_labels.keys() & corrections.keys()
        if is_reversal(corrections[key], messages[key], model_labels[key], now)
    }
    if len(reversal_keys) <= MAX_UNCONFIRMED_REVERSALS:
        return set()
    for key in reversal_keys:
        corrections[key] = corrections[key]._replace(held_since=now)
    return reversal_keys


def _deduplicate_documents(documents: Iterable[Document]) -> Iterable[Document]:
    """Return one document for each id: a correction takes precedence, then ham.

    The corrections of one sync have no order, so `TrainingBatch`'s rule that the last one wins cannot apply.
    """
    by_precedence = sorted(documents, key=lambda document: (document.is_correction, document.label == "ham"))
    return {document.message_id: document for document in by_precedence}.values()


def mark_trained(message: MessageState, feedback: LabelFeedback, model_label: Label | None, now: int) -> None:
    if feedback.is_correction and feedback.label != (model_label or message.trained_label):
        message.corrected_at, message.corrected_from = now, feedback.source_mailbox
    message.is_processed = True
    message.trained_label, message.is_correction = feedback.label, feedback.is_correction


def _cross_validate(evaluator: Evaluator) -> EvaluationResult | None:
    """Return the result, or None if there is too little mail for any verdict but unsure."""
    with suppress(SettingError, SourceError):
        evaluation = evaluator.cross_validate(FOLD_COUNT)
        if any(outcome.verdict.verdict != "unsure" for outcome in evaluation.outcomes):
            return evaluation
    return None
