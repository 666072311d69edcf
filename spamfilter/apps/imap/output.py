"""The terminal output of `imap`. Mailbox names are untrusted text, like the mail itself."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from spamfilter.apps.imap.events import EventReason, MailEvent
from spamfilter.apps.imap.mailboxes import MailboxLayout
from spamfilter.classification import Verdict
from spamfilter.evaluation.protocols import EvaluationResult
from spamfilter.filter import Filter
from spamfilter.parallel import ProgressCallback, ignore_progress
from spamfilter.report.evaluation import format_rate_table
from spamfilter.report.terminal import format_count, format_odds, sanitize_text, wrap_text
from spamfilter.report.training import format_evictions, format_readiness, format_rejections
from spamfilter.report.verdicts import format_message_name, format_verdict
from spamfilter.shell import quote_argument
from spamfilter.training.operations import TrainingResult

NO_CHANGES_NOTICE = "Nothing new."
NO_KEYWORDS_NOTICE = "This server stores no keywords, so unsure mail is not tagged; see --unsure-folder."
NO_EXPUNGE_NOTICE = "This server cannot expunge single messages, so the originals stay, marked deleted."
MAX_SUSPECT_LABELS = 20


@dataclass
class Console:
    write_stdout: Callable[[str], None]
    print_warning: Callable[[str], None]
    progress: ProgressCallback = ignore_progress
    has_output: bool = False
    _printed_notices: set[str] = field(default_factory=set)

    def print_text(self, text: str) -> None:
        self.has_output = True
        self.write_stdout(text)

    def print_once(self, text: str) -> None:
        """Print `text` unless it has been printed, so that --watch does not repeat it in every run."""
        if text not in self._printed_notices:
            self._printed_notices.add(text)
            self.print_text(text)


def format_first_run(
    layout: MailboxLayout,
    training_summary: str,
    evaluation: EvaluationResult | None,
    spam_filter: Filter,
    is_dry_run: bool,
) -> str:
    ham_sources = "the inbox's read mail (there is no Archive; see --ham-folder)"
    if archives := [name for name, role in layout.roles.items() if role == "archive"]:
        ham_sources = f"{sanitize_text(', '.join(archives), 60)} and the inbox's read mail"
    introduction = wrap_text(f"First run: {sanitize_text(layout.junk)} is spam; ham is {ham_sources}.")
    paragraphs = [[introduction, training_summary]]
    if evaluation:
        heading = "Cross-validation, classifying each message with a model that was not trained on it:"
        paragraphs.append([heading, "", *format_rate_table(evaluation)])
    else:
        paragraphs.append(["There is too little mail yet for cross-validation."])
    if suspects := spam_filter.learned(doubts=True):
        rows = [
            f"as {sample.label:4}  {sanitize_text(sample.sender, 30)}  {sanitize_text(sample.subject, 45)}"
            for sample in suspects[:MAX_SUSPECT_LABELS]
        ]
        heading = "These look misfiled, and have little weight. If one is, move it:"
        paragraphs.append([heading, *rows, f"`spamfilter learned --doubts` lists all {len(suspects):,}."])
    if is_dry_run:
        paragraphs.append(["This was a dry run: nothing was moved, learned or saved."])
    else:
        next_step = "Only new mail is ever moved. Next: spamfilter imap"
        paragraphs.append([format_readiness(spam_filter.summary()), next_step])
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def format_training_summary(
    events: Sequence[MailEvent], result: TrainingResult, skipped_count: int, is_dry_run: bool
) -> str:
    label_counts = Counter(event.label for event in events)
    correction_count = sum(event.is_correction for event in events)
    verb = "Would learn" if is_dry_run else "Learned"
    text = f"{verb} {label_counts['ham']:,} ham and {label_counts['spam']:,} spam"
    text += f", with {format_count(correction_count, 'correction')}." if correction_count else "."
    if skipped_count:
        text += f" That is the newest mail, without {format_count(skipped_count, 'older message')}."
    return "\n".join([*format_rejections(result), text, *format_evictions(result)])


def format_held_corrections(labels: Sequence[str]) -> str:
    counts = " and ".join(f"{labels.count(label):,} to {label}" for label in sorted(set(labels)))
    return (
        f"Holding {format_count(len(labels), 'change')} of label ({counts}), since so many came at once.\n"
        "If you meant it, run: spamfilter imap --confirm\nIf not, move the mail back, or do nothing."
    )


def format_junk_candidate(junk: str, candidate: str) -> str:
    option = f"--junk-folder {quote_argument(candidate)}"
    return sanitize_text(f"Spam still goes to {junk}. For the new folder, add: {option}")


def format_junk_change(old_name: str, new_name: str) -> str:
    return sanitize_text(f"Spam now goes to {new_name}, and no longer to {old_name}.")


def format_not_ready(message_count: int, reason: str | None) -> str:
    return f"{format_count(message_count, 'new message')} not classified: {reason}."


def format_event(event: MailEvent, source: str, is_dry_run: bool) -> str:
    """Return one line for `event`. A dry run adds the destination and the reasons, as it has no history."""
    decision, log_odds = event.decision or "unsure", event.log_odds or 0
    verdict = Verdict(source, decision, log_odds, event.cause, event.message_id, event.sender, event.subject)
    if event.action == "returned":
        return format_message_name(verdict)
    line = format_verdict(verdict)
    if not is_dry_run or decision == "ham":
        return line
    return "\n        ".join(
        [line, _format_destination(event, is_dry_run), *map(format_reason, event.reasons)]
    )


def format_reason(reason: EventReason) -> str:
    return f"× {format_odds(reason.log_factor):8} {reason.kind}: {sanitize_text(reason.text, 70)}"


def format_filtering_summary(events: Sequence[MailEvent], is_dry_run: bool) -> str:
    outcome_counts = Counter(
        "ham" if event.decision == "ham" else f"{event.decision} {_format_destination(event, is_dry_run)}"
        for event in events
    )
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(outcome_counts.items()))
    return f"{format_count(len(events), 'new message')}: {outcomes}."


def format_undo_summary(label_count: int, move_count: int, is_dry_run: bool) -> str:
    move_verb, label_verb = ("Would move", "Would revert") if is_dry_run else ("Moved", "Reverted")
    lines = [f"{move_verb} {format_count(move_count, 'message')} back to the inbox."] if move_count else []
    lines += [f"{label_verb} {format_count(label_count, 'label')}."] if label_count else []
    return "\n".join(lines) or "There is nothing to undo."


def format_reverted_correction(event: MailEvent, is_dry_run: bool) -> str:
    verb = "Would revert" if is_dry_run else "Reverted"
    move = f", and its move to {event.target_mailbox}" if event.target_mailbox else ""
    return sanitize_text(f"{verb} the correction of “{event.subject}” to {event.label}{move}.")


def format_matches(verdicts: Sequence[Verdict], match_count: int) -> str:
    example = sanitize_text(quote_argument(verdicts[0].source))
    hint = f"{match_count:,} messages match. Name one, as in: --explain {example}"
    return "\n".join([*map(format_verdict, verdicts), hint])


def _format_destination(event: MailEvent, is_dry_run: bool) -> str:
    if not event.target_mailbox:
        return "left in the inbox"
    return f"{'would move' if is_dry_run else 'moved'} to {sanitize_text(event.target_mailbox)}"
