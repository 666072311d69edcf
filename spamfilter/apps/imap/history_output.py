"""The output of `history`, as text or as an HTML page."""

from collections.abc import Sequence
from datetime import datetime

from spamfilter.apps.imap.events import MailEvent
from spamfilter.apps.imap.output import format_reason
from spamfilter.apps.imap.statistics import WeekStatistics
from spamfilter.bayes.formulas import compute_probability
from spamfilter.report.terminal import format_count, format_percent, format_table, sanitize_text
lazy from spamfilter.report.html import render_template

DEFAULT_EVENT_LIMIT = 30


def format_history(events: Sequence[MailEvent], limit: int | None, lists_unsure: bool = True) -> str:
    """Format the newest `limit` of `events`, and with `lists_unsure` then the mail that is still unsure."""
    limit = limit or DEFAULT_EVENT_LIMIT
    has_multiple_accounts = len({event.account_name for event in events}) > 1
    paragraphs = []
    for event in events[:limit]:
        heading = f"{_format_time(event)}  {describe_action(event)}"
        location = f"{event.message_id}  {event.source or '(gone)'}"
        location += f"  {event.account_name}" if has_multiple_accounts else ""
        reasons = map(format_reason, event.reasons)
        paragraphs.append([heading, _format_name(event), *reasons, sanitize_text(location)])
    if len(events) > limit:
        paragraphs.append(
            [f"{format_count(len(events) - limit, 'earlier event')}; see --limit, --json or --html."]
        )
    if unsure_events := [event for event in events if lists_unsure and event.is_still_unsure]:
        rows = [
            f"{sanitize_text(str(event.source))}  {_format_name(event)}" for event in unsure_events[:limit]
        ]
        paragraphs.append([f"Still unsure: {format_count(len(unsure_events), 'message')}", *rows])
    return "\n\n".join("\n    ".join(lines) for lines in paragraphs) or "There is nothing to show."


def format_statistics(weeks: Sequence[WeekStatistics]) -> str:
    if not weeks:
        return "No mail has been classified yet."
    rows = [[week, *(f"{count:,}" for count in counts)] for week, *counts in weeks]
    return "\n".join(format_table([WeekStatistics._fields, *rows], "<>>>>>"))


def render_history_page(events: Sequence[MailEvent]) -> str:
    return render_template(
        "history.html",
        events=events,
        describe_action=describe_action,
        format_reason=format_reason,
        format_time=_format_time,
    )


def _format_time(event: MailEvent) -> str:
    return f"{datetime.fromisoformat(event.run_time).astimezone():%Y-%m-%d %H:%M}"


def describe_action(event: MailEvent) -> str:
    verdict = f"classified as {event.decision} at {format_percent(compute_probability(event.log_odds or 0))}"
    text = {
        "judged": verdict,
        "moved": f"{verdict}, moved to {event.target_mailbox}",
        "learned": f"learned as {event.label}, {'a correction' if event.is_correction else 'presumed'}",
        "returned": "moved back to the inbox by --undo",
        "unlearned": f"unlearned as {event.label}",
    }[event.action]
    if event.action == "learned" and event.target_mailbox:
        text += f", moved to {event.target_mailbox}"
    return sanitize_text(f"{text}: {event.cause}" if event.cause else text)


def _format_name(event: MailEvent) -> str:
    return f"{sanitize_text(event.sender, 34)}  {sanitize_text(event.subject, 48) or '(no subject)'}".strip()
